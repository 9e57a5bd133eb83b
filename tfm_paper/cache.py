"""What one command keeps for the next, in the user's cache. It is always safe to delete.

An entry is found only by the code that made it: this package's source, to the byte, with the same
versions of the libraries that build its graphs.
"""

import contextlib
import gzip
import hashlib
import os
import sys
import zlib
from collections.abc import Callable
from pathlib import Path

import platformdirs

from tfm_paper import storage

_LIBRARIES = ("tensorflow-text", "keras", "keras-hub", "keras-nlp", "numpy")
_MOST_ENTRIES = 64  # Each takes up to about a megabyte.

_source_at_start = ""


def folder() -> Path:
    return platformdirs.user_cache_path("tfm-paper") / "graphs"


def switch_on() -> None:
    """For a command, as it starts. A program that uses us as a library may have patched us."""
    global _source_at_start
    _source_at_start = _source()


def is_on() -> bool:
    return bool(_source_at_start)


def kept(key: object, make: Callable[[], bytes]) -> bytes:
    """Returns what `make` returned in an earlier command with the same `repr(key)`, or calls it."""
    from importlib.metadata import distributions

    versions = [found.version for name in _LIBRARIES for found in distributions(name=name)]
    code = _source_at_start, sys.version, versions
    path = folder() / f"{hashlib.sha256(repr((code, key)).encode()).hexdigest()}.gz"
    with contextlib.suppress(OSError, EOFError, zlib.error):  # gzip's checksum tells of damage.
        if content := gzip.decompress(path.read_bytes()):
            with contextlib.suppress(OSError):
                os.utime(path)
            return content
    content = make()
    with contextlib.suppress(OSError):  # A full or read-only disk costs only time.
        if _source() == _source_at_start:  # Or `make` may have imported a file that was edited.
            _write(path, content)
    return content


def _write(path: Path, content: bytes) -> None:
    with storage.replacing(str(path), shared=True) as file:
        file.write(gzip.compress(content, compresslevel=1))
    for unused in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-_MOST_ENTRIES]:
        unused.unlink()


def _source() -> str:
    digest = hashlib.sha256()
    for path in filter(Path.is_file, sorted(Path(__file__).parent.rglob("*.py"))):
        digest.update(path.read_bytes())
    return digest.hexdigest()
