"""The Transformer of "Attention Is All You Need", for Keras 3 and TensorFlow."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from tfm_paper.config import Config
from tfm_paper.errors import UserError

if TYPE_CHECKING:
    from tfm_paper import explain, layers
    from tfm_paper.inference.translator import Translator
    from tfm_paper.model import build_transformer
    from tfm_paper.runs.trained_run import load_model
    from tfm_paper.text.tokenizer import Tokenizer
    from tfm_paper.training.callbacks import Callback
    from tfm_paper.training.datasets import prepare
    from tfm_paper.training.save_model import save_model
    from tfm_paper.training.schedule import TransformerSchedule
    from tfm_paper.training.token_crossentropy import TokenCrossentropy
    from tfm_paper.training.train import train

__all__ = [
    "Callback",
    "Config",
    "TokenCrossentropy",
    "Tokenizer",
    "TransformerSchedule",
    "Translator",
    "UserError",
    "build_transformer",
    "explain",
    "layers",
    "load_model",
    "prepare",
    "save_model",
    "train",
]

_HOMES = {
    "Callback": "training.callbacks",
    "TokenCrossentropy": "training.token_crossentropy",
    "Tokenizer": "text.tokenizer",
    "TransformerSchedule": "training.schedule",
    "Translator": "inference.translator",
    "build_transformer": "model",
    "load_model": "runs.trained_run",
    "prepare": "training.datasets",
    "save_model": "training.save_model",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    """Imports and returns a public name of the package, such as `Translator`, when it is used.

    Most of these names need TensorFlow, which is slow to load, so `import tfm_paper` leaves them
    until later.
    """
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


if "keras.ops" in sys.modules:  # With Keras 3 loaded it costs little, and registers our classes.
    for _name in ("build_transformer", "TokenCrossentropy", "TransformerSchedule"):
        __getattr__(_name)
