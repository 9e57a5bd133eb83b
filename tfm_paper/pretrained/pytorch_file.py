"""Reads the weights in a `pytorch_model.bin`, without PyTorch and without running its code.

The file is a pickle, which may name any Python function to call. Here a pickle can name only the
few things that describe tensors, and each name gives a plain record of ours. The numbers themselves
lie outside the pickle, in buffers that PyTorch calls storages.
"""

import collections
import pickle
import zipfile
from typing import IO, Any, NamedTuple

import ml_dtypes
import numpy as np

from tfm_paper.errors import UserError
from tfm_paper.storage.arrays import Arrays
from tfm_paper.text.characters import truncate

_DTYPES = {
    "FloatStorage": np.dtype("<f4"),
    "DoubleStorage": np.dtype("<f8"),
    "HalfStorage": np.dtype("<f2"),
    "BFloat16Storage": np.dtype(ml_dtypes.bfloat16),
    "LongStorage": np.dtype("<i8"),
}
_HEADER_PICKLES = 3  # The older format starts with a magic number, a version and a system's name.


class _Storage(NamedTuple):
    kind: str  # A key of `_DTYPES`.
    key: str  # Its name in the file.


class _Tensor(NamedTuple):
    """A view of a storage. The offset and the strides count elements, and not bytes."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _TensorUnpickler(pickle.Unpickler):
    """Loads a pickle of tensors as `_Tensor` records, and refuses every other kind of object."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *arguments: _Tensor(*arguments[:4])
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and name in _DTYPES:
            return name
        named = truncate(f"{module}.{name}")
        raise UserError(
            f"pytorch_model.bin holds something other than tensors ({named}), and is not opened: "
            "it could run any code."
        )

    def persistent_load(self, pid: Any) -> _Storage:
        _, kind, key, *_ = pid
        return _Storage(kind, key)


def read_pytorch(path: str) -> Arrays:
    """Returns the tensors of a file that `torch.save` wrote from a dict, as arrays by name."""
    with open(path, "rb") as file:
        is_archive = file.read(2) == b"PK"
        file.seek(0)
        tensors, buffers = _read_archive(file) if is_archive else _read_stream(file)
    return {name: _as_array(t, buffers[t.storage.key]) for name, t in tensors.items()}


def _read_archive(file: IO[bytes]) -> tuple[dict[str, _Tensor], dict[str, bytes]]:
    """Reads the format of PyTorch 1.6 and later: a zip archive, with a member for each storage."""
    with zipfile.ZipFile(file) as archive:
        folder = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{folder}/data.pkl") as member:
            tensors = _TensorUnpickler(member).load()
        keys = {tensor.storage.key for tensor in tensors.values()}
        return tensors, {key: archive.read(f"{folder}/data/{key}") for key in keys}


def _read_stream(file: IO[bytes]) -> tuple[dict[str, _Tensor], dict[str, bytes]]:
    """Reads the older format: five pickles, and then each storage behind its number of elements."""
    for _ in range(_HEADER_PICKLES):
        _TensorUnpickler(file).load()
    tensors = _TensorUnpickler(file).load()
    dtypes = {tensor.storage.key: _DTYPES[tensor.storage.kind] for tensor in tensors.values()}
    buffers = {}
    for key in _TensorUnpickler(file).load():
        elements = int.from_bytes(file.read(8), "little")
        buffers[key] = file.read(elements * dtypes[key].itemsize)
    return tensors, buffers


def _as_array(tensor: _Tensor, buffer: bytes) -> np.ndarray:
    dtype = _DTYPES[tensor.storage.kind]
    strides = [stride * dtype.itemsize for stride in tensor.strides]
    # This constructor refuses a view that reaches outside the buffer. `as_strided` would not.
    return np.ndarray(tensor.shape, dtype, buffer, tensor.offset * dtype.itemsize, strides)
