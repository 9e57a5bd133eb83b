"""With `--train_steps=0`, turns the minutes into steps."""

import dataclasses
import functools
import logging
import math
import statistics
import time

from tfm_paper.config import is_from_preset
from tfm_paper.config.presets import MOST_EPOCHS
from tfm_paper.data.prepare import PreparedData
from tfm_paper.data.shards import read_shard
from tfm_paper.runs.provenance import Stage
from tfm_paper.training.callbacks import TrainerCallback
from tfm_paper.training.callbacks.stopping import TimeLimit
from tfm_paper.training.callbacks.validation import Validation
from tfm_paper.training.trainer import Trainer

log = logging.getLogger(__name__)

_SHARE_PLANNED = 0.97  # Of the time. The rest is for saving, and for a pace that varies.
_SHARE_FOR_VALIDATION = 0.1  # Beyond this, the preset's checkpoints are spread out.


class Planner(TrainerCallback):
    """Sets the end once: when the warm-up is over, or half the run would be.

    Until then no rate depends on the end. So the run is the very one that its flags would have
    given, had they been known.
    """

    def __init__(self, time_limit: TimeLimit, validation: Validation, data: PreparedData) -> None:
        self._time_limit, self._validation, self._data = time_limit, validation, data

    def on_step_end(self, trainer: Trainer) -> None:
        config, state, workers = trainer.config, trainer.state, trainer.workers
        if config.train_steps or not (pace := self._time_limit.seconds_an_update):
            return
        state.timings.append(pace)
        due = workers.is_chief and state.step >= min(config.warmup_steps, self._updates(trainer))
        end, every = map(int, workers.total(*(self._plan(trainer) if due else (0, 0))))
        if not end:
            return
        trainer.config = dataclasses.replace(config, train_steps=end, checkpoint_every=every)
        state.timings = []
        stage = state.history[-1]
        state.history[-1] = Stage.of(trainer.config, state.data, stage.updates, stage.loss)
        if workers.is_chief:
            trainer.config.save()

    def _plan(self, trainer: Trainer) -> tuple[int, int]:
        """Returns `train_steps` and `checkpoint_every`."""
        config, step, every = trainer.config, trainer.state.step, trainer.config.checkpoint_every
        self._time_limit.validation_seconds = seconds = self._time_a_validation(trainer)
        if is_from_preset(config, "checkpoint_every"):
            allowed = _SHARE_FOR_VALIDATION * max(self._time_limit.time_to_train(), 1)
            every *= max(math.ceil(self._updates(trainer) / every * seconds / allowed), 1)
        end = step + max(self._updates(trainer, seconds / every), step)
        flags = f"--train_steps={end}"
        flags += f" --checkpoint_every={every}" if every != config.checkpoint_every else ""
        if end >= self._ceiling(trainer):
            log.info("Going on with %s, since more might overfit so small a corpus.", flags)
        else:
            log.info("%g minutes allow %s.", config.max_minutes, flags)
        return end, every

    def _updates(self, trainer: Trainer, overhead: float = 0.0) -> int:
        """Returns how many more there should be, if each costs `overhead` seconds beside itself."""
        seconds = statistics.mean(trainer.state.timings) + overhead
        in_time = int(self._time_limit.time_to_train() * _SHARE_PLANNED / seconds)
        return min(in_time, self._ceiling(trainer) - trainer.state.step)

    def _ceiling(self, trainer: Trainer) -> int:
        """The step after `MOST_EPOCHS`, unless the rate would not have risen and fallen by then."""
        steps = MOST_EPOCHS * self._epoch_tokens * trainer.state.step // trainer.state.target_tokens
        return max(steps, 2 * trainer.config.warmup_steps)

    @functools.cached_property
    def _epoch_tokens(self) -> int:
        """For one corpus, from one shard, since each is a fair sample."""
        if mixture := self._data.mixture:
            return mixture.tokens
        return len(read_shard(self._data.shards[0]).target_ids) * len(self._data.shards)

    def _time_a_validation(self, trainer: Trainer) -> float:
        """It errs on the safe side, since a young model rambles."""
        validation = self._validation
        validation.loss_of(trainer.weights())  # These two trace, as only the first validation does.
        validation.translate(validation.pairs[:1], 1, trainer.must_stop)
        started = time.monotonic()
        validation.loss_of(trainer.weights())
        validation.translate(validation.pairs, 1, trainer.must_stop)
        return time.monotonic() - started
