"""Filters the start-up messages of TensorFlow's C++ code out of standard error."""

import contextlib
import os
import re
import sys
import threading
import warnings
from collections.abc import Iterator

# Matches glog's lines below the level "fatal", their continuation lines, and SentencePiece's log.
_NATIVE_LOG_LINE = re.compile(
    rb"[IWE]\d{4} |[\d-]{10} [\d:.]+: [IWE] \S+:\d+\]"
    rb"|WARNING: All log messages before|To enable the following instructions"
    rb"|=== Source Location Trace|external/\S+:\d+$|\S+ LOG\(INFO\)|\s*$"
)
_REDIRECT_LOCK = threading.RLock()  # All threads share file descriptor 2.


@contextlib.contextmanager
def hide_native_logs() -> Iterator[int]:
    """Hides TensorFlow's C++ log lines from standard error, until the `with` block ends.

    All other output passes through. Setting `TF_CPP_MIN_LOG_LEVEL` to 0 or 1 turns the filter off.

    Yields:
        A file descriptor that writes to the real standard error, and bypasses the filter.
    """
    if is_disabled() or sys.__stderr__ is None:  # A daemon may have no standard error at all.
        yield 2
        return
    # Keras 3.13 triggers this NumPy warning.
    warnings.filterwarnings("ignore", "In the future `np.object`", module="keras")
    with _REDIRECT_LOCK:
        real_stderr = os.dup(2)
        reader, writer = os.pipe()

        def forward() -> None:
            with open(reader, "rb") as lines, open(real_stderr, "wb", buffering=0) as stderr:
                for line in lines:
                    if not _NATIVE_LOG_LINE.match(line):
                        stderr.write(line)

        forwarder = threading.Thread(target=forward, daemon=True)
        forwarder.start()
        os.dup2(writer, 2)
        os.close(writer)
        try:
            yield real_stderr
        finally:
            os.dup2(real_stderr, 2)
            forwarder.join(timeout=1)


def is_disabled() -> bool:
    """Returns whether the user asked to see TensorFlow's log, through `TF_CPP_MIN_LOG_LEVEL`."""
    return os.environ.get("TF_CPP_MIN_LOG_LEVEL") in ("0", "1")
