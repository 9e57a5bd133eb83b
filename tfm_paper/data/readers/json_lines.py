"""JSON Lines, and JSON that was saved as one array, inside an object or with indentation."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from tfm_paper.data.pairs import PairFile, Reading
from tfm_paper.data.readers import records, tables
from tfm_paper.errors import UserError
from tfm_paper.text.characters import SURROGATES, truncate
from tfm_paper.text.reading import LONGEST_LINE, read_text

_BETWEEN = re.compile(r"(?:[\s,\]\ufeff]|```\w*)*+")  # A chat model's answer has a code fence.
_ARRAY = re.compile(r"\[(?=\s*[\[{])")  # Of records. `["a", "b"]` is itself a record.
_INNER_ARRAY = re.compile(r'(?<!\\)"\s*:\s*' + _ARRAY.pattern)
_COLUMNS = re.compile(r'"columns"\s*:\s*(\[\s*"[^\[\]]*\])')  # pandas has these before its rows.
# A number stays as it was written: "1.50" may be a sentence.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)


def read(path: str, reading: Reading) -> PairFile:
    found = _records(path, reading.encoding)
    first = list(itertools.islice(found, 1))
    if first and all(map(str.isdecimal, first[0][1])):  # Lists are rows, and may have a header.
        rows = ((line, [*texts.values()]) for line, texts in itertools.chain(first, found))
        return tables.to_pairs((row for row in rows if any(row[1])), path, reading)
    return records.to_pairs(itertools.chain(first, found), path, reading)


def _records(path: str, encoding: str) -> Iterator[records.Record]:
    """Decodes one record at a time, so that an array of any size needs no more memory."""
    blocks = read_text(path, encoding)
    first = next(blocks)
    opening = _ARRAY.match(first, _skip(first, 0)) or _wrapper(first)
    wrapped, start = opening and opening.re is _INNER_ARRAY, opening.end() if opening else 0
    line, text, problem = 1 + first.count("\n", 0, start), "", ""
    header = "".join(_COLUMNS.findall(first, 0, start)[:1])
    for block in itertools.chain([header + first[start:]], blocks):
        text += block
        done = 0
        while True:
            start = _skip(text, done)
            if wrapped and "]" in text[done:start]:
                if any(map(_INNER_ARRAY.search, itertools.chain([text[start:]], blocks))):
                    raise UserError(f"{path} holds several lists. Save the pairs' list by itself.")
                return
            line += text.count("\n", done, start)
            try:
                found, done = _decode(text, start)
            except (ValueError, RecursionError) as error:  # Or the next block has its end.
                problem = getattr(error, "msg", str(error))
                break
            yield from ((line, texts) for texts in found)
            line += text.count("\n", start, done)
        text = text[start:]
        if len(text) > LONGEST_LINE:
            problem += f" within {LONGEST_LINE:,} characters"
            break
    if text:
        raise UserError(
            f"{path}, line {line} is not a JSON object ({problem}): "
            f"{truncate(text.splitlines()[0], 60)}. JSON Lines has one whole object on each line."
        )


def _skip(text: str, place: int) -> int:
    return _BETWEEN.match(text, place).end()  # type: ignore[union-attr]


def _wrapper(text: str) -> re.Match[str] | None:
    """Finds the array in `{"data": [{…`, unless that object is only the first of several."""
    try:
        alone = _skip(text, _DECODER.raw_decode(text, _skip(text, 0))[1]) == len(text)
    except (ValueError, RecursionError):
        alone = True
    return _INNER_ARRAY.search(text) if alone else None


def _decode(text: str, start: int) -> tuple[list[dict[str, str]], int]:
    value, end = _DECODER.raw_decode(text, start)
    if not isinstance(value, dict | list):
        raise ValueError("it is a single value")
    found = [dict(records.fields(row)) for row in _rows(value)]
    texts = (text for row in found for text in row.values())
    if text.find("\\u", start, end) >= 0 and any(map(SURROGATES.search, texts)):
        raise ValueError("it has half of a \\u surrogate pair")
    return found, end


def _rows(value: Any) -> list[Any]:
    """A table that was saved by columns, as `{"en": […], "de": […]}`, is many records."""
    columns = []
    for column in value.values() if isinstance(value, dict) else [None]:
        if isinstance(column, dict) and all(map(str.isdecimal, column)):  # As pandas saves it.
            column = list(column.values())
        if not isinstance(column, list):
            return [value]
        columns.append(column)
    if len(columns) < 2:
        return [value]
    if len({len(column) for column in columns}) > 1:
        raise ValueError("its lists differ in length")
    return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)] or [value]
