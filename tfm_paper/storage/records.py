"""Reads a run's JSON files into typed values, with an error that names any damaged file."""

import hashlib
import json
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import msgspec

from tfm_paper.errors import CorruptFileError
from tfm_paper.storage import files

Json = dict[str, Any]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
Record = TypeVar("Record")


def convert(stored: Any, kind: type[Record]) -> Record:
    """Builds a value of the type `kind`, usually a dataclass, from parsed JSON.

    A missing field takes its default, an unknown field is ignored, and a field of the wrong type
    raises `ValueError`.
    """
    return msgspec.convert(stored, kind, str_keys=True)


def read_record(path: str, parse: Callable[[Json], Record]) -> Record:
    """Reads a JSON object and passes it to `parse`. Any failure raises `CorruptFileError`."""
    try:
        return parse(convert(json.loads(files.read(path)), Json))
    except (OSError, ValueError, RecursionError) as error:
        raise CorruptFileError(path, error) from error


def to_json(record: Json) -> bytes:
    return f"{json.dumps(record, indent=2)}\n".encode()


def pairs_digest(pairs: list[tuple[str, str]]) -> str:
    """Returns a hash that identifies a validation or test set."""
    return hashlib.sha256(json.dumps(pairs).encode()).hexdigest()
