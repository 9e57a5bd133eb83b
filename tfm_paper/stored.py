"""Reads a run's JSON records and NumPy archives, which anything may have happened to."""

import io
import json
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np

from tfm_paper import storage
from tfm_paper.errors import Damaged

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
        return parse(convert(json.loads(storage.read(path)), dict[str, Any]))
    except (OSError, ValueError, RecursionError) as error:
        raise Damaged(path, error) from error


def read_arrays(path: str) -> Arrays:
    """Returns the arrays of an `.npz` file. Reading each one checks its CRC."""
    try:
        with np.load(io.BytesIO(storage.read(path)), allow_pickle=False) as archive:
            return {name: np.asarray(array) for name, array in archive.items()}
    except Exception as error:  # zipfile and NumPy have a dozen kinds between them.
        raise Damaged(path, error) from error
