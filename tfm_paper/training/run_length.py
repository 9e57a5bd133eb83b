"""With `--train_steps=0`, converts `--max_minutes` to a number of steps, as the pace allows.

The first plan is made when the warm-up ends, or earlier if half of the time is gone by then. No
learning rate depends on the run's length before that point. The plan is revised whenever it would
miss the end of the minutes. The rate then goes on from where it is, in a line to the new last step.
"""

import dataclasses
import logging
import math

from tfm_paper.config import Config
from tfm_paper.config.precedence import is_from_preset
from tfm_paper.data.prepare import PreparedData
from tfm_paper.runs.trainer_state import TrainerState
from tfm_paper.training.schedule import TransformerSchedule
from tfm_paper.training.time_limit import TimeLimit

log = logging.getLogger(__name__)

_TOLERANCE = 0.005  # Of the minutes. A plan that would miss their end by less stays as it is.
_STEEPEST_FALL = 2  # The rate may fall this many times as fast as it rose.
_SHARE_FOR_VALIDATION = 0.05  # Beyond this, the preset's checkpoints are spread out.


class RunLength:
    """Plans how many training steps fit in `--max_minutes`, from the pace of the latest ones."""

    def __init__(
        self, config: Config, state: TrainerState, time_limit: TimeLimit, data: PreparedData
    ) -> None:
        self._state = state
        self._time_limit = time_limit
        self._data = data
        self._may_spread_checkpoints = is_from_preset(config, "checkpoint_every")
        self._most_steps = 0

    def plan(self, config: Config) -> tuple[int, int]:
        """Returns the `train_steps` and `checkpoint_every` to go on with.

        They are those of `config` if these still suit, or if it is too early for a first plan.
        """
        if not self._time_limit.seconds_an_update:
            return config.train_steps, config.checkpoint_every
        every = self._checkpoint_every(config)
        if config.train_steps:
            return self._revised_steps(config, self._last_step_in_time(every)), every
        return self._first_steps(config, self._last_step_in_time(every)), every

    def _first_steps(self, config: Config, last_in_time: int) -> int:
        step = self._state.step
        self._most_steps = self._steps_before_overfitting(config)
        if step < min(config.warmup_steps, last_in_time - step):
            return 0
        train_steps = max(min(last_in_time, self._most_steps), 2 * step)
        if train_steps >= self._most_steps:
            log.info(
                "Going on with --train_steps=%d, since more might overfit the corpus "
                "(--max_epochs=%d).",
                train_steps,
                config.max_epochs,
            )
        else:
            log.info("At this pace, %g minutes allow %d steps.", config.max_minutes, train_steps)
        return train_steps

    def _revised_steps(self, config: Config, last_in_time: int) -> int:
        state, planned = self._state, config.train_steps
        steps = min(last_in_time, self._most_steps)
        steps_off = abs(steps - planned) - 1  # One step may be no more than rounding.
        seconds_off = steps_off * self._time_limit.seconds_an_update
        if state.step >= planned or seconds_off <= _TOLERANCE * self._time_limit.budget:
            return planned
        # The rate needs some steps to fall. If even those do not fit, time is up.
        steps_to_fall = 1
        if config.schedule == "linear" and state.learning_rate:
            share_of_peak = state.learning_rate / TransformerSchedule.of(config).peak
            steps_to_fall = math.ceil(share_of_peak * config.warmup_steps / _STEEPEST_FALL)
        return max(steps, min(state.step + steps_to_fall, planned))

    def _checkpoint_every(self, config: Config) -> int:
        """Returns a multiple of `checkpoint_every` at which validation takes little of the time."""
        every, time_limit = config.checkpoint_every, self._time_limit
        if not self._may_spread_checkpoints or self._state.step % every:
            return every
        seconds_allowed = _SHARE_FOR_VALIDATION * every * time_limit.seconds_an_update
        return every * max(round(time_limit.validation_seconds / seconds_allowed), 1)

    def _last_step_in_time(self, every: int) -> int:
        """Returns the last step that the time allows, with a validation after every `every`."""
        step, time_limit = self._state.step, self._time_limit
        pace = time_limit.seconds_an_update
        seconds = max(time_limit.time_to_train(), 0) + step % every * pace  # Since a validation.
        rounds, rest = divmod(seconds, every * pace + time_limit.validation_seconds)
        return (step // every + int(rounds)) * every + min(round(rest / pace), every)

    def _steps_before_overfitting(self, config: Config) -> int:
        """Returns the steps in `max_epochs` passes over the corpus, or at least two warm-ups."""
        tokens = int(config.max_epochs * self._data.target_tokens / (1 - config.replay))
        return max(tokens * self._state.step // self._state.target_tokens, 2 * config.warmup_steps)


def change_length(config: Config, state: TrainerState, steps: int, every: int) -> Config:
    """Returns `config` with a new plan, and bends the schedule so that the rate does not jump."""
    new_config = dataclasses.replace(config, train_steps=steps, checkpoint_every=every)
    before, after = (float(TransformerSchedule.of(c)(state.step - 1)) for c in (config, new_config))
    if config.train_steps and after:
        state.rate_factor *= before / after
    return new_config
