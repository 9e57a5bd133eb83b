"""The training loop. It makes the updates and owns the state; callbacks do all the rest.

Rates, batches, dropout, logging and validation all depend on the step alone. A run that is stopped
and resumed therefore makes the same updates, and logs the same metrics, as one that is not.
"""

import contextlib
import itertools
import logging
import time
from collections.abc import Iterator, Sequence

import tensorflow as tf

from tfm_paper.config import Config
from tfm_paper.data import packing, pipeline
from tfm_paper.data.prepare import PreparedData
from tfm_paper.data.shards import read_shard
from tfm_paper.data.variation import Variation
from tfm_paper.errors import CorruptFileError, UserError
from tfm_paper.runs import provenance
from tfm_paper.storage import checkpoints, files
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.training.callbacks import TrainerCallback
from tfm_paper.training.callbacks.stopping import Interruption, is_finished
from tfm_paper.training.devices import Workers
from tfm_paper.training.loss import Loss
from tfm_paper.training.schedule import learning_rate
from tfm_paper.training.state import Metrics, TrainerState
from tfm_paper.training.step import FixedShapeTrainStep, TrainStep

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_UPLOADS = 120  # On a bucket, each flush uploads the whole of a log again.


class Trainer:
    def __init__(
        self, config: Config, data: PreparedData, workers: Workers, loss: Loss | None = None
    ) -> None:
        self.config, self.workers, self._data = config, workers, data
        self._tokenizer, self._interruption = data.tokenizer, Interruption()
        saved = checkpoints.newest_first(RunDir(config.model_dir))
        earlier = checkpoints.first_state(saved, TrainerState.from_state)
        packs = earlier.packs if earlier else True
        self.state = TrainerState(data.report.description, data.fingerprint, 0, [0, 0], packs=packs)
        self.train_step = step = _new_step(config, data, workers, packs, loss)
        self._loss = provenance.name_of(loss)
        log.info("Model: %s parameters.", f"{step.model.count_params():,}")
        log.info(
            "Devices: %s, in %s. An update takes up to %s tokens%s, %s on each device.",
            *(workers, config.precision, f"{config.batch_tokens:,}"),
            f" packed in rows of {step.lengths[0]}" if step.packed else "",
            f"in {step.micro_batches} micro-batch{'es' * (step.micro_batches > 1)}",
        )

    def fit(self, callbacks: Sequence[TrainerCallback]) -> None:
        """Trains until the steps or the patience run out, or a callback or a signal stops it."""
        self._callbacks, config, state = callbacks, self.config, self.state
        basis = provenance.basis_of(RunDir(config.model_dir), config)
        state.go_on_with(config, basis | {"vocabulary": self._tokenizer.digest}, self._loss)
        dataset = pipeline.training_batches(
            self._data.mixture or self._data.shards,
            config.batch_tokens,
            config.seed,
            state.position,
            lengths=self.train_step.lengths,
            vary=Variation(self._tokenizer, config.recase) if config.vary_pairs else None,
            packed=self.train_step.packed,
        )
        batches = iter(dataset)
        self._flushed = time.monotonic()
        self._restart_stopwatch()
        with self._interruption.deferred(), contextlib.ExitStack() as self.exits:
            for callback in callbacks:
                callback.on_train_begin(self)
            while not (is_finished(state, self.config) or self.workers.any(self.must_stop())):
                for callback in callbacks:
                    callback.on_step_begin(self)
                self._take_steps(batches)
                if state.step % config.log_every == 0:
                    self.report_metrics()
                for callback in callbacks:
                    callback.on_step_end(self)
            for callback in callbacks:
                callback.on_train_end(self)
        if self.workers.any(bool(self._interruption.signal)):
            log.info("Stopped and saved at step %d. Repeat the command to continue.", state.step)
            self._interruption.act()

    def weights(self) -> checkpoints.Arrays:
        return checkpoints.values(self.train_step.weights)

    def must_stop(self) -> bool:
        return bool(self._interruption.signal) or any(c.should_stop(self) for c in self._callbacks)

    def report_metrics(self) -> None:
        """Tells the callbacks of the updates since the last time."""
        speed = (self.state.target_tokens - self._tokens_then) / (time.perf_counter() - self._since)
        metrics = self.state.take_metrics() | {"target_tokens_per_second": speed}
        for callback in self._callbacks:
            callback.on_log(self, metrics)
        self._flush_if_due()
        self._restart_stopwatch()

    def report_validation(self, metrics: Metrics) -> None:
        for callback in self._callbacks:
            callback.on_validation(self, metrics)
        self._flush_if_due()
        self._restart_stopwatch()

    def flush_logs(self) -> None:
        for callback in self._callbacks:
            callback.on_flush(self)
        self._flushed = time.monotonic()

    def _flush_if_due(self) -> None:
        pause = _SECONDS_BETWEEN_UPLOADS if files.is_remote(self.config.model_dir) else 0
        if time.monotonic() - self._flushed >= pause:
            self.flush_logs()

    def _take_steps(self, dataset: Iterator[pipeline.Batch]) -> None:
        """Calls the step once, for as many updates as it takes before anything else is due."""
        config, state, first = self.config, self.state, self.state.step + 1
        count = min(
            self.train_step.steps_a_call,
            max((config.train_steps or config.warmup_steps) - state.step, 1),
            *(n - state.step % n for n in (config.log_every, config.checkpoint_every)),
        )
        batches = self._next_batches(dataset, count)
        rates = [learning_rate(step, config) for step in range(first, first + count)]
        with tf.profiler.experimental.Trace("train", step_num=first, _r=1):
            updates = self.train_step(batches, first, rates)
        for update in updates:
            state.add(update)
        state.position = batches[-1].position.numpy().tolist()

    def _next_batches(self, dataset: Iterator[pipeline.Batch], count: int) -> list[pipeline.Batch]:
        try:
            return list(itertools.islice(dataset, count))
        except tf.errors.OpError:  # All that `tf.data` leaves of an error is its traceback's text.
            try:
                for path in self._data.shards:
                    read_shard(path)
            except CorruptFileError as fault:
                raise UserError(f"{fault} Repeat the command to prepare it again.") from fault
            raise

    def _restart_stopwatch(self) -> None:
        self._since, self._tokens_then = time.perf_counter(), self.state.target_tokens


def _new_step(
    config: Config, data: PreparedData, workers: Workers, packs: bool, loss: Loss | None
) -> TrainStep:
    parts, longest = (config, data.tokenizer, workers.strategy), data.report.longest
    if not config.fixed_shapes:
        return TrainStep(*parts, workers.gpu_memory, loss)
    # A user's layer may read positions off its shapes, which packing would make wrong.
    if packed := packs and not config.has_custom_layers:
        lengths = [packing.row_length(longest, config.batch_tokens)]
    else:
        lengths = pipeline.fixed_lengths(longest, config.batch_tokens)
    return FixedShapeTrainStep(*parts, lengths, packed, workers.gpu_memory, loss)
