"""Pairs from memory. They become aligned files in the run, and then go the way of any corpus.

So a generator is read once, and the command can resume the run without the program that began it.
"""

import contextlib
import hashlib
import os
import re
import reprlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Set

import platformdirs

from tfm_paper.config import Config, saved_settings, with_corpus
from tfm_paper.data.corpus import files_named
from tfm_paper.data.pairs import make_pair
from tfm_paper.errors import UserError
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.characters import SURROGATES

Pairs = Iterable[tuple[str, str]]

_SIDES = ("source", "target")
# The digest keeps other pairs, which a run may yet refuse, from replacing its own.
_NAME = re.compile(r"(valid_)?pairs-[0-9a-f]{12}\.(source|target)")


@contextlib.contextmanager
def as_files(config: Config, pairs: Pairs | None, valid_pairs: Pairs | None) -> Iterator[Config]:
    """Yields the settings with files for the pairs. If the run refuses those, they go again."""
    if pairs is None and valid_pairs is None:
        yield config
        return
    run, flags = RunDir(config.model_dir), dict[str, str]()
    folder = run.pairs
    if files.is_remote(run.path):  # A corpus is read from a local disk.
        folder = os.path.join(platformdirs.user_cache_dir("tfm-paper"), "pairs")
    there_before = {os.path.join(folder, name) for name in files.list_dir(folder)}
    try:
        for split, name, given in ("train", "pairs", pairs), ("valid", "valid_pairs", valid_pairs):
            if given is not None:
                _check_no_rival(config, split, name)
                paths = _write(given, folder, name)
                flags |= {f"{split}_{side}": path for side, path in paths.items()}
        yield with_corpus(config, **flags)
    finally:
        for flag, path in flags.items():
            if path not in there_before and path != saved_settings(run).get(flag):
                files.remove(path)
        if files.is_empty_folder(folder):
            files.remove(folder)


def _check_no_rival(config: Config, split: str, name: str) -> None:
    named = [path for paths in files_named(config, split) for path in paths]
    others = [path for path in named if not _NAME.fullmatch(os.path.basename(path))]
    if others or (config.dataset and split == "train"):
        raise UserError(
            f"Give {name}= or name a corpus in the settings, not both. "
            f"They name {', '.join(others) or config.dataset}."
        )


def _write(pairs: Pairs, folder: str, name: str) -> dict[str, str]:
    """Returns the path of each side. The byte-order mark keeps `--encoding` from applying."""
    files.make_dirs(folder)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".draft-") as draft:
        digest, drafts = hashlib.sha256(), [os.path.join(draft, side) for side in _SIDES]
        with (
            open(drafts[0], "w", encoding="utf-8-sig") as sources,
            open(drafts[1], "w", encoding="utf-8-sig") as targets,
        ):
            for source, target in _lines(pairs, name):
                sources.write(source)
                targets.write(target)
                digest.update(f"{source}{target}".encode())
        paths = {s: os.path.join(folder, f"{name}-{digest.hexdigest()[:12]}.{s}") for s in _SIDES}
        for written, path in zip(drafts, paths.values(), strict=True):
            os.replace(written, path)
    return paths


def _lines(pairs: Pairs, name: str) -> Iterator[tuple[str, str]]:
    number = 0
    for number, pair in enumerate(pairs, 1):
        in_order = isinstance(pair, Iterable) and not isinstance(pair, str | Mapping | Set)
        texts = [*pair] if in_order else []
        if len(texts) != 2 or not all(isinstance(text, str) for text in texts):
            raise UserError(
                f"Item {number:,} of {name}= is {reprlib.repr(pair)}, and must be two strings: "
                "(source, target)."
            )
        source, target = (SURROGATES.sub("\ufffd", text) for text in texts)
        clean = make_pair(source, target, name, number)  # Each side must be one line.
        yield f"{clean.source}\n", f"{clean.target}\n"
    if not number:
        raise UserError(f"{name}= is empty. A generator, or a zip, can be read only once.")
