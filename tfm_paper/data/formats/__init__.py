"""Reads a file of pairs in whichever format it has."""

import re
from collections.abc import Iterator

from tfm_paper.data.formats import json_lines, records, tables, tmx
from tfm_paper.data.pairs import Pair
from tfm_paper.settings import CorpusConfig
from tfm_paper.text import read_text

_XML = re.compile(r"\s*<(\?xml\s|!DOCTYPE\s+tmx|tmx[\s>])")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"\t\n]*"\s*:')


def read_pairs(path: str, config: CorpusConfig) -> Iterator[Pair]:
    """Yields the pairs of a TSV, CSV, JSON Lines or TMX file, empty ones included."""
    name = path.lower().removesuffix(".gz")
    # Latin-1 takes any bytes, and the syntax that is looked for is ASCII.
    start = next(read_text(path, "latin-1"))
    if name.endswith(".tmx") or _XML.match(start):
        return records.to_pairs(tmx.read_records(path, config.encoding), path, config)
    if name.endswith((".jsonl", ".ndjson", ".json")) or _JSON.match(start):
        return records.to_pairs(json_lines.read_records(path, config.encoding), path, config)
    return tables.read_table(path, config)
