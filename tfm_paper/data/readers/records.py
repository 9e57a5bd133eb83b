"""Makes sentence pairs from records, which are dictionaries such as `{"en": "Yes", "de": "Ja"}`.

The readers of JSON, Parquet, TMX, XLIFF, PO and WMT's XML all produce such records.
"""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from tfm_paper.data.pairs import Pair, PairFile, Reading, make_pair
from tfm_paper.data.readers import labels
from tfm_paper.data.readers.columns import HEAD, Column, choose
from tfm_paper.errors import UserError, warn_once

Record = tuple[int, dict[str, str]]  # The number of a record's line, and its texts by label.

# Fields with longer labels are skipped, since each field nested in one would repeat its label.
_LONGEST_LABEL = 1_000


def to_pairs(records: Iterator[Record], path: str, reading: Reading) -> PairFile:
    """Streams sentence pairs from records, after finding which keys hold the source and target."""
    head = list(itertools.islice(records, HEAD))
    if not head:
        return PairFile(iter(()))
    table = _columns(head)
    if len(table) < 2:
        raise UserError(f"{path} has only one field or language, and a pair needs two.")
    indices, languages = choose(table, reading, path)
    chosen = [table[i].label for i in indices]

    @functools.lru_cache(maxsize=1024)
    def labels_of_sides(present: tuple[str, ...]) -> list[str] | None:
        """Returns which of a record's keys hold its source and its target.

        Returns None if the record is in other languages than the rest of the file.
        """
        rest = [label for label in present if label not in chosen]
        by_meaning = {labels.meaning(label): label for label in reversed(rest)}
        found = [
            label if label in present else by_meaning.pop(labels.meaning(label), "")
            for label in chosen
        ]
        unused = [label for label in rest if label not in found]
        if not all(found) and any(map(labels.is_surely_a_language, unused)):
            return None
        return found

    def pairs() -> Iterator[Pair]:
        skipped = 0
        for line, texts in itertools.chain(head, records):
            if found := labels_of_sides(tuple(texts)):
                yield make_pair(texts.get(found[0], ""), texts.get(found[1], ""), path, line)
            else:
                skipped += 1
        if skipped:
            warn_once(f"{path}: {skipped:,} entries are in other languages, and are left out.")

    return PairFile(pairs(), languages)


def translated(records: Iterator[Record], path: str) -> Iterator[Record]:
    """Yields the records that have a target, and warns of how many are still untranslated."""
    untranslated = 0
    for line, texts in records:
        source, target = map(str.strip, texts.values())
        if target:
            yield line, texts
        elif source:
            untranslated += 1
    if untranslated:
        warn_once(
            f"{path}: {untranslated:,} entries have no finished translation, and are left out."
        )


def fields(value: Any, label: str = "") -> Iterator[tuple[str, str]]:
    """Flattens nested data: `{"translation": {"de": "Ja"}}` yields ("translation.de", "Ja")."""
    items: Iterable[tuple[Any, Any]]
    if isinstance(value, list):
        items = enumerate(value, 1)
    elif not isinstance(value, dict):
        yield label, value if isinstance(value, str) else ""
        return
    elif value.keys() == {"language", "translation"} and all(
        isinstance(each, list) for each in value.values()
    ):  # Hugging Face uses this form where rows differ in their languages.
        items = zip(value["language"], value["translation"], strict=False)
    else:
        items = value.items()
    for key, item in items:
        item_label = f"{label}.{key}" if label else str(key)
        if len(item_label) <= _LONGEST_LABEL:
            yield from fields(item, item_label)


def _columns(head: list[Record]) -> list[Column]:
    """Regroups records, such as JSON objects, as the columns of a table, one for each key.

    Keys for the same language, such as `en-US` and `EN-GB`, share a column, unless some record has
    both keys.
    """
    meaning = functools.cache(labels.meaning)
    kept_apart = set[str]()
    for _, texts in head:
        counts = collections.Counter(map(meaning, texts))
        kept_apart.update(key for key, count in counts.items() if count > 1)
    columns: dict[str, Column] = {}
    # The fullest records come first, so that one with a missing field does not decide the order.
    fullest_first = sorted((texts for _, texts in head), key=len, reverse=True)
    for row, texts in enumerate(fullest_first):
        for label, text in texts.items():
            key = label if meaning(label) in kept_apart else meaning(label)
            column = columns.setdefault(key, Column(label, {}))
            if text.strip():
                column.cells[row] = text.strip()
    return list(columns.values())
