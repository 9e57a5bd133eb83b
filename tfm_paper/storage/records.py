"""A run's JSON records and NumPy archives. Before one is read, anything may happen to it."""

import json
import types
import zipfile
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, BinaryIO, TypeVar

import msgspec
import numpy as np

from tfm_paper.errors import CorruptFileError
from tfm_paper.storage import files

Arrays = dict[str, np.ndarray]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
Record = TypeVar("Record")


def convert(stored: Any, kind: type[Record]) -> Record:
    """Makes a dataclass from its JSON, as an earlier or a later release may have written it.

    A field that is absent takes its default, one that is unknown is left out, and one of the wrong
    type is a `ValueError`.
    """
    return msgspec.convert(stored, kind, str_keys=True)


def read_record(path: str, parse: Callable[[dict[str, Any]], Record]) -> Record:
    try:
        return parse(convert(json.loads(files.read(path)), dict[str, Any]))
    except (OSError, ValueError, RecursionError) as error:
        raise CorruptFileError(path, error) from error


def read_arrays(path: str) -> Arrays:
    return dict(each_array(path))


def each_array(path: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the arrays of an `.npz` file, with their names. Reading each one checks its CRC."""
    try:
        with files.open_file(path, "r") as file, np.load(file, allow_pickle=False) as archive:
            yield from ((name, np.asarray(array)) for name, array in archive.items())
    except Exception as error:  # zipfile and NumPy have a dozen kinds between them.
        raise CorruptFileError(path, error) from error


def write_arrays(arrays: Mapping[str, Any], file: BinaryIO) -> None:
    """`np.savez` for a file that cannot seek, as in an object store. Variables are read in turn."""

    def write(data: bytes) -> int:  # `tf.io.gfile` does not say how much it wrote.
        file.write(data := bytes(data))
        return len(data)

    stream: Any = types.SimpleNamespace(write=write, flush=file.flush)
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(array), allow_pickle=False)
