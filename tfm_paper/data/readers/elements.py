"""Streams the units of an XML file, each as a small tree, within limits. Nothing is fetched."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from tfm_paper.errors import UserError
from tfm_paper.text.characters import SURROGATES, truncate
from tfm_paper.text.reading import LONGEST_LINE, read_text

_ROOT = re.compile(r"(?:\s|<\?[^>]*>|<!--.*?-->|<![A-Z][^>]*>|\]>)*+<(?:\w+:)?([\w.-]+)", re.DOTALL)
_SEGMENTS = ("seg", "source", "target")
_HEADS = ("header", "xliff", "file")  # Those that name the languages of the units after them.
_DEEPEST = 100  # These formats need about ten levels.
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_REFERENCES = re.compile(r"(?:&#(?:x[0-9a-fA-F]{1,4}|\d{1,5});)+")


class Unit(NamedTuple):
    line: int
    element: Element  # Tags are without their prefixes.
    around: dict[str, dict[str, str]]  # The attributes of the last of each of `_HEADS`.
    ancestors: tuple[dict[str, str], ...]  # Those of the elements round it, outermost first.


def root_of(start: str) -> str:
    """Returns the tag of the first element in a text that starts with one, and else ""."""
    return found[1].lower() if (found := _ROOT.match(start)) else ""


def read_units(path: str, encoding: str, *tags: str) -> Iterator[Unit]:
    # Our reader decodes the text, since expat knows no encoding such as GBK.
    blocks, units = read_text(path, encoding), _Units(path, tags)
    try:
        for text in _mended(itertools.chain([next(blocks).lstrip()], blocks)):
            units.feed(text.encode())
            yield from units.take()
        units.parser.Parse("", True)
    except expat.ExpatError as error:
        raise UserError(f"{path} is not well-formed XML: {error}.") from error
    yield from units.take()


def _mended(blocks: Iterable[str]) -> Iterator[str]:
    """Translators' tools write what XML forbids: control characters, and emoji in two halves."""

    def mend(found: re.Match[str]) -> str:
        codes = (int(n.lstrip("x"), 16 if "x" in n else 10) for n in re.findall(r"\w+", found[0]))
        text = "".join(map(chr, codes)).encode("utf-16", "surrogatepass")
        whole = _CONTROLS.sub(" ", text.decode("utf-16", "surrogatepass"))
        return "".join(f"&#{ord(c)};" if c in "<>&\"'" or SURROGATES.match(c) else c for c in whole)

    rest = ""
    for block in blocks:
        text = rest + _CONTROLS.sub(" ", block)
        end = text.rfind(">") + 1 or len(text)  # So that no reference is cut in two.
        yield _REFERENCES.sub(mend, text[:end])
        rest = text[end:]
    yield rest


class _Units:
    def __init__(self, path: str, tags: tuple[str, ...]) -> None:
        self._path, self._tags = path, tags
        self._done: list[Unit] = []
        self._around: dict[str, dict[str, str]] = {}
        self._ancestors: list[dict[str, str]] = []
        self._tree: TreeBuilder | None = None
        self._line = self._depth = self._unit_depth = self._characters = self._bytes = 0
        self.parser = expat.ParserCreate("utf-8")
        self.parser.buffer_text = True
        # A newer expat puts off parsing, and `feed` could then not tell what is still open.
        if hasattr(self.parser, "SetReparseDeferralEnabled"):
            self.parser.SetReparseDeferralEnabled(False)
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._text
        self.parser.EntityDeclHandler = self.parser.SkippedEntityHandler = self._refuse_entity

    def feed(self, block: bytes) -> None:
        """Bounds the tag or comment that is still open, which expat reads anew with each block."""
        while block:
            if (room := LONGEST_LINE - self._bytes + max(self.parser.CurrentByteIndex, 0)) <= 0:
                raise self._refusal(f"a tag or a comment longer than {LONGEST_LINE:,} bytes")
            part, block = block[:room], block[room:]
            self.parser.Parse(part, False)
            self._bytes += len(part)

    def take(self) -> list[Unit]:
        done, self._done = self._done, []
        return done

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag, self._depth = tag.rpartition(":")[2], self._depth + 1
        if self._depth > _DEEPEST:
            raise self._refusal(f"elements nested more than {_DEEPEST} deep")
        if not self._tree and tag in self._tags:
            self._tree, self._unit_depth = TreeBuilder(), self._depth
            self._line = self.parser.CurrentLineNumber
        if tag in _SEGMENTS:
            self._characters = 0
        if self._tree:
            self._tree.start(tag, attributes)
            return
        self._ancestors.append(attributes)
        if tag in _HEADS:
            self._around = self._around | {tag: attributes}

    def _end(self, tag: str) -> None:
        tag, self._depth = tag.rpartition(":")[2], self._depth - 1
        if tag in _SEGMENTS:
            self._characters = 0
        if self._tree:
            element = self._tree.end(tag)
            if self._depth < self._unit_depth:
                self._done.append(Unit(self._line, element, self._around, tuple(self._ancestors)))
                self._tree = None
        else:
            self._ancestors.pop()

    def _text(self, text: str) -> None:
        if self._tree:
            self._tree.data(text)
            self._characters += len(text)
            if self._characters > LONGEST_LINE:
                raise self._refusal(f"a segment longer than {LONGEST_LINE:,} characters")

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise self._refusal(f"the XML entity &{truncate(name)};", "Write its text in its place.")

    def _refusal(self, what: str, remedy: str = "Take it out of the file.") -> UserError:
        line = self.parser.CurrentLineNumber
        return UserError(f"{self._path}, line {line} has {what}, which is not read. {remedy}")
