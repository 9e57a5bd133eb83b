"""How a dataclass field becomes a checked flag. The settings themselves are in `settings.py`."""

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
        most: A limit on the cost, which format 1 did not have. A saved value is lowered to it.
        names_class: Whether the value is `module:Class`, which `trust.py` must then allow.
        names_file: Whether the value is a file, which a second mention must not replace unseen.
    """
    bounds = {"least": least, "below": below, "most": most}
    names = {"names_class": names_class, "names_file": names_file}
    metadata = {"help": help, "choices": choices, **names, **bounds}
    return dataclasses.field(default=default, metadata=metadata)


def value_type(field: dataclasses.Field[Any]) -> type:
    """Returns `int` for a field of `int` or of `int | None`, and so on."""
    return (typing.get_args(field.type) or (field.type,))[0]


def is_repeated(field: dataclasses.Field[Any]) -> bool:
    return field.type in (OneOrMore, tuple[str, ...])


def each(value: OneOrMore) -> tuple[str, ...]:
    """Returns the values of a flag that may be repeated: none if it was not given."""
    return value if isinstance(value, tuple) else (value,) if value else ()


def checked(field: dataclasses.Field[Any], value: Any, *, saved: bool = False) -> Any:
    """Returns `value` as the field's plain type, or says what is wrong with it."""
    if not is_repeated(field):
        return _checked(field, value, saved)
    given = value if isinstance(value, list | tuple) else [value]
    values = tuple(_checked(field, one, saved) for one in given)
    return "".join(values) if field.type == OneOrMore and len(values) < 2 else values


def _checked(field: dataclasses.Field[Any], value: Any, saved: bool) -> Any:
    if value is None and field.default is None:
        return None
    kind, flag = value_type(field), f"--{field.name}={value}"
    choices, least, below = (field.metadata[key] for key in ("choices", "least", "below"))
    if not isinstance(value, _ACCEPTED[kind]):  # type: ignore[arg-type]
        raise UserError(f"--{field.name}={value!r} must be of type {kind.__name__}.")
    most = field.metadata["most"] or (_LARGEST if isinstance(value, int) else None)
    if most and most < value < math.inf:
        if not saved:
            raise UserError(f"{flag} must be at most {most:,}.")
        value = most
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
    """A group of settings, checked when it is made. Its docstring heads the group in `--help`."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, checked(field, getattr(self, field.name)))

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def of(cls, config: "Settings") -> dict[str, Any]:
        """Returns this group's part of a larger `config`, by name."""
        return {name: getattr(config, name) for name in cls.names()}

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {field.name: field.default for field in dataclasses.fields(cls)}
