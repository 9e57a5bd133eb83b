"""Refuses a pretrained model that this package's model cannot compute exactly."""

from collections.abc import Mapping

import numpy as np

from tfm_paper.storage.arrays import Arrays
from tfm_paper.text.characters import truncate


class UnsupportedModelError(ValueError):
    """Raised when a pretrained model cannot be converted. The message gives the reason."""


def refuse_any(problems: Mapping[str, bool]) -> None:
    """Raises `UnsupportedModelError` with every reason in `problems` whose value is true."""
    if reasons := [reason for reason, found in problems.items() if found]:
        raise UnsupportedModelError("; ".join(reasons))


def take(weights: Arrays, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Removes the named weight from a dict of weights, and returns it as a float32 array.

    Raises:
        UnsupportedModelError: If the weight is missing, has another shape, or is not finite.
    """
    if name not in weights:
        raise UnsupportedModelError(f"its weights lack {name}")
    if weights[name].shape != shape:
        raise UnsupportedModelError(
            f"its {name} is {weights[name].shape}, where config.json implies {shape}"
        )
    array = weights.pop(name).astype(np.float32, copy=False)
    if not np.isfinite(array).all():
        raise UnsupportedModelError(f"its {name} holds numbers that are not finite")
    return array


def take_tied(weights: Arrays, names: list[str], shape: tuple[int, ...]) -> np.ndarray:
    """Removes and returns one weight that a file may store under any or all of several names."""
    stored = [name for name in names if name in weights] or names[:1]
    first, *others = (take(weights, name, shape) for name in stored)
    if not all(np.array_equal(other, first) for other in others):
        raise UnsupportedModelError(f"its weights {' and '.join(stored)} are not all one matrix")
    return first


def check_none_left(weights: Arrays, architecture: str) -> None:
    """Refuses a model with a weight that the conversion has not taken."""
    if weights:
        name = truncate(min(weights))
        raise UnsupportedModelError(f"it has a weight that {architecture} has not, {name}")
