"""Parses a command line, and returns only the flags that the user gave.

`--flagfile=FILE` reads more flags from a file. If a flag is given twice, the last value usually
wins. Flags that name a file or may be repeated, such as `--train_file`, follow another rule. If
such a flag is on the command line, its values in flagfiles are ignored. Otherwise it takes its
values from the last flagfile that has it.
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

Given = dict[str, Any]  # The flags that the user gave, by name. Defaults are not included.
Fields = Sequence[dataclasses.Field[Any]]
Mentions = list[tuple[str, str]]  # Flag names with their values, in the order of writing.

_FLAGFILE = re.compile("--?flagfile(?:=(.*))?", re.DOTALL)
_DEFINE: dict[type, Callable[..., Any]] = {
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    bool: flags.DEFINE_boolean,
}


def parse(fields: Fields, arguments: Sequence[str]) -> Given:
    """Parses command-line arguments into a dict that holds only the flags that the user gave.

    Args:
        fields: The dataclass fields that declare the command's flags.
        arguments: The command line, without the program's name.

    Raises:
        UserError: If a flag is unknown or has a bad value, or if it takes one file and got two.
    """
    given, mentions = _parse_with_flagfiles(fields, arguments)
    for field in fields:
        values = [value for name, value in mentions if name == field.name]
        if not values:
            continue
        different = [value for value in values if value != values[0]]
        if different and not is_repeated(field):
            raise UserError(
                f"--{field.name} takes one file, and was given both {values[0]} and "
                f"{different[0]}. Keep one."
            )
        given[field.name] = tuple(values) if is_repeated(field) and len(values) > 1 else values[0]

    # --corpus_weights follows the order in which the corpora were given. If the two flags below are
    # mixed, a "" in `train_file` marks the position of each --train_source. For example,
    # `--train_source=a.en --train_file=b.tsv` gives `train_file=("", "b.tsv")`.
    corpus_flags = {"train_file", "train_source"}
    corpora = [(name, path) for name, path in mentions if name in corpus_flags and path]
    if {name for name, _ in corpora} == corpus_flags:
        given["train_file"] = tuple(path if name == "train_file" else "" for name, path in corpora)
    return given


def _parse_with_flagfiles(
    fields: Fields, arguments: Iterable[str], open_flagfiles: tuple[str, ...] = ()
) -> tuple[Given, Mentions]:
    """Parses a list of arguments, and recursively each file of flags that `--flagfile` names.

    The absl library can read such files too, but it would not tell which file each flag came from,
    and that decides which values override which.

    Args:
        fields: The dataclass fields that declare the command's flags.
        arguments: The arguments on the command line, or the lines of one flagfile.
        open_flagfiles: The flagfiles that are being read, to detect a file that includes itself.

    Returns:
        A dict of the ordinary flags' values, and a list of `(name, value)` for the flags that name
        files or may be repeated.
    """
    values = flags.FlagValues()
    direct: Mentions = []
    from_flagfiles: Mentions = []
    for field in fields:
        if is_repeated(field) or field.metadata["names_file"]:
            values[field.name] = _RecordingFlag(field.name, direct)
        else:
            _DEFINE[value_type(field)](field.name, None, "", flag_values=values)

    pending: list[str] = []  # The arguments since the last flagfile.
    arguments = iter(arguments)
    for argument in arguments:
        flagfile = _FLAGFILE.fullmatch(argument)
        if not flagfile:
            pending.append(argument)
            continue
        _parse_into(values, pending)
        pending = []
        path = flagfile[1] or next(arguments, "")
        real_path = os.path.realpath(path)
        if not path or real_path in open_flagfiles:
            raise UserError(f"--flagfile={path} must name a file that does not include itself.")
        stripped = (line.strip() for line in read_lines(path))
        lines = (line for line in stripped if line and not line.startswith(("#", "//")))
        given, mentions = _parse_with_flagfiles(fields, lines, (*open_flagfiles, real_path))
        for name, value in given.items():
            values[name].value = value
        from_flagfiles = _override(from_flagfiles, mentions)
    _parse_into(values, pending)
    given = {name: value for name, value in values.flag_values_dict().items() if value is not None}
    return given, _override(from_flagfiles, direct)


def _parse_into(values: flags.FlagValues, arguments: list[str]) -> None:
    """Parses arguments with absl, and raises `UserError` for a bad flag or a stray argument."""
    try:
        stray = values(["", *arguments])[1:]
    except flags.Error as error:
        raise UserError(f"{str(error).rstrip('.')} (see --help)") from error
    if stray:
        raise UserError(
            f"Unexpected argument {stray[0]!r}. Flags look like --name=value; "
            "put quotes round a value that holds a space or a *."
        )


def _override(old: Mentions, new: Mentions) -> Mentions:
    """Merges two lists of flag values. A flag that is in the new list loses all its old values."""
    overridden = {name for name, _ in new}
    return [(name, value) for name, value in old if name not in overridden] + new


class _RecordingFlag(flags.Flag):
    """An absl flag that appends each of its values to a shared list, to keep them all in order."""

    def __init__(self, name: str, mentions: Mentions) -> None:
        super().__init__(flags.ArgumentParser(), None, name, None, "")
        self._mentions = mentions

    def parse(self, argument: Any) -> None:
        self._mentions.append((self.name, argument))
