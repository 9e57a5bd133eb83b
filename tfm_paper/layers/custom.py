"""Finds and builds a custom layer: a user's subclass of `Attention` or `FeedForward`."""

import pkgutil
from typing import TypeVar

import keras
from keras import ops

from tfm_paper.config.settings import class_name
from tfm_paper.errors import UserError
from tfm_paper.layers.sublayers import Shape

Layer = TypeVar("Layer", bound=keras.Layer)


def find_class(name: type[Layer] | str, base: type[Layer], flag: str) -> type[Layer]:
    """Returns the subclass of `base` that a string of the form `module:Class` names.

    The module is imported only if no such class is defined yet. If `name` is already a class, it is
    returned as it is.

    Raises:
        UserError: If the class cannot be imported, or is not a subclass of `base`.
    """
    if not isinstance(name, str):
        return name
    defined = [base]
    for cls in defined:
        defined += cls.__subclasses__()
    for cls in reversed(defined):  # A cell that ran twice has defined its class twice.
        if class_name(cls) == name:
            return cls
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        remedy = (
            "Put its module in the current folder, or on PYTHONPATH. "
            "If it is in the run's own folder and you trust it, pass --trust_code."
        )
        if name.startswith("__main__:"):
            remedy = (
                "A script or notebook defined it. Define it again before you load the run, or "
                f'move it to a module, and put module:Class for "{flag[2:]}" in config.json.'
            )
        raise UserError(f"{flag}={name} cannot be imported ({error}). {remedy}") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{flag}={name} is not a subclass of tfm_paper.layers.{base.__name__}.")
    return found


def built(layer: Layer, *shapes: Shape) -> Layer:
    """Builds a layer for inputs of the given shapes, so that all its weights exist, and returns it.

    A user's custom layer is also called once on zeros, since in Keras its inner layers may create
    their weights only at their first call. Assembling the model makes no such call, and the
    optimizer must know every weight before training starts.
    """
    layer.build(*shapes)
    if not type(layer).__module__.startswith("tfm_paper."):
        layer(*(ops.zeros([size or 1 for size in shape]) for shape in shapes))
    return layer
