"""Reads JSON Lines, and JSON files that hold an array of records or a table of columns."""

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

# What may stand between two records, including the fence of a Markdown code block.
_BETWEEN = re.compile(r"(?:[\s,\]\ufeff]|```\w*)*+")
# The start of an array of records. `["a", "b"]` does not match, since it is itself a record.
_ARRAY = re.compile(r"\[(?=\s*[\[{])")
_INNER_ARRAY = re.compile(r'(?<!\\)"\s*:\s*' + _ARRAY.pattern)
_COLUMNS = re.compile(r'"columns"\s*:\s*(\[\s*"[^\[\]]*\])')  # The header that pandas writes.
# A number stays as it was written: "1.50" may be a sentence.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)


def read(path: str, reading: Reading) -> PairFile:
    """Returns a JSON file's sentence pairs. Records that are lists are read as a table's rows."""
    found = _records(path, reading.encoding)
    first = list(itertools.islice(found, 1))
    found = itertools.chain(first, found)
    are_lists = any(all(map(str.isdecimal, texts)) for _, texts in first)
    if are_lists:
        rows = (tables.Row(line, list(texts.values())) for line, texts in found)
        return tables.to_pairs((row for row in rows if any(row.cells)), path, reading)
    return records.to_pairs(found, path, reading)


def _records(path: str, encoding: str) -> Iterator[records.Record]:
    """Yields the records of a JSON file one at a time, so that its size costs no memory."""
    blocks = read_text(path, encoding)
    first = next(blocks)
    opening = _ARRAY.match(first, _skip(first, 0)) or _wrapper(first)
    wrapped = opening is not None and opening.re is _INNER_ARRAY
    start = opening.end() if opening else 0
    line = 1 + first.count("\n", 0, start)
    text = ""  # What has been read and not yet decoded.
    problem = ""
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
            except (ValueError, RecursionError) as error:  # The record may end in the next block.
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
    """Returns where the next JSON record starts, after any spaces, commas and `]` at `place`."""
    return _BETWEEN.match(text, place).end()  # type: ignore[union-attr]


def _wrapper(text: str) -> re.Match[str] | None:
    """Finds the array of records in a file that wraps it in one object, as in `{"data": [{…}]}`.

    Returns a match that ends just after the array's `[`, or None if the file has another form.
    """
    try:
        _, end = _DECODER.raw_decode(text, _skip(text, 0))
    except (ValueError, RecursionError):  # The object goes on beyond this text.
        end = len(text)
    is_single_object = _skip(text, end) == len(text)
    return _INNER_ARRAY.search(text) if is_single_object else None


def _decode(text: str, start: int) -> tuple[list[dict[str, str]], int]:
    """Decodes the JSON value at `start`. Returns its records, and the position of its end."""
    value, end = _DECODER.raw_decode(text, start)
    if not isinstance(value, dict | list):
        raise ValueError("it is a single value")
    found = [dict(records.fields(row)) for row in _rows(value)]
    texts = (text for row in found for text in row.values())
    if text.find("\\u", start, end) >= 0 and any(map(SURROGATES.search, texts)):
        raise ValueError("it has half of a \\u surrogate pair")
    return found, end


def _rows(value: Any) -> list[Any]:
    """Splits JSON that is stored by columns, as `{"en": […], "de": […]}`, into one record per row.

    Any other JSON value is returned as a single record.
    """
    if not isinstance(value, dict):
        return [value]
    columns = []
    for column in value.values():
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
