"""The terminal as users should see it: our messages, and none of TensorFlow's chatter."""

import contextlib
import io
import logging
import os
import sys
from collections.abc import Iterator

from tqdm import tqdm

from tfm_paper import log_filter


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.capitalize()}: " if record.levelno > logging.INFO else ""
        tqdm.write(label + self.format(record), file=sys.stderr)


@contextlib.contextmanager
def tidy_output() -> Iterator[None]:
    """Logs to standard error and writes UTF-8. Set TF_CPP_MIN_LOG_LEVEL to hear TensorFlow too."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    log = logging.getLogger("tfm_paper")
    log.handlers, log.propagate = [_AboveTheBar()], False
    log.setLevel(logging.INFO)
    if log_filter.is_wanted():
        yield
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.CRITICAL)
    with (
        log_filter.filtered() as real,  # Python bypasses it, and still sees a terminal.
        open(real, "w", 1, sys.stderr.encoding, "backslashreplace", closefd=False) as stderr,
        contextlib.redirect_stderr(stderr),
    ):
        yield
