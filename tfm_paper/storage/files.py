"""Files of a run folder, which may be local or on any file system of `tf.io.gfile`.

Local paths never load TensorFlow, so that settings and CTranslate2 models open at once.
"""

import contextlib
import functools
import os
import shutil
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

Content = bytes | Callable[[BinaryIO], object]  # A file's bytes, or what writes them to it.

# The part of `tf.io.gfile` that is used here, for local paths.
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


def check_native(path: str) -> None:
    """Refuses a path that Python can open, and TensorFlow and CTranslate2 cannot."""
    if path.encode(errors="replace").decode() != path:
        raise OSError(f"The name {path!a} is not UTF-8. Choose or give it another.")


@contextlib.contextmanager
def tensorflow_writing() -> Iterator[None]:
    """Reports a full disk or a blocked path as the `OSError` that any other writer would raise."""
    import tensorflow as tf

    errors = tf.errors
    try:
        yield
    except (
        errors.ResourceExhaustedError,
        errors.FailedPreconditionError,
        errors.PermissionDeniedError,
        errors.NotFoundError,
    ) as error:
        raise OSError(error.message) from error


@contextlib.contextmanager
def _file_system(path: str) -> Iterator[Any]:
    """Yields `tf.io.gfile` or its local stand-in. Both raise `OSError`."""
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
    with _file_system(path) as files:
        return files.exists(path)


def size(path: str) -> int:
    with _file_system(path) as files:
        return files.stat(path).length if is_remote(path) else os.path.getsize(path)


def modified(path: str) -> int:
    """Returns the time of a file's last change, in nanoseconds."""
    with _file_system(path) as files:
        return files.stat(path).mtime_nsec if is_remote(path) else os.stat(path).st_mtime_ns


def list_dir(path: str) -> list[str]:
    """Returns the sorted names in a folder, or none if it is missing."""
    with _file_system(path) as files:
        return sorted(name.rstrip("/") for name in files.listdir(path)) if files.isdir(path) else []


def is_empty_folder(path: str) -> bool:
    with _file_system(path) as files:
        return files.isdir(path) and not files.listdir(path)


def make_dirs(path: str) -> None:
    with _file_system(path) as files:
        files.makedirs(path or ".")


def rename(source: str, target: str, last: str = "") -> None:
    """On a bucket, a folder moves file by file. Its file named `last` then arrives last."""
    if not is_remote(source):
        os.replace(source, target)
        return
    with _file_system(source) as gfile:
        if not gfile.isdir(source):
            gfile.rename(source, target, overwrite=True)
            return
        # Its own files follow its folders, and so mark it whole.
        # Backwards, because ram:// takes `assets.extra` for a part of `assets` while both exist.
        make_dirs(target)
        names = sorted(list_dir(source), key=lambda n: (n != last, gfile.isdir(f"{source}/{n}"), n))
        for name in reversed(names):
            rename(f"{source}/{name}", f"{target}/{name}")
        remove(source)


def remove(path: str) -> None:
    """Removes a file or a whole folder, if it exists."""
    with _file_system(path) as files:
        if os.path.islink(path):
            os.remove(path)  # And never what it leads to.
        elif files.exists(path):
            (files.rmtree if files.isdir(path) else files.remove)(path)


@contextlib.contextmanager
def draft_folder(path: str) -> Iterator[str]:
    """Yields `path` as an empty folder, whatever a killed process left, and then removes it."""
    remove(path)
    make_dirs(path)
    try:
        yield path
    finally:
        remove(path)


@contextlib.contextmanager
def new_folder(path: str) -> Iterator[str]:
    """Yields a folder whose files, once all are written, arrive in the new or empty `path`."""
    path = path.rstrip("/") if is_remote(path) else os.path.realpath(path)
    with draft_folder(draft_of(path, f".{os.getpid()}")) as draft:
        yield draft
        rename(draft, path)


@contextlib.contextmanager
def open_file(path: str, mode: str) -> Iterator[BinaryIO]:
    """Opens a file for bytes. `mode` is "r", "w" or "a"."""
    with _file_system(path) as files, files.GFile(path, mode + "b") as file:
        yield file


def read(path: str) -> bytes:
    with open_file(path, "r") as file:
        return file.read()


def draft_of(path: str, writer: str = "") -> str:
    """Where a file is written before it takes its place: under a name that can only be ours."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name}{writer}.tfm-draft")


@contextlib.contextmanager
def replacing(path: str, *, shared: bool = False) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` once it is whole. Until then the old stays.

    If the path is `shared`, no lock keeps other processes off it, and each has a draft of its own.
    """
    draft = draft_of(path, f".{os.getpid()}" if shared else "")
    with _writing(draft, path) as file:
        yield file
    try:
        rename(draft, path)
    finally:
        remove(draft)


def write(path: str, content: bytes) -> None:
    """Writes a file atomically: a crash or a full disk leaves what was there before."""
    with replacing(path) as file:
        file.write(content)


def write_together(files: Iterable[tuple[str, Content]]) -> None:
    """Writes files that belong together, and touches none of the old ones until all are whole.

    The last marks the set as finished: its old self goes first, and it arrives last.
    """
    paths = []
    with contextlib.ExitStack() as undo:
        for path, content in files:
            with _writing(draft_of(path), path) as file:
                if callable(content):
                    content(file)
                else:
                    file.write(content)
            undo.callback(remove, draft_of(path))
            paths.append(path)
        undo.pop_all()
    remove(paths[-1])
    for path in paths:
        rename(draft_of(path), path)


@contextlib.contextmanager
def _writing(draft: str, path: str) -> Iterator[BinaryIO]:
    """Yields the draft of `path`, which is then whole on the disk, or gone."""
    make_dirs(os.path.dirname(path))
    remove(draft)
    try:
        with open_file(draft, "w") as file:
            yield file
            if not is_remote(path):
                file.flush()
                os.fsync(file.fileno())
    except BaseException as error:
        remove(draft)
        if isinstance(error, OSError) and error.errno and error.filename in (None, draft):
            error.filename = path  # A full disk names no file.
        raise
