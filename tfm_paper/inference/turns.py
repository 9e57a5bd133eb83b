"""Gives a sentence that comes again another sample, however the lines are batched."""

import collections
import functools
import itertools
from collections.abc import Callable, Sequence

from tfm_paper.inference.engines import Engine, Hypothesis

_REMEMBERED = 100_000  # Different sentences, so that memory stays level.


class Turns:
    """Counts how often each sentence has come. A sampling engine's answers follow that number."""

    def __init__(self, engine_at: Callable[[int], Engine]) -> None:
        self._engine_at = engine_at
        self._count_of = functools.lru_cache(_REMEMBERED)(lambda _: itertools.count())

    def engine(self, wrapped: Callable[[Engine], Engine]) -> Engine:
        """The count is kept outside `wrapped`, which may ask for a sentence any number of times."""

        def translate(texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
            by_turn, found = collections.defaultdict(list), dict[int, list[Hypothesis]]()
            for row, text in enumerate(texts):
                by_turn[next(self._count_of(hash(text)))].append(row)
            for turn, rows in by_turn.items():
                answers = wrapped(self._engine_at(turn))([texts[row] for row in rows], n_best)
                found |= zip(rows, answers, strict=True)
            return [found[row] for row in range(len(texts))]

        return translate
