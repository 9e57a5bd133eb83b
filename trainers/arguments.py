"""From a command line and its flagfiles to the flags that the user gave.

For most flags the last value wins. Those that name files, and those that may be repeated, keep all
the values of one place: the command line's, or else those of the last flagfile that has the flag.
"""

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from absl import flags

from tfm_paper.config.flags import is_repeated, value_type
from tfm_paper.errors import UserError
from tfm_paper.text.reading import read_lines

Given = dict[str, Any]  # By name, without the defaults.
Fields = Sequence[dataclasses.Field[Any]]
Mentions = list[tuple[str, str]]  # Names and values, in the order in which they were written.

_FLAGFILE = re.compile("--?flagfile(?:=(.*))?", re.DOTALL)
_DEFINE: dict[type, Callable[..., Any]] = {
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    bool: flags.DEFINE_boolean,
}


def parse(fields: Fields, arguments: Sequence[str]) -> Given:
    given, mentions = _with_flagfiles(fields, arguments)
    for field in fields:
        values = [value for name, value in mentions if name == field.name]
        if len(set(values)) > 1 and not is_repeated(field):
            raise UserError(
                f"--{field.name} takes one file, and was given both {values[0]} and "
                f"{next(value for value in values if value != values[0])}. Keep one."
            )
        if values:
            given[field.name] = tuple(values) if values[1:] and is_repeated(field) else values[0]
    # Weights follow the order of the corpora, whichever flag names each. See `data/corpus.py`.
    corpora = [(n, value) for n, value in mentions if n in ("train_file", "train_source") and value]
    if len(dict(corpora)) > 1:
        given["train_file"] = tuple(value if n == "train_file" else "" for n, value in corpora)
    return given


def _with_flagfiles(
    fields: Fields, arguments: Iterable[str], within: tuple[str, ...] = ()
) -> tuple[Given, Mentions]:
    """absl would splice the flagfiles in, and so lose where each flag came from."""
    values, own, inherited = flags.FlagValues(), Mentions(), Mentions()
    for field in fields:
        if is_repeated(field) or field.metadata["names_file"]:
            values[field.name] = _Recorded(field.name, own)
        else:
            _DEFINE[value_type(field)](field.name, None, "", flag_values=values)
    waiting, arguments = list[str](), iter(arguments)
    for argument in arguments:
        if not (found := _FLAGFILE.fullmatch(argument)):
            waiting.append(argument)
            continue
        _set(values, waiting)
        path, waiting = found[1] or next(arguments, ""), []
        if not path or (real := os.path.realpath(path)) in within:
            raise UserError(f"--flagfile={path} must name a file that does not include itself.")
        lines = filter(None, map(str.strip, read_lines(path)))
        lines = filter(lambda line: not line.startswith(("#", "//")), lines)
        given, mentions = _with_flagfiles(fields, lines, (*within, real))
        for name, value in given.items():
            values[name].value = value
        inherited = _replaced(inherited, mentions)
    _set(values, waiting)
    given = {name: value for name, value in values.flag_values_dict().items() if value is not None}
    return given, _replaced(inherited, own)


def _set(values: flags.FlagValues, arguments: list[str]) -> None:
    try:
        stray = values(["", *arguments])[1:]
    except flags.Error as error:
        raise UserError(f"{str(error).rstrip('.')} (see --help)") from error
    if stray:
        raise UserError(
            f"Unexpected argument {stray[0]!r}. Flags look like --name=value; "
            "put quotes round a value that holds a space or a *."
        )


def _replaced(old: Mentions, new: Mentions) -> Mentions:
    return [mention for mention in old if mention[0] not in dict(new)] + new


class _Recorded(flags.Flag):
    def __init__(self, name: str, mentions: Mentions) -> None:
        super().__init__(flags.ArgumentParser(), None, name, None, "")
        self._mentions = mentions

    def parse(self, argument: Any) -> None:
        self._mentions.append((self.name, argument))
