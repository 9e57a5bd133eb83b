"""Keeps translated files in memory for a while, under names that nobody can guess."""

import re
import secrets
import time
from typing import NamedTuple

from tfm_paper.serving.protocol import HTTPError

KEPT_MINUTES = 10
MAX_BYTES = 256 << 20  # Of all the files together.
_LEAST_BYTES = 4 << 10  # What a file counts for at least, so that their number is limited too.


class _File(NamedTuple):
    content: bytes
    expires: float


class Downloads:
    """The files that `/translate_file` has made, and that `/download_file` may still give out."""

    def __init__(self) -> None:
        self._files: dict[str, _File] = {}  # The oldest is first.
        self._bytes = 0

    def check_room(self) -> None:
        """Raises HTTP 429 if there is no room for another file. None is dropped before its time."""
        self._drop_expired()
        if self._bytes >= MAX_BYTES:
            raise HTTPError(429, "Too many translated files are being kept. Try again later.")

    def add(self, upload_name: str, content: bytes) -> str:
        """Keeps a file, and returns the name under which to ask for it."""
        harmless = re.sub(r"[^A-Za-z0-9_.-]", "_", upload_name[-100:])
        name = f"{secrets.token_hex(16)}.{harmless}"
        self._files[name] = _File(content, time.monotonic() + 60 * KEPT_MINUTES)
        self._bytes += max(len(content), _LEAST_BYTES)
        return name

    def get(self, name: str) -> bytes:
        """Returns a file's content, or raises HTTP 404."""
        self._drop_expired()
        if name not in self._files:
            raise HTTPError(404, f"There is no such file. One is kept for {KEPT_MINUTES} minutes.")
        return self._files[name].content

    def _drop_expired(self) -> None:
        now = time.monotonic()
        while self._files and self._files[oldest := next(iter(self._files))].expires <= now:
            self._bytes -= max(len(self._files.pop(oldest).content), _LEAST_BYTES)
