"""Counts repeated sentences, so that sampling translates each occurrence with a new random seed.

The samples do not depend on how the input is divided into batches.
"""

import collections
import functools
import itertools
from collections.abc import Callable, Sequence

from tfm_paper.inference.engines import Engine, Hypothesis

_REMEMBERED = 100_000  # Distinct sentences. The limit keeps memory from growing with the input.


class SampleCounter:
    """Counts how often each sentence has occurred. That count seeds the sentence's next sample.

    Args:
        engine_for: Given a count, returns a sampling engine whose random numbers depend on it.
    """

    def __init__(self, engine_for: Callable[[int], Engine]) -> None:
        self._engine_for = engine_for
        self._counter_of = functools.lru_cache(_REMEMBERED)(lambda _: itertools.count())

    def engine(self, wrap: Callable[[Engine], Engine]) -> Engine:
        """Returns a function that samples translations, afresh each time that a sentence recurs.

        Args:
            wrap: Takes the sampling engine, and returns the engine to call in its place. That
                engine may translate a sentence several times, for example until its markup
                survives. Such retries do not count as further occurrences of the sentence.
        """

        def translate(texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
            rows_by_count = collections.defaultdict(list)
            for row, text in enumerate(texts):
                rows_by_count[next(self._counter_of(hash(text)))].append(row)
            found: dict[int, list[Hypothesis]] = {}
            for count, rows in rows_by_count.items():
                engine = wrap(self._engine_for(count))
                found |= zip(rows, engine([texts[row] for row in rows], n_best), strict=True)
            return [found[row] for row in range(len(texts))]

        return translate
