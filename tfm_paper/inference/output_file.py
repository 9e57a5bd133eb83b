"""A file that `translate` writes, which is checked early and never left half overwritten."""

import contextlib
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from typing import BinaryIO

from tfm_paper.errors import UserError
from tfm_paper.storage import files


class OutputFile:
    """A file to write. The path "-" means standard output.

    The constructor checks the path, so that a mistake is reported before a model is loaded.

    Args:
        flag: The flag that named the file, such as `--output`.
        source: The path of the input, which must not be overwritten.
    """

    def __init__(self, flag: str, path: str, source: str) -> None:
        self.path = os.path.expanduser(path)
        self._name = "Standard output" if path == "-" else f"{flag}={self.path}"
        read, written = _file(os.path.expanduser(source), 0), _file(self.path, 1)
        if read and written and os.path.samestat(read, written):
            raise UserError(
                f"{self._name} is the input itself, which would be lost. Name another file."
            )
        if path != "-":
            self._check_writable()

    def check_differs_from(self, path: str, what: str) -> None:
        """Raises `UserError` if this is the file at `path`, which need not exist yet."""
        if os.path.realpath(self.path) == os.path.realpath(os.path.expanduser(path)):
            raise UserError(f"{self._name} is also {what}. Name another file.")

    @contextlib.contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Opens the file for writing in a `with` block.

        If it already has content, the new text goes to a temporary file. That replaces the old file
        only when the block ends without an error.
        """
        if self.path == "-":
            yield sys.stdout.buffer
        elif not is_stream(self.path) and (old := _file(self.path, 1)) and old.st_size:
            folder, name = os.path.split(os.path.realpath(self.path))
            with (
                files.atomic_writes(folder, last=name, shared=True) as draft,
                files.open_file(os.path.join(draft, name), "w") as file,
            ):
                shutil.copymode(self.path, file.name)
                yield file
        else:
            os.makedirs(os.path.dirname(self.path) or ".", exist_ok=True)
            with open(self.path, "ab") as file:  # /dev/stdout may lead to a log.
                yield file

    def _check_writable(self) -> None:
        if os.path.isdir(self.path) or self.path.endswith(os.sep):
            raise UserError(f"{self._name} is a folder. Name a file.")
        nearest = os.path.abspath(self.path)
        while not os.path.exists(nearest):
            nearest = os.path.dirname(nearest)
        in_a_file = not (os.path.exists(self.path) or os.path.isdir(nearest))
        if in_a_file or not os.access(nearest, os.W_OK):
            raise UserError(f"{self._name} cannot be written. Name another file.")


def is_stream(path: str) -> bool:
    """Whether a path is a stream that can be read only once, such as "-", a pipe or a device."""
    if path in ("-", "/dev/stdin", "/dev/stdout") or path.startswith(("/dev/fd/", "/proc/")):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _file(path: str, descriptor: int) -> os.stat_result | None:
    """Returns `os.stat` of a regular file, or None for a pipe, a terminal or a missing path.

    For the path "-" it examines `descriptor`: 0 for standard input, or 1 for standard output.
    """
    try:
        # The real path, since `new/../input.txt` leads to the input once `new` has been made.
        status = os.stat(descriptor if path == "-" else os.path.realpath(path))
    except OSError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None
