"""Gathers the texts of concurrent requests into batches.

There is no timer. A lone request is translated at once, and whatever arrives meanwhile makes the
next batch, so batches grow with the load.

A batch cannot be interrupted, and lasts as long as its longest text. So requests are sorted into
lanes by their pieces. The lanes run side by side, and a request waits only for those of its size.
"""

import asyncio
import bisect
import dataclasses
import logging
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from tfm_paper.inference.engines import Hypothesis
from tfm_paper.serving.options import LANES, SENTENCE
from tfm_paper.serving.protocol import Refusal
from tfm_paper.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

Found = list[list[Hypothesis]]
Result = TypeVar("Result")
Work = Callable[[Sequence[str], int], list[Result]]  # As an `Engine`: a result for each text.

_AT_ONCE = 5_000  # Characters. More would hold up the event loop.
_HELPER = ThreadPoolExecutor(1)


async def off_the_loop(work: Callable[[str], Result], texts: Sequence[str]) -> list[Result]:
    """Returns the result for each text, from a thread if there is much text."""
    if sum(map(len, texts)) + len(texts) <= _AT_ONCE:
        return [*map(work, texts)]
    return await asyncio.wrap_future(_HELPER.submit(list, map(work, texts)))


@dataclasses.dataclass(eq=False)
class _Job:
    engine: Work[Any]
    n_best: int
    texts: list[str]
    weights: list[int]  # How many sentences each text counts for.
    finished: asyncio.Future[list[Any]]
    found: list[Any] = dataclasses.field(default_factory=list)  # For the first of `texts`.


_Batch = dict[_Job, list[str]]


class Batcher:
    def __init__(
        self, batch_size: int, max_queue: int, on_batch: Callable[[int], None] = lambda _: None
    ) -> None:
        self._lanes = [_Lane(batch_size, max_queue, on_batch) for _ in LANES]

    @property
    def load(self) -> int:
        return sum(lane.load for lane in self._lanes)

    async def run(
        self, engine: Work[Result], tokenizer: Tokenizer, texts: list[str], n_best: int = 1
    ) -> list[Result]:
        """Returns `engine(texts, n_best)`. Cancelling this drops the texts that still wait."""
        if not texts:
            return []
        pieces = await off_the_loop(lambda text: len(tokenizer.encode(text)), texts)
        weights = [math.ceil(own / SENTENCE) for own in pieces]
        lane = self._lanes[bisect.bisect(LANES, sum(pieces)) - 1]
        finished = asyncio.get_running_loop().create_future()
        return await lane.answer(_Job(engine, n_best, texts, weights, finished))


class _Lane:
    """Runs one batch at a time, in a thread. Everything else happens on the event loop."""

    def __init__(self, batch_size: int, max_queue: int, on_batch: Callable[[int], None]) -> None:
        self._batch_size, self._max_queue, self._on_batch = batch_size, max_queue, on_batch
        self._jobs: dict[_Job, None] = {}  # A queue from which a job can leave at any place.
        self._worker: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1)
        self.load = 0  # The weight of the requests that are not answered yet.

    async def answer(self, job: _Job) -> list[Any]:
        weight = sum(job.weights)
        # An idle lane takes any request, or one that outweighs the queue could never be served.
        if self.load and self.load + weight > self._max_queue:
            raise Refusal(429, "The queue is full. Try again in a moment.")
        self._jobs[job] = None
        self.load += weight
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        try:
            return await job.finished
        finally:
            self._jobs.pop(job, None)
            self.load -= weight

    async def _work(self) -> None:
        while waiting := [job for job in self._jobs if not job.finished.done()]:
            batch = self._gather(waiting)
            await self._run(batch)
            for job in batch:
                if job in self._jobs:  # To the back: a long job takes turns with the others.
                    self._jobs[job] = self._jobs.pop(job)

    def _gather(self, waiting: list[_Job]) -> _Batch:
        """Takes a text from each job in turn, so that a large request holds up no small one."""
        first = waiting[0]
        turns = [job for job in waiting if (job.engine, job.n_best) == (first.engine, first.n_best)]
        batch: _Batch = {}
        room = self._batch_size
        for job in turns:  # The list grows: a job with more texts queues again.
            taken = batch.setdefault(job, [])
            taken.append(job.texts[place := len(job.found) + len(taken)])
            if (room := room - job.weights[place]) <= 0:
                break
            if place + 1 < len(job.texts):
                turns.append(job)
        return batch

    async def _run(self, batch: _Batch) -> None:
        first = next(iter(batch))
        texts = [text for own in batch.values() for text in own]
        self._on_batch(len(texts))
        try:
            found = await asyncio.wrap_future(
                self._thread.submit(first.engine, texts, first.n_best)
            )
        except Exception as error:
            if len(batch) > 1:  # Each goes again alone, and only the one at fault fails.
                for job, own in batch.items():
                    await self._run({job: own})
            elif not first.finished.done():
                if not isinstance(error, Refusal):
                    log.exception("The model failed on a request.")
                    error = Refusal(500, "The model failed on this request.")
                first.finished.set_exception(error)
            return
        for job, own in batch.items():
            job.found += found[: len(own)]
            found = found[len(own) :]
            if len(job.found) == len(job.texts) and not job.finished.done():
                job.finished.set_result(job.found)
