"""Reads the NumPy archives that hold a run's weights and token ids."""

import hashlib
import zlib
from collections.abc import Iterator

import numpy as np

from tfm_paper.errors import CorruptFileError
from tfm_paper.storage import files

Arrays = dict[str, np.ndarray]


def read_arrays(path: str) -> Arrays:
    return dict(each_array(path))


def each_array(path: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the name and value of each array in an `.npz` file, after checking its checksum."""
    try:
        with files.open_file(path, "r") as file, np.load(file, allow_pickle=False) as archive:
            for name, array in archive.items():
                yield name, np.asarray(array)
    except Exception as error:  # zipfile and NumPy raise a dozen kinds of error between them.
        raise CorruptFileError(path, error) from error


def weights_digest(weights: Arrays) -> str:
    """Returns a hash that identifies a set of weights, and changes when any of them does."""
    checksums = sorted((name, zlib.crc32(array.tobytes())) for name, array in weights.items())
    return hashlib.sha256(repr(checksums).encode()).hexdigest()
