"""Pairs from two aligned files, one for each language."""

import itertools
from collections.abc import Iterator

from tfm_paper.data.pairs import Pair, make_pair
from tfm_paper.errors import UserError
from tfm_paper.text import read_lines


def read_aligned(source_path: str, target_path: str, encoding: str = "") -> Iterator[Pair]:
    """Yields line n of one file with line n of the other."""
    sources = read_lines(source_path, encoding)
    targets = read_lines(target_path, encoding)
    rows, whole = enumerate(itertools.zip_longest(sources, targets), 1), 0
    for number, (source, target) in rows:
        if source is not None and target is not None:
            whole = number
            yield make_pair(source, target, source_path, number)
        elif (source or target or "").strip():  # Blank lines at the very end shift nothing.
            more = number + sum(1 for _ in rows)
            counts = (whole, more) if source is None else (more, whole)
            raise UserError(
                f"{source_path} has {counts[0]} lines and {target_path} has {counts[1]}. "
                "Aligned files need the same number: line n of one translates line n of the other."
            )
