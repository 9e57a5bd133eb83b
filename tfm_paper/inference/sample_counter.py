"""Makes a sentence that occurs twice get two different samples, however the lines are batched."""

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
        """Returns a translate function that gives a sentence a new sample each time it occurs.

        Args:
            wrap: Decorates the sampler, for example to retry until markup is kept. Such retries
                happen inside it, and so are not counted as further occurrences.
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
