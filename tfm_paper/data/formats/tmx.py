"""Records from TMX, the format in which translation memories are exchanged."""

import io
import itertools
import re
from collections.abc import Iterator
from xml.parsers import expat

from tfm_paper.data.formats.records import Record
from tfm_paper.errors import UserError
from tfm_paper.text import LONGEST_LINE, read_text, shown

_XML_ENCODING = re.compile(r"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""")
# These hold the markup of the document that was translated, and not its words.
_CODES = {"bpt", "ept", "it", "ph", "ut"}
_DEEPEST = 100  # TMX itself needs about ten levels.


def read_records(path: str, encoding: str) -> Iterator[Record]:
    # The text is decoded by our reader, since an editor that saves a file in another encoding
    # leaves the declaration as it was, and expat knows no encoding such as GBK.
    declared = _XML_ENCODING.match(next(read_text(path, "latin-1")))
    if not encoding and declared and not declared[1].lower().startswith("utf"):
        encoding = declared[1]
    units = _Units(path)
    try:
        blocks = read_text(path, encoding)
        for text in itertools.chain([next(blocks).lstrip()], blocks):
            units.feed(text.encode())
            yield from units.take()
        units.parser.Parse("", True)
    except expat.ExpatError as error:
        raise UserError(f"{path} is not well-formed XML: {error}.") from error
    yield from units.take()


class _Units:
    """Collects translation units from expat, which builds no tree and fetches nothing."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._done: list[Record] = []
        self._unit: Record = (0, {})
        self._language = ""
        self._segment: io.StringIO | None = None
        self._open_codes = self._depth = self._bytes = 0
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

    def take(self) -> list[Record]:
        done, self._done = self._done, []
        return done

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag, self._depth = tag.rpartition(":")[2], self._depth + 1
        if self._depth > _DEEPEST:
            raise self._refusal(f"elements nested more than {_DEEPEST} deep")
        if tag == "tu":
            self._unit = (self.parser.CurrentLineNumber, {})
        elif tag == "tuv":
            self._language = (attributes.get("xml:lang") or attributes.get("lang", "")).lower()
        elif tag == "seg" and self._language not in self._unit[1]:  # Later ones are alternatives.
            self._segment = io.StringIO()
        elif tag in _CODES:
            self._open_codes += 1

    def _end(self, tag: str) -> None:
        tag, self._depth = tag.rpartition(":")[2], self._depth - 1
        if tag == "tu":
            self._done.append(self._unit)
        elif tag == "seg" and self._segment:
            self._unit[1][self._language], self._segment = self._segment.getvalue(), None
        elif tag in _CODES:
            self._open_codes -= 1

    def _text(self, text: str) -> None:
        if self._segment and not self._open_codes:
            self._segment.write(text)
            if self._segment.tell() > LONGEST_LINE:
                raise self._refusal(f"a segment longer than {LONGEST_LINE:,} characters")

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise self._refusal(f"the XML entity &{shown(name)};", "Write its text in its place.")

    def _refusal(self, what: str, remedy: str = "Take it out of the file.") -> UserError:
        line = self.parser.CurrentLineNumber
        return UserError(f"{self._path}, line {line} has {what}, which is not read. {remedy}")
