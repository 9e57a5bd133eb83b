"""Records from TMX, the format in which translation memories are exchanged."""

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
            units.parser.Parse(text, False)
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
        self._in_segment = False
        self._open_codes = 0
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._text
        self.parser.EntityDeclHandler = self.parser.SkippedEntityHandler = self._refuse_entity

    def take(self) -> list[Record]:
        done, self._done = self._done, []
        return done

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "tu":
            self._unit = (self.parser.CurrentLineNumber, {})
        elif tag == "tuv":
            self._language = (attributes.get("xml:lang") or attributes.get("lang", "")).lower()
        elif tag == "seg" and self._language not in self._unit[1]:  # Later ones are alternatives.
            self._in_segment = True
            self._unit[1][self._language] = ""
        elif tag in _CODES:
            self._open_codes += 1

    def _end(self, tag: str) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "tu":
            self._done.append(self._unit)
        elif tag == "seg":
            self._in_segment = False
        elif tag in _CODES:
            self._open_codes -= 1

    def _text(self, text: str) -> None:
        if self._in_segment and not self._open_codes:
            line, texts = self._unit
            texts[self._language] = texts.get(self._language, "") + text
            if len(texts[self._language]) > LONGEST_LINE:
                raise UserError(
                    f"{self._path}, line {line} has a segment longer than {LONGEST_LINE:,} "
                    "characters. A corpus has one sentence to a segment."
                )

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise UserError(
            f"{self._path}, line {self.parser.CurrentLineNumber} has the XML entity "
            f"&{shown(name)};, which TMX does not allow. Write its text in its place."
        )
