"""Stands in for the `tensorflow` module, and imports it only when one of its names is used.

Some rules exist both in Python, for CTranslate2, and as TensorFlow ops, for the SavedModel. With
this, one module can hold both forms without making the first wait seconds for TensorFlow.
"""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # Tools such as `inspect` probe every module for these.
        raise AttributeError(name)
    return getattr(importlib.import_module("tensorflow"), name)
