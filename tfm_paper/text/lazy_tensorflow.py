"""Stands in for the `tensorflow` module, and imports it only when one of its names is used.

Some text processing exists both in Python, for CTranslate2, and as TensorFlow ops, for the
SavedModel. This lets one module hold both forms, without TensorFlow's slow import for code that
uses only the Python form.
"""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # Tools such as `inspect` probe every module for these.
        raise AttributeError(name)
    return getattr(importlib.import_module("tensorflow"), name)
