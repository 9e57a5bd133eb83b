"""A contender as a process that runs only when it is its turn."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from benchmarks.peers.environments import Environment

_PROJECT = Path(__file__).parents[2]


class Process:
    """Runs `python -m COMMAND`, frozen outside `turn`.

    TensorFlow can take longer to start than the work takes, so each contender starts only once.
    Frozen, it neither works ahead nor takes a core from the contender whose turn it is.
    """

    def __init__(
        self,
        environment: Environment,
        command: Sequence[str],
        stdout: IO[bytes] | int = subprocess.PIPE,
    ) -> None:
        self._command = " ".join(command)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
        self._popen = subprocess.Popen(
            [environment.python, "-m", *command],
            cwd=_PROJECT,
            env=environment.variables,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=self._log,
        )
        self._popen.send_signal(signal.SIGSTOP)

    def turn(self, work: Callable[[], object]) -> float:
        """Lets the process run until `work` returns, and returns the seconds that this took."""
        start = time.perf_counter()
        self._popen.send_signal(signal.SIGCONT)
        work()
        self._popen.send_signal(signal.SIGSTOP)
        return time.perf_counter() - start

    def ask(self, lines: Sequence[str]) -> list[str]:
        """Sends `lines` at once, and waits for as many in return."""
        assert self._popen.stdin and self._popen.stdout
        with contextlib.suppress(BrokenPipeError):  # The missing answer says more.
            os.write(self._popen.stdin.fileno(), "".join(f"{line}\n" for line in lines).encode())
        answers = [self._popen.stdout.readline().decode() for _ in lines]
        if not all(answers):
            self._popen.wait()
            self.check_alive()
        return answers

    def check_alive(self) -> None:
        if (status := self._popen.poll()) is not None:
            self._log.seek(0)
            log = self._log.read().decode(errors="replace")
            raise RuntimeError(f"{self._command} ended early, with status {status}:\n{log}")

    def finish(self) -> int:
        """Ends the process, and returns the most bytes of main memory that it has held."""
        self.check_alive()
        # Not `getrusage`, by which a child starts with its parent's peak.
        status = Path(f"/proc/{self._popen.pid}/status").read_text()
        self._popen.kill()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    def close(self) -> None:
        with self._popen, self._log:
            self._popen.kill()
