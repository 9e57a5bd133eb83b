"""Why a run may have to stop before its last step: a signal, or the clock."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator


class Clock:
    """Counts down from `--max_minutes`, and learns how much of it the end of a run will need."""

    def __init__(self, minutes: float | None) -> None:
        self._budget = math.inf if minutes is None else 60 * minutes
        self._deadline = time.monotonic() + self._budget
        self.tracing_seconds = 0.0  # For the step. Tracing and saving the export take as long.
        self._seconds_a_call = 0.0
        self._scoring_seconds = 0.0

    def note_call(self, seconds: float, tokens: float, tokens_to_score: float) -> None:
        """Takes the pace from a call of the step, in which `tokens` were trained on."""
        self._seconds_a_call = seconds
        # Beam search takes about four times as long over a token as training does.
        estimate = min(4 * tokens_to_score * seconds / tokens, self._budget / 5)
        self._scoring_seconds += (estimate - self._scoring_seconds) / 10

    def time_to_train(self) -> float:
        needed = 2 * self._seconds_a_call + self._scoring_seconds + 2 * self.tracing_seconds
        return self._time_before_export() - needed

    def must_stop_scoring(self) -> bool:
        return self._time_before_export() < 0

    def _time_before_export(self) -> float:
        return self._deadline - time.monotonic() - 3 * self.tracing_seconds - 5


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
