"""Reads and writes files on a local disk, or on any file system of `tf.io.gfile`, such as a bucket.

Using a local path never imports TensorFlow, so a command that does not need TensorFlow starts at
once. A run's files are written through `atomic_writes`, except for logs, which are appended to.
"""

import contextlib
import errno
import functools
import os
import shutil
import tempfile
import types
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

DRAFT_SUFFIX = ".tfm-draft"  # Of the hidden folders that hold files which are not complete yet.

# The functions of `tf.io.gfile` that are used here, for local paths.
_LOCAL = types.SimpleNamespace(
    exists=os.path.exists,
    isdir=os.path.isdir,
    listdir=os.listdir,
    makedirs=functools.partial(os.makedirs, exist_ok=True),
    remove=os.remove,
    rmtree=shutil.rmtree,
    GFile=open,
)


def is_remote(path: str) -> bool:
    return "://" in path


def check_utf8_name(path: str) -> None:
    """Refuses a path that is not valid UTF-8, which TensorFlow and CTranslate2 cannot open."""
    if path.encode(errors="replace").decode() != path:
        raise OSError(f"The name {path!a} is not UTF-8. Choose or give it another.")


@contextlib.contextmanager
def tensorflow_errors_as_os_errors() -> Iterator[None]:
    """Turns TensorFlow's errors for a full disk or a blocked path into the usual `OSError`."""
    import tensorflow as tf

    try:
        yield
    except (
        tf.errors.ResourceExhaustedError,
        tf.errors.FailedPreconditionError,
        tf.errors.PermissionDeniedError,
        tf.errors.NotFoundError,
    ) as error:
        raise OSError(error.message) from error


@contextlib.contextmanager
def _file_system(path: str) -> Iterator[Any]:
    """Yields the file functions for a path: `tf.io.gfile`, or their equivalents for a local disk.

    Within the `with` block, TensorFlow's errors are turned into `OSError`.
    """
    if not is_remote(path):
        yield _LOCAL
        return
    import tensorflow as tf

    schemes = sorted(f"{name}://" for name in tf.io.gfile.get_registered_schemes() if name)
    if not path.startswith(tuple(schemes)):
        raise OSError(
            f"{path} cannot be opened: TensorFlow has file systems only for {', '.join(schemes)}. "
            "Mount it as a folder, or copy it."
        )
    try:
        yield tf.io.gfile
    except tf.errors.OpError as error:
        raise OSError(error.message) from error


def exists(path: str) -> bool:
    with _file_system(path) as system:
        return system.exists(path)


def size(path: str) -> int:
    with _file_system(path) as system:
        return system.stat(path).length if is_remote(path) else os.path.getsize(path)


def modified(path: str) -> int:
    """Returns the time at which a file was last changed, in nanoseconds."""
    with _file_system(path) as system:
        return system.stat(path).mtime_nsec if is_remote(path) else os.stat(path).st_mtime_ns


def list_dir(path: str) -> list[str]:
    """Returns the sorted names in a folder, or an empty list if there is no such folder.

    The temporary files of writes that are still in progress are left out.
    """
    with _file_system(path) as system:
        names = system.listdir(path) if system.isdir(path) else []
    return sorted(name.rstrip("/") for name in names if not name.endswith(DRAFT_SUFFIX))


def is_empty_folder(path: str) -> bool:
    with _file_system(path) as system:
        return system.isdir(path) and not system.listdir(path)


def make_dirs(path: str) -> None:
    with _file_system(path) as system:
        system.makedirs(path or ".")


def rename(source: str, target: str) -> None:
    """Moves a file or a local folder within one file system, replacing any file at `target`."""
    if not is_remote(source):
        os.replace(source, target)
        return
    with _file_system(source) as system:
        system.rename(source, target, overwrite=True)


