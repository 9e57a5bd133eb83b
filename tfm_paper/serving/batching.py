"""Gathers the texts of concurrent requests into batches for the model.

The server never waits for a batch to fill. A lone request is translated at once, and the requests
that arrive meanwhile form the next batch, so batches grow with the load.

A batch cannot be interrupted, and takes as long as its longest text. Requests are therefore sorted
into several queues by their number of pieces (subword tokens). The queues run in parallel, so a
request waits only for others of about its size.
"""

import asyncio
import bisect
import collections
import dataclasses
import logging
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from tfm_paper.serving.options import SENTENCE
from tfm_paper.serving.protocol import HTTPError
from tfm_paper.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

Result = TypeVar("Result")
# Is called like an `Engine`, with the texts and `n_best`, and returns one result for each text.
BatchFunction = Callable[[Sequence[str], int], list[Result]]

# For each queue, the smallest number of pieces that a request in it has.
QUEUES = (0, 64, 512, 4_096, 32_768)

_MAX_CHARACTERS_ON_EVENT_LOOP = 5_000  # More text would keep other requests waiting.
_TEXT_THREAD = ThreadPoolExecutor(1)


async def map_without_blocking(
    function: Callable[[str], Result], texts: Sequence[str]
) -> list[Result]:
    """Applies a function to each text, and returns the results in order.

    A large amount of text is processed in a thread, so that the event loop stays responsive.
    """
    characters = sum(len(text) + 1 for text in texts)  # Even an empty text costs a call.
    if characters <= _MAX_CHARACTERS_ON_EVENT_LOOP:
        return [function(text) for text in texts]
    return await asyncio.wrap_future(_TEXT_THREAD.submit(list, map(function, texts)))


@dataclasses.dataclass(eq=False)
class _Job:
    """The texts of one request, with the results that the model has produced for them so far."""

    engine: BatchFunction[Any]
    n_best: int
    texts: list[str]
    costs: list[int]  # How many ordinary sentences each text counts as.
    finished: asyncio.Future[list[Any]]
    results: list[Any] = dataclasses.field(default_factory=list)  # In the order of `texts`.


_Batch = dict[_Job, list[str]]  # The texts that each job contributes.


class Batcher:
    """Queues translation requests, and combines requests that are waiting into batches.

    Requests are sorted into several queues by their number of tokens, so that a small request does
    not wait behind a large one. The two limits below are counted in sentences, where a text counts
    as one sentence for every 50 tokens, rounded up.

    Args:
        batch_size: The number of sentences at which a batch is full.
        max_queue: The number of sentences that may wait in each queue.
        on_batch: Called with the number of texts in each batch, before the batch runs.
    """

    def __init__(
        self, batch_size: int, max_queue: int, on_batch: Callable[[int], None] = lambda _: None
    ) -> None:
        self._queues = [_Queue(batch_size, max_queue, on_batch) for _ in QUEUES]

    @property
    def load(self) -> int:
        """The total size of the requests that are not answered yet, counted in sentences."""
        return sum(queue.load for queue in self._queues)

    async def run(
        self, engine: BatchFunction[Result], tokenizer: Tokenizer, texts: list[str], n_best: int = 1
    ) -> list[Result]:
        """Queues one request's texts for an engine, and returns the engine's result for each text.

        If the call is cancelled, the texts that are still waiting are dropped.

        Raises:
            HTTPError: With status 429 if the queue is full, or 500 if the engine fails.
        """
        if not texts:
            return []
        lengths = await map_without_blocking(lambda text: len(tokenizer.encode(text)), texts)
        costs = [math.ceil(length / SENTENCE) for length in lengths]
        queue = self._queues[bisect.bisect(QUEUES, sum(lengths)) - 1]
        finished = asyncio.get_running_loop().create_future()
        return await queue.submit(_Job(engine, n_best, texts, costs, finished))


class _Queue:
    """A queue of requests of similar size, which runs one batch at a time.

    The model runs in the queue's thread. Everything else runs on the event loop, and needs no lock.
    """

    def __init__(self, batch_size: int, max_queue: int, on_batch: Callable[[int], None]) -> None:
        self._batch_size = batch_size
        self._max_queue = max_queue
        self._on_batch = on_batch
        self._jobs: dict[_Job, None] = {}  # A dict keeps the order, and lets any job leave early.
        self._worker: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1)
        self.load = 0  # The total cost of the requests that are not answered yet.

    async def submit(self, job: _Job) -> list[Any]:
        """Adds a request to the queue, and waits until all of its texts have a result."""
        cost = sum(job.costs)
        # An empty queue takes any request. Otherwise a very large one could never be served.
        if self.load and self.load + cost > self._max_queue:
            raise HTTPError(429, "The queue is full. Try again in a moment.")
        self._jobs[job] = None
        self.load += cost
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._run_until_empty())
        try:
            return await job.finished
        finally:
            self._jobs.pop(job, None)
            self.load -= cost

    async def _run_until_empty(self) -> None:
        while waiting := [job for job in self._jobs if not job.finished.done()]:
            batch = self._next_batch(waiting)
            await self._run_batch(batch)
            # These jobs move to the back, so that a long job takes turns with the others.
            for job in batch:
                if job in self._jobs:
                    self._jobs[job] = self._jobs.pop(job)

    def _next_batch(self, waiting: list[_Job]) -> _Batch:
        """Returns the next batch, filled by taking one text from each waiting request in turn.

        Taking turns keeps a large request from delaying a small one. A request can join the batch
        only if it wants the same engine and the same `n_best` as the first request in the queue.
        """
        first = waiting[0]
        rotation = collections.deque(
            job for job in waiting if job.engine == first.engine and job.n_best == first.n_best
        )
        batch: _Batch = {}
        room = self._batch_size
        while rotation and room > 0:
            job = rotation.popleft()
            taken = batch.setdefault(job, [])
            index = len(job.results) + len(taken)
            taken.append(job.texts[index])
            room -= job.costs[index]
            if index + 1 < len(job.texts):
                rotation.append(job)
        return batch

    async def _run_batch(self, batch: _Batch) -> None:
        """Runs the engine on a batch, and hands each request its share of the results."""
        first = next(iter(batch))
        texts = [text for job_texts in batch.values() for text in job_texts]
        self._on_batch(len(texts))
        try:
            results = await asyncio.wrap_future(
                self._thread.submit(first.engine, texts, first.n_best)
            )
        except Exception as error:
            if len(batch) > 1:
                # Each job runs again alone, so that only the one at fault fails.
                for job, job_texts in batch.items():
                    await self._run_batch({job: job_texts})
            elif not first.finished.done():
                if not isinstance(error, HTTPError):
                    log.exception("The model failed on a request.")
                    error = HTTPError(500, "The model failed on this request.")
                first.finished.set_exception(error)
            return
        for job, job_texts in batch.items():
            job.results += results[: len(job_texts)]
            results = results[len(job_texts) :]
            if len(job.results) == len(job.texts) and not job.finished.done():
                job.finished.set_result(job.results)
