"""Sets up a command's terminal output, to show this package's log and hide TensorFlow's."""

import contextlib
import io
import logging
import os
import sys
from collections.abc import Iterator

from tqdm import tqdm

from tfm_paper import log_filter


class _TqdmHandler(logging.Handler):
    """A logging handler that prints messages above the progress bar, without breaking the bar."""

    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.capitalize()}: " if record.levelno > logging.INFO else ""
        tqdm.write(label + self.format(record), file=sys.stderr)


@contextlib.contextmanager
def configure_output() -> Iterator[None]:
    """Sends the package's log to standard error, hides TensorFlow's, and writes output as UTF-8.

    Setting `TF_CPP_MIN_LOG_LEVEL` to 0 or 1 shows TensorFlow's log too.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    log = logging.getLogger("tfm_paper")
    log.handlers = [_TqdmHandler()]
    log.propagate = False
    log.setLevel(logging.INFO)
    if log_filter.is_disabled():
        yield
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.CRITICAL)
    # Python's output bypasses the filter's pipe, so that progress bars still detect a terminal.
    with (
        log_filter.hide_native_logs() as unfiltered,
        open(
            unfiltered,
            "w",
            buffering=1,
            encoding=sys.stderr.encoding,
            errors="backslashreplace",
            closefd=False,
        ) as stderr,
        contextlib.redirect_stderr(stderr),
    ):
        yield
