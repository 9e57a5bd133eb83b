"""Reads a pretrained Marian model's weights from a safetensors, Keras HDF5 or PyTorch file."""

import importlib.util
import pickle
import re
from collections.abc import Callable

import h5py
import ml_dtypes  # noqa: F401  (Importing it lets NumPy read bfloat16.)
import numpy as np
import safetensors.numpy

from tfm_paper.errors import CorruptFileError, UserError
from tfm_paper.pretrained import marian
from tfm_paper.pretrained.repository import Repository
from tfm_paper.storage.arrays import Arrays

_KERAS_NAMES = {"kernel": "weight", "gamma": "weight", "beta": "bias", "embeddings": "weight"}


def read_weights(repository: Repository) -> Arrays:
    """Returns a pretrained model's weights as NumPy arrays, with PyTorch's names and shapes.

    It reads the first weight file that the model has, and does not download the other formats.
    """
    readers: dict[str, Callable[[str], Arrays]] = {
        "model.safetensors": safetensors.numpy.load_file,
        "tf_model.h5": _read_h5,
        "pytorch_model.bin": _read_pytorch,
    }
    for name, read in readers.items():
        if path := repository.find(name):
            try:
                return read(path)
            except (UserError, MemoryError):
                raise
            except Exception as error:  # Each library raises different exception types.
                raise UserError(
                    f"{CorruptFileError(path, error)} Fetch it again. A clone needs `git lfs pull`."
                ) from error
    raise UserError(f"{repository.name} has no weights: none of {', '.join(readers)}.")


def _read_h5(path: str) -> Arrays:
    """Reads Marian weights from a Keras HDF5 file, and gives them PyTorch's names and shapes.

    For example, `model/tf_marian_mt_model/model/encoder/layers.0/fc1/kernel:0` is transposed and
    becomes `model.encoder.layers.0.fc1.weight`. The prefix before `encoder` or `decoder` is
    ignored, because it differs between versions of transformers.
    """
    weights = {}

    def add(name: str, node: h5py.HLObject) -> None:
        # The positional encodings are skipped. Early versions of transformers stored a wrong table,
        # which no model was trained with.
        if not isinstance(node, h5py.Dataset) or "embed_positions" in name:
            return
        layer, _, kind = name.removesuffix(":0").replace("/", ".").rpartition(".")
        if known := re.search(r"\b(shared$|(en|de)coder\.(layers|embed_tokens).*)", layer):
            name = f"model.{known[0]}.{_KERAS_NAMES.get(kind, kind)}"
        elif kind == marian.LOGITS_BIAS:
            name = kind
        weights[name] = np.asarray(node).T if kind == "kernel" else np.asarray(node)

    with h5py.File(path) as file:
        file.visititems(add)
    return weights


def _read_pytorch(path: str) -> Arrays:
    """Reads weights from a PyTorch pickle, and allows only tensors so that no code can run."""
    torch = importlib.util.find_spec("torch") and importlib.import_module("torch")
    if not torch or torch.__version__ < "2.6":  # Before 2.6, `weights_only` could be bypassed.
        raise UserError(
            f"{path} is the model's only weights, and reading it needs PyTorch 2.6 or later. "
            "Run: pip install --upgrade torch"
        )
    try:
        tensors = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path} holds something other than tensors, and is not opened: it could run any code. "
            "If it is a clone's placeholder, run `git lfs pull`."
        ) from error
    return {name: tensor.detach().float().numpy() for name, tensor in tensors.items()}
