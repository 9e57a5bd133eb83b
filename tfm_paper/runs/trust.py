"""Keeps a run that someone else made from executing its own code, unless `--trust_code` is given.

A run's settings may name a custom class, but not one whose source file lies in the run's folder.
"""

import dataclasses
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from tfm_paper.config import Config
from tfm_paper.errors import UserError
from tfm_paper.text.characters import truncate

_trusted = False


class UntrustedCode(UserError):
    """The error for a run that would execute code which came with it, without `--trust_code`."""


def trust_code() -> None:
    """Allows code that came with a run to be executed, as the `--trust_code` flag asks."""
    global _trusted
    _trusted = True


def is_code_trusted() -> bool:
    return _trusted


def check_classes(config: Config) -> None:
    """Refuses a custom class if importing it would execute a file inside the run's folder."""
    folder = Path(config.model_dir).expanduser().resolve()
    for field in dataclasses.fields(config):
        if not (field.metadata["names_class"] and (name := getattr(config, field.name))):
            continue
        if _trusted:
            sys.path += {str(folder)} - {*sys.path}
        elif file := next((file for file in _files_to_run(name) if _is_in(file, folder)), None):
            raise UntrustedCode(
                f"The run's --{field.name}={truncate(name)} would run {file}, which is inside the "
                "run's own folder. If you trust that code, pass --trust_code, or in Python import "
                "the class first."
            )


def _files_to_run(name: str) -> Iterator[str]:
    """Yields the files that importing `package.module:Class` would execute, and executes none."""
    parts = name.partition(":")[0].split(".")
    within: list[str] = []
    for depth, part in enumerate(parts, 1):
        if module := sys.modules.get(".".join(parts[:depth])):
            within = list(getattr(module, "__path__", []))
            continue
        if not part:
            return
        find_inner = importlib.machinery.PathFinder.find_spec
        if not (spec := importlib.util.find_spec(part) if depth == 1 else find_inner(part, within)):
            return
        if spec.has_location and spec.origin:
            yield spec.origin
        # Not the spec's own list: that of a folder without `__init__.py` renews itself by name.
        inner = [os.path.join(place, part) for place in within]
        within = inner if depth > 1 else list(spec.submodule_search_locations or [])


def _is_in(file: str, folder: Path) -> bool:
    """Whether a file lies in a folder, either itself or as the target of a symbolic link.

    Both count because a download cache, such as Hugging Face's, stores every file as a link.
    """
    parents = [*Path(file).absolute().parents, *Path(file).resolve().parents]
    return any(parent.resolve() == folder for parent in parents)