def remove(path: str) -> None:
    """Removes a file or a whole folder, if it exists. A link is removed, and its target stays."""
    with _file_system(path) as system:
        if os.path.islink(path):
            os.remove(path)
        elif system.isdir(path):
            system.rmtree(path)
        elif system.exists(path):
            system.remove(path)


@contextlib.contextmanager
def open_file(path: str, mode: str) -> Iterator[BinaryIO]:
    """Opens a file for reading or writing bytes. `mode` is "r", "w" or "a"."""
    try:
        with _file_system(path) as system, system.GFile(path, mode + "b") as file:
            yield file
    except OSError as error:
        if error.errno == errno.ENOSPC:  # This error names no file by itself.
            error.filename = path
        raise


def read(path: str) -> bytes:
    with open_file(path, "r") as file:
        return file.read()


def write(path: str, content: bytes) -> None:
    """Writes one file atomically: a crash or a full disk leaves what was there before."""
    folder, name = os.path.split(path)
    with atomic_writes(folder, last=name) as draft, open_file(f"{draft}/{name}", "w") as file:
        file.write(content)


def draft_path(folder: str, name: str) -> str:
    """Returns a hidden temporary path inside `folder`, to use while `name` is being written."""
    # A hash stands for the name, which may already be as long as the file system allows.
    digest = uuid.uuid5(uuid.NAMESPACE_OID, ascii(name)).hex[:8]
    return os.path.join(folder, f".{digest}{DRAFT_SUFFIX}")


@contextlib.contextmanager
def atomic_writes(folder: str, last: str, *, shared: bool = False) -> Iterator[str]:
    """Yields an empty temporary folder. When the block ends, its contents move into `folder`.

    Until then nothing in `folder` changes, so an error or a full disk leaves the old files.

    Args:
        last: The name of the file whose presence tells readers that the set is complete. Its old
            version is removed before any other file is replaced, and the new one arrives last.
        shared: Whether other processes may write to `folder` at the same time. If not, the
            temporary folder has a fixed name, so the next writer clears what a killed one left.
    """
    if is_remote(folder):
        with tempfile.TemporaryDirectory() as draft:
            yield draft
            _upload(Path(draft), folder, last)
        return

    is_new = not exists(folder or ".")
    draft = draft_path(folder, uuid.uuid4().hex if shared else last)
    try:
        remove(draft)
        make_dirs(draft)
        yield draft
        for path in filter(Path.is_file, Path(draft).rglob("*")):
            with path.open("rb") as file:
                os.fsync(file.fileno())
        _move_into_place({f"{draft}/{n}": os.path.join(folder, n) for n in list_dir(draft)}, last)
    except OSError as error:
        if error.filename:  # Name the real file, and not its draft.
            error.filename = str(error.filename).replace(draft, folder or ".")
        raise
    finally:
        remove(draft)
        if is_new and is_empty_folder(folder):
            remove(folder)


def _upload(draft: Path, folder: str, last: str) -> None:
    """Copies a local folder's files to a bucket, under hidden names until all have arrived."""
    moves = {}
    try:
        for path in filter(Path.is_file, draft.rglob("*")):
            target = os.path.join(folder, path.relative_to(draft))
            hidden = draft_path(*os.path.split(target))
            moves[hidden] = target
            make_dirs(os.path.dirname(target))
            with path.open("rb") as local, open_file(hidden, "w") as remote:
                shutil.copyfileobj(local, remote)
        _move_into_place(moves, last)
    finally:
        for hidden in moves:
            remove(hidden)


def _move_into_place(moves: dict[str, str], last: str) -> None:
    """Renames complete temporary files to their real paths, given as `{temporary: real}`.

    The file named `last` is renamed last, since its presence tells readers that the set is
    complete.
    """
    drafts = sorted(moves, key=lambda draft: os.path.basename(moves[draft]) == last)
    if len(drafts) > 1 and os.path.basename(moves[drafts[-1]]) == last:
        remove(moves[drafts[-1]])
    for draft in drafts:
        rename(draft, moves[draft])
