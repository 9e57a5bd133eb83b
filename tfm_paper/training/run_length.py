"""With `--train_steps=0`, converts `--max_minutes` to a number of steps.

The choice is made once: when the warm-up ends, or earlier if half of the time is gone by then. No
learning rate depends on the run's length before that point, so the run is exactly the one that the
chosen `--train_steps` would have given from the start.
"""

import functools
import logging
import math
import statistics

from tfm_paper.config import Config
from tfm_paper.config.precedence import is_from_preset
from tfm_paper.data.prepare import PreparedData
from tfm_paper.data.shards import read_shard
from tfm_paper.runs.trainer_state import TrainerState
from tfm_paper.training.time_limit import TimeLimit

log = logging.getLogger(__name__)

_SHARE_PLANNED = 0.97  # Of the time. The rest is for saving, and for a pace that varies.
_SHARE_FOR_VALIDATION = 0.1  # Beyond this, the preset's checkpoints are spread out.


class RunLength:
    """Chooses how many training steps fit in `--max_minutes`, by timing the run's first steps."""

    def __init__(
        self, config: Config, state: TrainerState, time_limit: TimeLimit, data: PreparedData
    ) -> None:
        self._config = config
        self._state = state
        self._time_limit = time_limit
        self._data = data

    def is_due(self) -> bool:
        """Whether it is time to convert `--max_minutes` to the run's total number of steps.

        It is when the warm-up ends, since the learning rate depends on that total from then on. It
        is earlier if the steps that still fit are no more than those already taken.
        """
        return self._state.step >= min(self._config.warmup_steps, self._steps_left())

    def choose(self) -> tuple[int, int]:
        """Returns the `train_steps` and `checkpoint_every` that will fill the remaining time.

        Call it only after a training step and a validation have both been timed.
        """
        config, step = self._config, self._state.step
        validation_seconds = self._time_limit.validation_seconds
        every = config.checkpoint_every
        if is_from_preset(config, "checkpoint_every"):
            seconds_allowed = _SHARE_FOR_VALIDATION * max(self._time_limit.time_to_train(), 1)
            seconds_needed = self._steps_left() / every * validation_seconds
            every *= max(math.ceil(seconds_needed / seconds_allowed), 1)
        train_steps = step + max(self._steps_left(overhead=validation_seconds / every), step)

        flags = f"--train_steps={train_steps}"
        if every != config.checkpoint_every:
            flags += f" --checkpoint_every={every}"
        if train_steps >= self._most_steps():
            log.info(
                "Going on with %s, since more might overfit the corpus (--max_epochs=%d).",
                flags,
                config.max_epochs,
            )
        else:
            log.info("%g minutes allow %s.", config.max_minutes, flags)
        return train_steps, every

    def _steps_left(self, overhead: float = 0.0) -> int:
        """Returns how many more training steps fit in the time limit and the limit on epochs.

        Args:
            overhead: The seconds of validation to add to each step's measured time.
        """
        seconds_a_step = statistics.mean(self._state.timings) + overhead
        in_time = int(self._time_limit.time_to_train() * _SHARE_PLANNED / seconds_a_step)
        return min(in_time, self._most_steps() - self._state.step)

    def _most_steps(self) -> int:
        """Returns the upper limit on `train_steps`, which guards against overfitting.

        That is the number of steps in `max_epochs` passes over the corpus, or twice `warmup_steps`
        if that is more.
        """
        state = self._state
        steps = self._config.max_epochs * self._epoch_tokens * state.step // state.target_tokens
        return max(steps, 2 * self._config.warmup_steps)

    @functools.cached_property
    def _epoch_tokens(self) -> int:
        """About how many target tokens are trained on in one pass over the run's own pairs."""
        mixture, replay = self._data.mixture, self._config.replay
        if not mixture:
            return len(read_shard(self._data.shards[0]).target_ids) * len(self._data.shards)
        if not replay:
            return mixture.tokens
        replayed = sum(mixture.corpora[-1].values())
        return int((mixture.tokens - replayed) / (1 - replay))
