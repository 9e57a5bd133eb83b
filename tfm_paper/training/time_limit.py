"""Stops training early enough that scoring and export also finish within `--max_minutes`."""

import math
import time
from collections.abc import Sequence

from tfm_paper.runs.trainer_state import TrainerState

Pairs = Sequence[tuple[str, str]]

_BYTES_A_TOKEN = 4


class TimeLimit:
    """Counts down from `--max_minutes`, and estimates how long the end of the run will take."""

    def __init__(self, minutes: float | None) -> None:
        self._budget = math.inf if minutes is None else 60 * minutes
        self._deadline = time.monotonic() + self._budget
        # Each of these is 0 until it has been measured.
        self.tracing_seconds = 0.0  # For the training step. The export takes about as long.
        self.seconds_an_update = 0.0
        self.validation_seconds = 0.0
        self._seconds_a_call = 0.0  # A call of the training step may make several updates.
        self._scoring_seconds = 0.0
        self._tokens_to_score = 0.0
        self._validations_to_score = 0.0

    def expect_to_score(self, pairs: Pairs, validation: Pairs) -> None:
        """Records how much text the final model will be scored on, to reserve time for that.

        Args:
            pairs: All the sentence pairs that are translated at the end of the run.
            validation: The sentence pairs of the validation set. The time for `pairs` is estimated
                from the measured time of a validation, in proportion to the amount of text.
        """
        final_bytes = sum(len(target.encode()) for _, target in pairs)
        validation_bytes = sum(len(target.encode()) for _, target in validation)
        self._tokens_to_score = final_bytes / _BYTES_A_TOKEN
        self._validations_to_score = final_bytes / max(validation_bytes, 1)

    def begin_steps(self, state: TrainerState) -> None:
        self._started = time.monotonic()
        self._step_before = state.step
        self._tokens_before = state.target_tokens

    def end_steps(self, state: TrainerState) -> None:
        """Notes how long the latest training steps took.

        From that pace it also estimates how long scoring the model will take at the end of the run.
        """
        seconds = time.monotonic() - self._started
        updates = state.step - self._step_before
        if self._seconds_a_call:  # The first call does not count, since it also compiles.
            self.seconds_an_update = seconds / updates
        self._seconds_a_call = seconds
        # On a CPU, beam search takes about four times as long over a token as training does.
        seconds_a_token = seconds / (state.target_tokens - self._tokens_before)
        estimate = min(4 * self._tokens_to_score * seconds_a_token, self._budget / 5)
        weight = 1 - 0.9**updates  # A moving average over updates, however many a call makes.
        self._scoring_seconds += weight * (estimate - self._scoring_seconds)

    def time_to_train(self) -> float:
        """Returns the seconds that are left for training, once scoring and export are set aside."""
        return self._time_before_export() - self._reserve()

    def must_stop_scoring(self) -> bool:
        return self._time_before_export() < 0

    def must_stop_training(self, steps_left: float) -> bool:
        """Whether training must stop now, to leave time for scoring and export in `--max_minutes`.

        It is never true before this process has taken a step, so that repeating a command with a
        very short limit still makes progress. Nor is it true if the last `steps_left` steps would
        overrun only a little.
        """
        if not self._seconds_a_call or self.time_to_train() >= 0:
            return False
        return not self.lets_finish(steps_left)

    def lets_finish(self, steps_left: float) -> bool:
        """Whether there is time to take the remaining training steps.

        They may use up to half of the time that is set aside for the final scoring. That estimate
        is generous, and the last steps, at the lowest learning rate, are valuable.
        """
        pace = self.seconds_an_update or self._seconds_a_call
        return steps_left * pace <= self.time_to_train() + self._reserve() / 2

    def _reserve(self) -> float:
        """Returns the seconds that are kept for the last checkpoint and the final scores."""
        # An accelerator speeds up the updates far more than the search.
        searching = min(self.validation_seconds * self._validations_to_score, self._budget / 5)
        scoring = max(self._scoring_seconds, searching)
        return 2 * self._seconds_a_call + scoring + 2 * self.tracing_seconds

    def _time_before_export(self) -> float:
        return self._deadline - time.monotonic() - 3 * self.tracing_seconds - 5
