"""Pairs from formats that label each sentence: JSON and TMX."""

import functools
import itertools
from collections.abc import Iterator

from tfm_paper.data.formats import columns
from tfm_paper.data.pairs import Pair, make_pair
from tfm_paper.errors import UserError
from tfm_paper.settings import CorpusConfig

Record = tuple[int, dict[str, str]]  # The number of its line, and its texts by label.


def to_pairs(records: Iterator[Record], path: str, config: CorpusConfig) -> Iterator[Pair]:
    # Each record is matched on its own: one may say en-US and the next EN-GB.
    @functools.lru_cache(maxsize=1024)
    def named(labels: tuple[str, ...]) -> list[str]:
        return [labels[i] for i in columns.named_columns(labels, config, path) or () if labels[i:]]

    head = list(itertools.islice(records, columns.HEAD))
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
