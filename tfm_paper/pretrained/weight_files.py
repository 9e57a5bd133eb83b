"""Reads a pretrained model's weights from a safetensors, PyTorch or Keras HDF5 file."""

import re
from collections.abc import Callable

import h5py
import ml_dtypes  # noqa: F401  (Importing it lets NumPy read bfloat16.)
import numpy as np
import safetensors.numpy

from tfm_paper.errors import CorruptFileError, UserError
from tfm_paper.pretrained.marian_weights import LOGITS_BIAS
from tfm_paper.pretrained.pytorch_file import read_pytorch
from tfm_paper.pretrained.repository import Repository
from tfm_paper.storage.arrays import Arrays

_KERAS_NAMES = {"kernel": "weight", "gamma": "weight", "beta": "bias", "embeddings": "weight"}


def read_weights(repository: Repository) -> Arrays:
    """Returns a pretrained model's weights as NumPy arrays, with PyTorch's names and shapes.

    It reads the first weight file that the model has, and does not download the other formats.
    """
    readers: dict[str, Callable[[str], Arrays]] = {
        "model.safetensors": safetensors.numpy.load_file,
        "pytorch_model.bin": read_pytorch,
        "tf_model.h5": _read_h5,  # Last, since an older one lacks a weight.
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
    raise repository.lacks(f"weights: none of {', '.join(readers)}")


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
        elif kind == LOGITS_BIAS:
            name = kind
        weights[name] = np.asarray(node).T if kind == "kernel" else np.asarray(node)

    with h5py.File(path) as file:
        file.visititems(add)
    return weights
