"""Streams chosen elements of a large XML file, each as a small tree. No DTD is ever fetched."""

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
_HEADERS = ("header", "xliff", "file")  # These tags name the languages of the units after them.
_MAX_DEPTH = 100  # These formats need about ten levels.
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_REFERENCES = re.compile(r"(?:&#(?:x[0-9a-fA-F]{1,4}|\d{1,5});)+")


class Unit(NamedTuple):
    """An element that holds sentences, such as a TMX `<tu>`, with its context in the file."""

    line: int
    element: Element  # Its tags have no namespace prefixes.
    headers: dict[str, dict[str, str]]  # The attributes of the latest of each tag in `_HEADERS`.
    ancestors: tuple[dict[str, str], ...]  # The attributes of enclosing elements, outermost first.


def root_of(start: str) -> str:
    """Returns the name of the XML root element, such as "tmx", given the start of a file.

    Returns "" if the text does not start as XML does.
    """
    found = _ROOT.match(start)
    return found[1].lower() if found else ""


def read_units(path: str, encoding: str, *tags: str) -> Iterator[Unit]:
    """Yields each element of an XML file that has one of the given tags."""
    blocks = read_text(path, encoding)  # Expat itself cannot decode encodings such as GBK.
    units = _UnitParser(path, tags)
    try:
        for text in _repaired(itertools.chain([next(blocks).lstrip()], blocks)):
            units.feed(text.encode())
            yield from units.take()
        units.parser.Parse("", True)
    except expat.ExpatError as error:
        raise UserError(f"{path} is not well-formed XML: {error}.") from error
    yield from units.take()


def _repaired(blocks: Iterable[str]) -> Iterator[str]:
    """Repairs two things that translators' tools write although XML forbids them.

    A control character becomes a space, and an emoji that is written as two surrogates is joined.
    """
    rest = ""
    for block in blocks:
        text = rest + _CONTROLS.sub(" ", block)
        end = text.rfind(">") + 1 or len(text)  # So that no reference is cut in two.
        yield _REFERENCES.sub(_repair_references, text[:end])
        rest = text[end:]
    yield rest


def _repair_references(references: re.Match[str]) -> str:
    """Rewrites a run of character references, such as `&#xD83D;&#xDE42;`, as valid XML."""
    numbers = re.findall(r"\w+", references[0])
    codes = [int(number[1:], 16) if number.startswith("x") else int(number) for number in numbers]
    utf_16 = "".join(map(chr, codes)).encode("utf-16", "surrogatepass")
    text = _CONTROLS.sub(" ", utf_16.decode("utf-16", "surrogatepass"))
    return "".join(f"&#{ord(c)};" if c in "<>&\"'" or SURROGATES.match(c) else c for c in text)


class _UnitParser:
    """Parses XML incrementally, and collects the elements that each hold one translation unit.

    It limits the memory that a malformed or malicious file can take.
    """

    def __init__(self, path: str, tags: tuple[str, ...]) -> None:
        self._path = path
        self._tags = tags
        self._done: list[Unit] = []
        self._headers: dict[str, dict[str, str]] = {}
        self._ancestors: list[dict[str, str]] = []
        self._tree: TreeBuilder | None = None  # The unit that is being read.
        self._unit_line = 0
        self._unit_depth = 0
        self._depth = 0
        self._segment_length = 0
        self._bytes_fed = 0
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
        """Parses the next block of the XML file.

        Raises `UserError` for an extremely long tag or comment. The expat parser rereads an
        unfinished tag with each new block, which would take quadratic time.
        """
        while block:
            unparsed = self._bytes_fed - max(self.parser.CurrentByteIndex, 0)
            room = LONGEST_LINE - unparsed
            if room <= 0:
                raise self._error(f"a tag or a comment longer than {LONGEST_LINE:,} bytes")
            part, block = block[:room], block[room:]
            self.parser.Parse(part, False)
            self._bytes_fed += len(part)

    def take(self) -> list[Unit]:
        """Returns the translation units whose XML has been fully parsed since the last call."""
        done = self._done
        self._done = []
        return done

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise self._error(f"elements nested more than {_MAX_DEPTH} deep")
        if not self._tree and tag in self._tags:
            self._tree = TreeBuilder()
            self._unit_depth = self._depth
            self._unit_line = self.parser.CurrentLineNumber
        if tag in _SEGMENTS:
            self._segment_length = 0
        if self._tree:
            self._tree.start(tag, attributes)
            return
        self._ancestors.append(attributes)
        if tag in _HEADERS:
            self._headers = self._headers | {tag: attributes}

    def _end(self, tag: str) -> None:
        tag = tag.rpartition(":")[2]
        self._depth -= 1
        if tag in _SEGMENTS:
            self._segment_length = 0
        if self._tree:
            element = self._tree.end(tag)
            if self._depth < self._unit_depth:
                ancestors = tuple(self._ancestors)
                self._done.append(Unit(self._unit_line, element, self._headers, ancestors))
                self._tree = None
        else:
            self._ancestors.pop()

    def _text(self, text: str) -> None:
        if self._tree:
            self._tree.data(text)
            self._segment_length += len(text)
            if self._segment_length > LONGEST_LINE:
                raise self._error(f"a segment longer than {LONGEST_LINE:,} characters")

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise self._error(f"the XML entity &{truncate(name)};", "Write its text in its place.")

    def _error(self, what: str, remedy: str = "Take it out of the file.") -> UserError:
        line = self.parser.CurrentLineNumber
        return UserError(f"{self._path}, line {line} has {what}, which is not read. {remedy}")
