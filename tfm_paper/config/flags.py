"""Turns a dataclass field into a flag with help and checks. `settings.py` declares the fields."""

import dataclasses
import math
import numbers
import os
import typing
from typing import Any

from tfm_paper.errors import UserError

_ACCEPTED = {int: numbers.Integral, float: numbers.Real, str: (str, os.PathLike), bool: bool}
_LARGEST = 10**18  # Of any whole number, so that it fits in 64 bits.

OneOrMore = str | tuple[str, ...]  # A flag that may be repeated. Given once, it is a plain string.


def setting(
    default: Any,
    help: str,
    *,
    choices: tuple[str, ...] = (),
    least: float | None = None,
    below: float | None = None,
    most: int | None = None,
    names_class: bool = False,
    names_file: bool = False,
) -> Any:
    """Declares a dataclass field that is also a flag and an entry of `config.json`.

    Args:
        least: The smallest value that is allowed.
        below: A bound that the value must stay under.
        most: The largest value that is allowed.
        names_class: Whether the value names a class to import, as `module:Class`. Importing runs
            code, so `runs/trust.py` checks such settings.
        names_file: Whether the value is a path. Such a flag is refused if it is given twice.
    """
    bounds = {"least": least, "below": below, "most": most}
    names = {"names_class": names_class, "names_file": names_file}
    metadata = {"help": help, "choices": choices, **names, **bounds}
    return dataclasses.field(default=default, metadata=metadata)


def value_type(field: dataclasses.Field[Any]) -> type:
    """Returns the type of one value of a setting: `int` for both `int` and `int | None`."""
    return (typing.get_args(field.type) or (field.type,))[0]


def is_repeated(field: dataclasses.Field[Any]) -> bool:
    return field.type in (OneOrMore, tuple[str, ...])


def each(value: OneOrMore) -> tuple[str, ...]:
    """Returns the values of a repeatable flag as a tuple, which is empty if it was not given."""
    if isinstance(value, tuple):
        return value
    return (value,) if value else ()


def checked(field: dataclasses.Field[Any], value: Any) -> Any:
    """Converts a value to a setting's type. Raises `UserError` if the setting does not allow it."""
    if not is_repeated(field):
        return _checked(field, value)
    given = value if isinstance(value, list | tuple) else [value]
    values = tuple(_checked(field, one) for one in given)
    return "".join(values) if field.type == OneOrMore and len(values) < 2 else values


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    if value is None and field.default is None:
        return None
    kind = value_type(field)
    flag = f"--{field.name}={value}"
    choices = field.metadata["choices"]
    least, below = field.metadata["least"], field.metadata["below"]
    if not isinstance(value, _ACCEPTED[kind]):  # type: ignore[arg-type]
        raise UserError(f"--{field.name}={value!r} must be of type {kind.__name__}.")
    most = field.metadata["most"] or (_LARGEST if isinstance(value, int) else None)
    if most and most < value < math.inf:
        raise UserError(f"{flag} must be at most {most:,}.")
    if least is not None and value < least:
        raise UserError(f"{flag} must be at least {least}.")
    value = kind(value)
    if choices and value not in choices:
        raise UserError(f"{flag} is not one of: {', '.join(filter(None, choices))}.")
    if kind is float and not math.isfinite(value):
        raise UserError(f"{flag} must be a finite number.")
    if below is not None and value >= below:
        raise UserError(f"{flag} must be below {below}.")
    return value


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The base class of a group of settings. It checks each value when an instance is created.

    The first line of a subclass's docstring is that group's heading in `--help`.
    """

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, checked(field, getattr(self, field.name)))

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def of(cls, config: "Settings") -> dict[str, Any]:
        """Returns the values in `config` of the settings that this class declares, by name.

        For example, `ModelConfig.of(config)` is a dictionary of only the model's settings.
        """
        return {name: getattr(config, name) for name in cls.names()}

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {field.name: field.default for field in dataclasses.fields(cls)}
