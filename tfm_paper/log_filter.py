"""Keeps what TensorFlow's native code says at its start off standard error."""

import contextlib
import os
import re
import sys
import threading
import warnings
from collections.abc import Iterator

# glog's lines below "fatal", the lines that continue them, and SentencePiece's.
_CHATTER = re.compile(
    rb"[IWE]\d{4} |[\d-]{10} [\d:.]+: [IWE] \S+:\d+\]"
    rb"|WARNING: All log messages before|To enable the following instructions"
    rb"|=== Source Location Trace|external/\S+:\d+$|\S+ LOG\(INFO\)|\s*$"
)
_ONE_AT_A_TIME = threading.RLock()


@contextlib.contextmanager
def filtered() -> Iterator[int]:
    """Filters file descriptor 2 for a while, and yields a descriptor that is not filtered.

    All else that is written meanwhile passes. `TF_CPP_MIN_LOG_LEVEL=0` or 1 lets everything pass.
    """
    if is_wanted() or sys.__stderr__ is None:  # A daemon may have no standard error at all.
        yield 2
        return
    warnings.filterwarnings("ignore", "In the future `np.object`", module="keras")  # Version 3.13.
    with _ONE_AT_A_TIME:
        real, (reader, writer) = os.dup(2), os.pipe()

        def forward() -> None:
            with open(reader, "rb") as lines, open(real, "wb", buffering=0) as stderr:
                for line in lines:
                    if not _CHATTER.match(line):
                        stderr.write(line)

        forwarder = threading.Thread(target=forward, daemon=True)
        forwarder.start()
        os.dup2(writer, 2)
        os.close(writer)
        try:
            yield real
        finally:
            os.dup2(real, 2)
            forwarder.join(timeout=1)


def is_wanted() -> bool:
    return os.environ.get("TF_CPP_MIN_LOG_LEVEL") in ("0", "1")
