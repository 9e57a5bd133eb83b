"""When training stops: at its last step, for want of a lower loss, by the clock, or on a signal."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tfm_paper.config.settings import TrainingConfig
from tfm_paper.training.callbacks import TrainerCallback
from tfm_paper.training.state import TrainerState

if TYPE_CHECKING:
    from tfm_paper.training.callbacks.validation import Pairs
    from tfm_paper.training.trainer import Trainer


def is_finished(state: TrainerState, config: TrainingConfig) -> bool:
    """Whether the steps or the patience have run out."""
    since_best = sum(step > (state.best_step or 0) for step in state.valid_losses)
    return 0 < config.train_steps <= state.step or 0 < config.patience <= since_best


class TimeLimit(TrainerCallback):
    """Counts down from `--max_minutes`, and learns how long the end of the run will take."""

    def __init__(self, minutes: float | None) -> None:
        self._budget = math.inf if minutes is None else 60 * minutes
        self._deadline = time.monotonic() + self._budget
        self._tracing_seconds = 0.0  # For the step. Tracing and saving the export take as long.
        self._seconds_a_call = self._scoring_seconds = self._tokens_to_score = 0.0
        self.seconds_an_update = self.validation_seconds = 0.0  # Each once it is known.
        self._validations_to_score = 0.0

    def expect_to_score(self, pairs: "Pairs", validation: "Pairs") -> None:
        """Says what the end of the run will translate, and what a validation does."""
        end, each = (sum(len(target.encode()) for _, target in own) for own in (pairs, validation))
        self._tokens_to_score, self._validations_to_score = end / 4, end / max(each, 1)

    def time_to_train(self) -> float:
        return self._time_before_export() - self._reserve()

    def must_stop_scoring(self) -> bool:
        return self._time_before_export() < 0

    def should_stop(self, trainer: "Trainer") -> bool:
        """One step is allowed in any case, so that repeating a command always gets on."""
        if not self._seconds_a_call or self.time_to_train() >= 0:
            return False
        return not self.lets_finish(trainer)

    def lets_finish(self, trainer: "Trainer") -> bool:
        """The last steps, where the rate is lowest, are worth half of a cautious reserve."""
        steps_left = (trainer.config.train_steps or math.inf) - trainer.state.step
        pace = self.seconds_an_update or self._seconds_a_call
        return steps_left * pace <= self.time_to_train() + self._reserve() / 2

    def on_train_begin(self, trainer: "Trainer") -> None:
        self._tracing_seconds = trainer.train_step.tracing_seconds

    def on_step_begin(self, trainer: "Trainer") -> None:
        self._before = time.monotonic(), trainer.state.step, trainer.state.target_tokens

    def on_step_end(self, trainer: "Trainer") -> None:
        (then, step, tokens), state = self._before, trainer.state
        seconds = time.monotonic() - then
        if self._seconds_a_call:  # The first call also compiles.
            self.seconds_an_update = seconds / (state.step - step)
        self._seconds_a_call = seconds
        # On a CPU, beam search takes about four times as long over a token as training does.
        estimate = 4 * self._tokens_to_score * seconds / (state.target_tokens - tokens)
        weight = 1 - 0.9 ** (state.step - step)  # By updates, so that it has settled by the plan.
        self._scoring_seconds += weight * (min(estimate, self._budget / 5) - self._scoring_seconds)

    def _reserve(self) -> float:
        """The seconds that are kept for scoring, and for what else comes before the export."""
        # An accelerator speeds up the updates far more than the search.
        searching = min(self.validation_seconds * self._validations_to_score, self._budget / 5)
        scoring = max(self._scoring_seconds, searching)
        return 2 * self._seconds_a_call + scoring + 2 * self._tracing_seconds

    def _time_before_export(self) -> float:
        return self._deadline - time.monotonic() - 3 * self._tracing_seconds - 5


class Interruption:
    """Holds Ctrl-C or SIGTERM back until the run is saved. A second Ctrl-C acts at once."""

    def __init__(self) -> None:
        self.signal: int | None = None

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield  # Only the main thread gets signals.
            return

        def note(number: int, _: object) -> None:
            if self.signal == number == signal.SIGINT:
                raise KeyboardInterrupt
            self.signal = number

        previous = {n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def act(self) -> None:
        """Ends the program as the signal would have. It may have come to another worker."""
        if self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        raise SystemExit(128 + signal.SIGTERM)
