"""`pytorch_model.bin` is read without PyTorch. `tests/oracle` checks files that PyTorch wrote."""

import collections
import io
import os
import pickle
import sys
import types
import zipfile
from typing import NamedTuple

import numpy as np
import pytest
import safetensors.numpy

from tfm_paper import UserError
from tfm_paper.pretrained.convert import convert
from tfm_paper.pretrained.pytorch_file import read_pytorch


def _rebuild_tensor_v2():
    """Stands in for PyTorch's function of this name, which a pickle only names."""


class FloatStorage:
    def __init__(self, key, array):
        self.key, self.array = key, array


class Tensor(NamedTuple):
    storage: FloatStorage
    offset: int
    shape: tuple
    strides: tuple

    def __reduce_ex__(self, protocol):
        return _rebuild_tensor_v2, (*self, False, collections.OrderedDict())


@pytest.fixture
def save(monkeypatch):
    """Returns a function that writes tensors as `torch.save` does, in either of its formats."""
    for module, named in (("torch", FloatStorage), ("torch._utils", _rebuild_tensor_v2)):
        monkeypatch.setitem(sys.modules, module, types.SimpleNamespace(**{named.__name__: named}))
        monkeypatch.setattr(named, "__module__", module)

    def save(tensors, path, as_archive):
        storages = {}

        class Pickler(pickle.Pickler):
            def persistent_id(self, value):
                if not isinstance(value, FloatStorage):
                    return None
                storages[value.key] = value.array
                return "storage", FloatStorage, value.key, "cpu", value.array.size

        Pickler(pickled := io.BytesIO(), 2).dump(collections.OrderedDict(tensors))
        if as_archive:
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("model/data.pkl", pickled.getvalue())
                for key, array in storages.items():
                    archive.writestr(f"model/data/{key}", array.tobytes())
        else:
            header = [pickle.dumps(part, 2) for part in (0x1950A86A20F9469CFC6C, 1001, {})]
            data = [a.size.to_bytes(8, "little") + a.tobytes() for a in storages.values()]
            path.write_bytes(
                b"".join([*header, pickled.getvalue(), pickle.dumps([*storages]), *data])
            )
        return path

    return save


@pytest.mark.parametrize("as_archive", [False, True])
def test_it_gives_the_run_of_the_safetensors(save, theirs, converted, tmp_path, as_archive):
    weights = safetensors.numpy.load_file(theirs / "model.safetensors")
    (theirs / "model.safetensors").unlink()
    tensors = {}
    for name, array in weights.items():  # Each is a transposed view that starts one number in.
        stored = np.append(np.float32(0), array.T)
        strides = (1, len(array))[: array.ndim]
        tensors[name] = Tensor(FloatStorage(str(len(tensors)), stored), 1, array.shape, strides)
    tensors["lm_head.weight"] = tensors["model.shared.weight"]
    save(tensors, theirs / "pytorch_model.bin", as_archive)
    np.testing.assert_equal(convert(str(theirs), str(tmp_path / "run")).weights, converted.weights)


@pytest.mark.parametrize("as_archive", [False, True])
def test_nothing_in_it_is_run(save, tmp_path, as_archive):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "it_ran"),)

    with pytest.raises(UserError, match=r"other than tensors .*mkdir"):
        read_pytorch(save({"weight": Trap()}, tmp_path / "file", as_archive))
    assert not (tmp_path / "it_ran").exists()


@pytest.mark.parametrize(
    "view", [(0, (5,), (1,)), (3, (2,), (1,)), (0, (2,), (-1,)), (-1, (1,), (1,))]
)
def test_a_tensor_cannot_reach_outside_its_storage(save, tmp_path, view):
    tensor = Tensor(FloatStorage("0", np.zeros(4, "f")), *view)
    with pytest.raises((ValueError, TypeError)):
        read_pytorch(save({"weight": tensor}, tmp_path / "file", True))
