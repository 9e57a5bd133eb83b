"""Estimates how long scoring and export will take, so that training can use the other minutes."""

import functools
import math
import time
from collections.abc import Callable

import numpy as np

from tfm_paper.config import Config
from tfm_paper.data.prepare import PreparedData
from tfm_paper.storage.arrays import Arrays
from tfm_paper.training.time_limit import Ending
from tfm_paper.training.validation import Pairs, ShouldStop, Validation

_BYTES_A_TOKEN = 4
_SEARCH_PER_TRAINING = 4  # On a CPU, beam search takes about this many times as long over a token.
# Most of an export's time goes to tracing and copying graphs, and so grows with the model's graph.
_EXPORT_PER_TRACED_STEP = 2.0
_EXPORT_SECONDS = 5.0  # With the start and the exit of the process, which the clock does not see.
_REHEARSAL_PER_TRACED_STEP = 5.0  # It traces three graphs, and runs each.
_LOSSES = 2  # On the validation set: of the last weights, and of the average of the checkpoints.
_BATCHES_FOR_ONE_REHEARSED = 10


class EndingEstimate:
    """Estimates the end of a run: first by a rule of thumb, and later by timing a part of it."""

    def __init__(
        self, config: Config, data: PreparedData, validation: Validation, tracing_seconds: float
    ) -> None:
        self._validation = validation
        self._beam_size = config.beam_size
        self._export_seconds = _EXPORT_SECONDS + _EXPORT_PER_TRACED_STEP * tracing_seconds
        self._rehearsal_seconds = _REHEARSAL_PER_TRACED_STEP * tracing_seconds
        self._scored = validation.pairs + data.test + data.parent_valid
        self._times_scored = 2 if config.init_from else 1  # A parent is scored too.
        scored_bytes = self._times_scored * _target_bytes(self._scored)
        self._tokens = (scored_bytes + _target_bytes(validation.sample)) / _BYTES_A_TOKEN

    def guess(self, seconds_a_token: float) -> Ending:
        """Returns an estimate from the pace of training, and the time that tracing took."""
        scoring = _SEARCH_PER_TRAINING * self._tokens * seconds_a_token
        return Ending(scoring, self._rehearsal_seconds + self._export_seconds)

    def rehearse(self, weights: Arrays, should_stop: ShouldStop) -> Ending:
        """Returns an estimate from a sample of the searches. The graphs that it traces are kept."""
        validation = self._validation
        losses = _LOSSES * _seconds(lambda: validation.loss_of(weights))
        validation.translate(validation.pairs[:1], 1, should_stop)
        validation.translate(validation.pairs[:1], self._beam_size, should_stop)
        greedy = self._search_seconds(validation.sample, 1, should_stop)
        beam = self._search_seconds(self._scored, self._beam_size, should_stop)
        return Ending(losses + greedy + self._times_scored * beam, self._export_seconds)

    def _search_seconds(self, pairs: Pairs, beam_size: int, should_stop: ShouldStop) -> float:
        """Estimates how long `pairs` take to translate, by timing one batch in every ten."""
        validation = self._validation
        batches = validation.search_batches(pairs)
        groups = math.ceil(len(batches) / _BATCHES_FOR_ONE_REHEARSED)
        seconds = 0.0
        for group in np.array_split(np.arange(len(batches)), groups):
            middle = batches[group[(len(group) - 1) // 2]]
            sample = validation.truncated([pairs[row] for row in middle])
            search = functools.partial(validation.translate, sample, beam_size, should_stop)
            seconds += len(group) * _seconds(search)
        return seconds


def _target_bytes(pairs: Pairs) -> int:
    return sum(len(target.encode()) for _, target in pairs)


def _seconds(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started
