"""The terminal as users should see it: our messages, and none of TensorFlow's chatter."""

import contextlib
import io
import logging
import os
import re
import sys
import threading
from collections.abc import Iterator

from tqdm import tqdm

# What native code prints whatever its log level: glog's lines below "fatal", and SentencePiece's.
_CHATTER = re.compile(rb"[IWE]\d{4} |WARNING: All log messages before|\S+ LOG\(INFO\)|\s*$")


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
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "3") in ("0", "1"):
        yield
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.CRITICAL)
    with _without_native_chatter():
        yield


@contextlib.contextmanager
def _without_native_chatter() -> Iterator[None]:
    """Filters file descriptor 2. Python writes past the filter, and so still sees a terminal."""
    original, real = sys.stderr, os.dup(2)
    reader, writer = os.pipe()

    def forward() -> None:
        with open(reader, "rb") as lines:
            for line in lines:
                if not _CHATTER.match(line):
                    os.write(real, line)

    forwarder = threading.Thread(target=forward, daemon=True)
    forwarder.start()
    os.dup2(writer, 2)
    os.close(writer)
    try:
        with (
            open(real, "w", 1, original.encoding, "backslashreplace", closefd=False) as stderr,
            contextlib.redirect_stderr(stderr),
        ):
            yield
    finally:
        os.dup2(real, 2)
        forwarder.join(timeout=1)
