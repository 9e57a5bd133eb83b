"""Files of a run folder, which may be local or on any file system of `tf.io.gfile`.

Local paths never load TensorFlow, so that settings and CTranslate2 models open at once.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator
from typing import Any, BinaryIO


def is_remote(path: str) -> bool:
    return "://" in path


@contextlib.contextmanager
def _gfile() -> Iterator[Any]:
    """Yields `tf.io.gfile`, and turns its errors into the `OSError` of a local file."""
    import tensorflow as tf

    try:
        yield tf.io.gfile
    except tf.errors.OpError as error:
        raise OSError(error.message) from error


def exists(path: str) -> bool:
    if not is_remote(path):
        return os.path.exists(path)
    with _gfile() as gfile:
        return gfile.exists(path)


def size(path: str) -> int:
    if not is_remote(path):
        return os.path.getsize(path)
    with _gfile() as gfile:
        return gfile.stat(path).length


def list_dir(path: str) -> list[str]:
    """Returns the sorted names in a folder, or none if it is missing."""
    if not is_remote(path):
        return sorted(os.listdir(path)) if os.path.isdir(path) else []
    with _gfile() as gfile:
        return sorted(name.rstrip("/") for name in gfile.listdir(path)) if gfile.isdir(path) else []


def make_dirs(path: str) -> None:
    if not is_remote(path):
        os.makedirs(path or ".", exist_ok=True)
        return
    with _gfile() as gfile:
        gfile.makedirs(path)


def rename(source: str, target: str) -> None:
    if not is_remote(source):
        os.replace(source, target)
        return
    with _gfile() as gfile:
        if not gfile.isdir(source):
            gfile.rename(source, target, overwrite=True)
            return
        # Not every file system can rename a folder. Its own files go last, and so mark it whole.
        # Backwards, because ram:// takes `assets.extra` for a part of `assets` while both exist.
        make_dirs(target)
        names = sorted(list_dir(source), key=lambda name: (gfile.isdir(f"{source}/{name}"), name))
        for name in reversed(names):
            rename(f"{source}/{name}", f"{target}/{name}")
        remove(source)


def remove(path: str) -> None:
    """Removes a file or a whole folder, if it exists."""
    if not exists(path):
        return
    if not is_remote(path):
        (shutil.rmtree if os.path.isdir(path) else os.remove)(path)
        return
    with _gfile() as gfile:
        (gfile.rmtree if gfile.isdir(path) else gfile.remove)(path)


@contextlib.contextmanager
def open_file(path: str, mode: str) -> Iterator[BinaryIO]:
    """Opens a file for bytes. `mode` is "r", "w" or "a"."""
    if not is_remote(path):
        with open(path, mode + "b") as file:
            yield file  # type: ignore[misc]
        return
    with _gfile() as gfile, gfile.GFile(path, mode + "b") as file:
        yield file


def read(path: str) -> bytes:
    with open_file(path, "r") as file:
        return file.read()


def write(path: str, content: bytes | memoryview) -> None:
    """Writes a file atomically: a crash or a full disk leaves what was there before."""
    make_dirs(os.path.dirname(path))
    draft = path + ".tmp"
    try:
        with open_file(draft, "w") as file:
            if is_remote(path):
                file.write(bytes(content))
            else:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        rename(draft, path)
    finally:
        remove(draft)
