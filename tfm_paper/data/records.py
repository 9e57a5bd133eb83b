"""Pairs from files that label each sentence: JSON Lines and TMX."""

import functools
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any
from xml.parsers import expat

from tfm_paper.config import CorpusConfig
from tfm_paper.data import columns
from tfm_paper.data.lines import LONGEST_LINE, read_lines, read_text
from tfm_paper.data.pairs import Pair, make_pair, shown
from tfm_paper.errors import UserError

Record = tuple[int, dict[str, str]]  # The number of its line, and its texts by label.

_HEAD_RECORDS = 1_000  # Enough to see which labels a file has.
_SURROGATE = re.compile("[\ud800-\udfff]")
_XML_ENCODING = re.compile(r"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""")
# These hold the markup of the document that was translated, and not its words.
_TMX_CODES = {"bpt", "ept", "it", "ph", "ut"}


def read_json_lines(path: str, config: CorpusConfig) -> Iterator[Pair]:
    return _pairs(_json_records(path, config.encoding), path, config)


def read_tmx(path: str, config: CorpusConfig) -> Iterator[Pair]:
    return _pairs(_tmx_records(path, config.encoding), path, config)


def _pairs(records: Iterator[Record], path: str, config: CorpusConfig) -> Iterator[Pair]:
    # Each record is matched on its own: one may say en-US and the next EN-GB.
    @functools.lru_cache(maxsize=1024)
    def named(labels: tuple[str, ...]) -> list[str]:
        return [labels[i] for i in columns.named_columns(labels, config, path) or () if labels[i:]]

    head = list(itertools.islice(records, _HEAD_RECORDS))
    if not head:
        return
    by_name = not columns.numbered_columns(config) and any(named(tuple(r)) for _, r in head)
    fixed = [] if by_name else _by_position(head, path, config)
    for line, texts in itertools.chain(head, records):
        labels = fixed or named(tuple(texts))
        source, target = (texts.get(key, "") for key in labels) if len(labels) == 2 else ("", "")
        yield make_pair(source, target, path, line)


def _by_position(head: list[Record], path: str, config: CorpusConfig) -> list[str]:
    labels = list(dict.fromkeys(label for _, texts in head for label in texts))
    if chosen := columns.numbered_columns(config):
        if max(chosen) < len(labels):
            return [labels[i] for i in chosen]
    elif not config.columns:
        candidates = list(filter(columns.is_label, labels))
        candidates = candidates if len(candidates) > 1 else labels
        if len(candidates) == 2:
            columns.check_languages(candidates, config, path)
            return candidates
    raise UserError(
        f"{path} has the fields {columns.listed(labels) or '(none)'}. Say which two make the pair, "
        "with --source_lang and --target_lang or with --columns=SOURCE,TARGET."
    )


def _json_records(path: str, encoding: str) -> Iterator[Record]:
    # A number stays as it was written: "1.50" may be a sentence.
    decode = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).decode
    for number, line in enumerate(read_lines(path, encoding, LONGEST_LINE), 1):
        if not line.strip():
            continue
        try:
            value = decode(line)
            if not isinstance(value, dict | list):
                raise ValueError("it is a single value")
            texts = dict(_fields(value, ""))
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{path}, line {number} is not a JSON object ({getattr(error, 'msg', error)}): "
                f"{shown(line, 60)}. JSON Lines has one whole object on each line."
            ) from error
        if "\\u" in line and any(map(_SURROGATE.search, texts.values())):
            raise UserError(f"{path}, line {number} has half of a \\u surrogate pair. Mend it.")
        yield number, texts


def _fields(value: Any, label: str) -> Iterator[tuple[str, str]]:
    """Flattens `{"translation": {"de": …}}` to the label `translation.de`."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _fields(inner, f"{label}.{key}" if label else str(key))
    else:
        yield label, value if isinstance(value, str) else ""


def _tmx_records(path: str, encoding: str) -> Iterator[Record]:
    # The text is decoded by our reader, since an editor that saves a file in another encoding
    # leaves the declaration as it was, and expat knows no encoding such as GBK.
    declared = _XML_ENCODING.match(next(read_text(path, "latin-1")))
    if not encoding and declared and not declared[1].lower().startswith("utf"):
        encoding = declared[1]
    units = _TmxUnits(path)
    try:
        blocks = read_text(path, encoding)
        for text in itertools.chain([next(blocks).lstrip()], blocks):
            units.parser.Parse(text, False)
            yield from units.take()
        units.parser.Parse("", True)
    except expat.ExpatError as error:
        raise UserError(f"{path} is not well-formed XML: {error}.") from error
    yield from units.take()


class _TmxUnits:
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
        elif tag in _TMX_CODES:
            self._open_codes += 1

    def _end(self, tag: str) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "tu":
            self._done.append(self._unit)
        elif tag == "seg":
            self._in_segment = False
        elif tag in _TMX_CODES:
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
