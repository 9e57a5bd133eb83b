"""Delays Ctrl-C and SIGTERM during training, so that a checkpoint can be saved first."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class Interruption:
    """Notes a Ctrl-C or SIGTERM, for the trainer to act on later. A second Ctrl-C acts at once."""

    def __init__(self) -> None:
        self.signal: int | None = None

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        """Makes Ctrl-C and SIGTERM only set `self.signal`, until the `with` block ends.

        The program keeps running, so that it can save a checkpoint. A second Ctrl-C still raises
        `KeyboardInterrupt` at once.
        """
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

    def exit(self) -> None:
        """Raises `KeyboardInterrupt` if this process got Ctrl-C, and otherwise `SystemExit`.

        `SystemExit` has the exit status of SIGTERM. It is also raised if this process got no
        signal, and is stopping because another worker of its cluster did.
        """
        if self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        raise SystemExit(128 + signal.SIGTERM)
