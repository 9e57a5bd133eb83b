"""Records from JSON Lines, and from JSON that was saved as one array or with indentation."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from tfm_paper.data.formats.records import Record
from tfm_paper.errors import UserError
from tfm_paper.text import LONGEST_LINE, SURROGATES, read_text, shown

_ARRAY = re.compile(r"^(\s*)\[(?=\s*[\[{])")  # Of records. `["a", "b"]` is itself a record.
_LONGEST_LABEL = 1_000  # A longer one is no language's, and each field inside it would repeat it.
_BETWEEN = re.compile(r"[\s,\]\ufeff]*")
# A number stays as it was written: "1.50" may be a sentence.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)


def read_records(path: str, encoding: str) -> Iterator[Record]:
    """Decodes one record at a time, so that an array of any size needs no more memory."""
    blocks = read_text(path, encoding)
    line, text, problem = 1, "", ""
    for block in itertools.chain([_ARRAY.sub(r"\1", next(blocks))], blocks):
        text += block
        done = 0
        while True:
            start = _BETWEEN.match(text, done).end()  # type: ignore[union-attr]
            line += text.count("\n", done, start)
            try:
                texts, done = _decode(text, start)
            except (ValueError, RecursionError) as error:  # Or the next block has its end.
                problem = getattr(error, "msg", str(error))
                break
            yield line, texts
            line += text.count("\n", start, done)
        text = text[start:]
        if len(text) > LONGEST_LINE:
            problem += f" within {LONGEST_LINE:,} characters"
            break
    if text:
        raise UserError(
            f"{path}, line {line} is not a JSON object ({problem}): "
            f"{shown(text.splitlines()[0], 60)}. JSON Lines has one whole object on each line."
        )


def _decode(text: str, start: int) -> tuple[dict[str, str], int]:
    value, end = _DECODER.raw_decode(text, start)
    if not isinstance(value, dict | list):
        raise ValueError("it is a single value")
    texts = dict(_fields(value, ""))
    if text.find("\\u", start, end) >= 0 and any(map(SURROGATES.search, texts.values())):
        raise ValueError("it has half of a \\u surrogate pair")
    return texts, end


def _fields(value: Any, label: str) -> Iterator[tuple[str, str]]:
    """Flattens `{"translation": {"de": …}}` to the label `translation.de`."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
            if len(path := f"{label}.{key}" if label else str(key)) <= _LONGEST_LABEL:
                yield from _fields(inner, path)
    else:
        yield label, value if isinstance(value, str) else ""
