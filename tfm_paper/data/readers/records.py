"""Pairs from formats that label each sentence: JSON, Parquet, TMX, XLIFF, PO and WMT's XML."""

import collections
import functools
import itertools
from collections.abc import Iterator
from typing import Any

from tfm_paper.data.pairs import Pair, PairFile, Reading, make_pair
from tfm_paper.data.readers import labels
from tfm_paper.data.readers.columns import HEAD, Column, choose
from tfm_paper.errors import UserError, warn_once

Record = tuple[int, dict[str, str]]  # The number of its line, and its texts by label.

_LONGEST_LABEL = 1_000  # A longer one is no language's, and each field inside it would repeat it.


def to_pairs(records: Iterator[Record], path: str, reading: Reading) -> PairFile:
    if not (head := list(itertools.islice(records, HEAD))):
        return PairFile(iter(()))
    if len(table := _columns(head)) < 2:
        raise UserError(f"{path} has only one field or language, and a pair needs two.")
    indices, languages = choose(table, reading, path)
    chosen = [table[i].label for i in indices]

    @functools.lru_cache(maxsize=1024)
    def sides(present: tuple[str, ...]) -> list[str] | None:
        """Returns a record's labels for the two sides, or None if it has another language pair."""
        rest = [label for label in present if label not in chosen]
        alike = {labels.meaning(label): label for label in reversed(rest)}
        found = [c if c in present else alike.pop(labels.meaning(c), "") for c in chosen]
        others = any(labels.is_surely_a_language(label) for label in rest if label not in found)
        return None if others and not all(found) else found

    def pairs() -> Iterator[Pair]:
        foreign = 0
        for line, texts in itertools.chain(head, records):
            if found := sides(tuple(texts)):
                yield make_pair(texts.get(found[0], ""), texts.get(found[1], ""), path, line)
            else:
                foreign += 1
        if foreign:
            warn_once(f"{path}: {foreign:,} entries are in other languages, and are left out.")

    return PairFile(pairs(), languages)


def translated(records: Iterator[Record], path: str) -> Iterator[Record]:
    """Leaves out what a translator has yet to do, which may well be most of a catalogue."""
    waiting = 0
    for line, texts in records:
        source, target = map(str.strip, texts.values())
        waiting += bool(source and not target)
        if target:
            yield line, texts
    if waiting:
        warn_once(f"{path}: {waiting:,} entries have no finished translation, and are left out.")


def fields(value: Any, label: str = "") -> Iterator[tuple[str, str]]:
    """Flattens `{"translation": {"de": …}}` to the label `translation.de`."""
    if not isinstance(value, dict | list):
        yield label, value if isinstance(value, str) else ""
        return
    inner: Any = value.items() if isinstance(value, dict) else enumerate(value, 1)
    # Hugging Face's form for rows that differ in their languages.
    keys = value.keys() if isinstance(value, dict) else ()
    if keys == {"language", "translation"} and all(isinstance(value[k], list) for k in keys):
        inner = zip(*(value[key] for key in sorted(keys)), strict=False)
    for key, each in inner:
        if len(path := f"{label}.{key}" if label else str(key)) <= _LONGEST_LABEL:
            yield from fields(each, path)


def _columns(head: list[Record]) -> list[Column]:
    """One record may say `en-US` and the next `EN-GB`: that is one column, unless any has both."""
    meaning = functools.cache(labels.meaning)
    counts = (collections.Counter(map(meaning, texts)) for _, texts in head)
    doubled = {each for count in counts for each in count if count[each] > 1}
    columns: dict[str, Column] = {}
    fullest_first = sorted((texts for _, texts in head), key=len, reverse=True)  # For their order.
    for label, text in (field for texts in fullest_first for field in texts.items()):
        key = label if meaning(label) in doubled else meaning(label)
        columns.setdefault(key, Column(label, [])).cells.extend(filter(None, [text.strip()]))
    return list(columns.values())
