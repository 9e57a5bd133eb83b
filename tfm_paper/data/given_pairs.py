"""Saves the sentence pairs that a Python program passes to `train()` as ordinary corpus files.

Preparing a corpus reads it more than once, which a generator does not allow. The files also let the
`train` command resume the run without the program that began it.
"""

import contextlib
import hashlib
import os
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Set

import platformdirs

from tfm_paper.config import Config
from tfm_paper.config.saved import saved_settings
from tfm_paper.data.corpus import files_named
from tfm_paper.data.pairs import make_pair
from tfm_paper.errors import UserError
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.characters import SURROGATES

Pairs = Iterable[tuple[str, str]]

_SIDES = ("source", "target")
# A hash is in each name, so new pairs, which the run may still refuse, never overwrite the old.
_NAME = re.compile(r"(valid_)?pairs-[0-9a-f]{12}\.(source|target)")


@contextlib.contextmanager
def as_files(config: Config, pairs: Pairs | None, valid_pairs: Pairs | None) -> Iterator[Config]:
    """Writes sentence pairs to files, and yields a `Config` that names those files as the corpus.

    When the `with` block ends, the new files are removed, unless the run's `config.json` names them
    by then.
    """
    if pairs is None and valid_pairs is None:
        yield config
        return
    run = RunDir(config.model_dir)
    flags: dict[str, str] = {}
    folder = run.pairs
    if files.is_remote(run.path):  # A corpus is read from a local disk.
        folder = os.path.join(platformdirs.user_cache_dir("tfm-paper"), "pairs")
    there_before = {os.path.join(folder, name) for name in files.list_dir(folder)}
    try:
        for split, name, given in ("train", "pairs", pairs), ("valid", "valid_pairs", valid_pairs):
            if given is not None:
                _check_no_other_corpus(config, split, name)
                paths = _write(given, folder, name)
                flags |= {f"{split}_{side}": path for side, path in paths.items()}
        yield _with_files(config, flags)
    finally:
        for flag, path in flags.items():
            if path not in there_before and path != saved_settings(run).get(flag):
                files.remove(path)
        if files.is_empty_folder(folder):
            files.remove(folder)


def _check_no_other_corpus(config: Config, split: str, name: str) -> None:
    named = [path for paths in files_named(config, split) for path in paths]
    others = [path for path in named if not _NAME.fullmatch(os.path.basename(path))]
    if others or (config.dataset and split == "train"):
        raise UserError(
            f"Give {name}= or name a corpus in the settings, not both. "
            f"They name {', '.join(others) or config.dataset}."
        )


def _with_files(config: Config, paths: dict[str, str]) -> Config:
    """Returns the settings with the given corpus paths, such as `train_source`, filled in.

    A `Config` that names no corpus takes its languages and number of steps from the built-in demo.
    Those are reset to their defaults, since they do not suit the user's pairs.
    """
    settings = Config.of(config)
    if config.is_demo:
        for name in ("from_corpus", *config.from_corpus):
            del settings[name]
    return Config(**settings | paths)


def _write(pairs: Pairs, folder: str, name: str) -> dict[str, str]:
    """Writes sentence pairs as a source file and a target file, and returns the two paths.

    Each file starts with a UTF-8 byte-order mark, so that it is read back as UTF-8 whatever
    `--encoding` says.
    """
    digest = hashlib.sha256()
    with files.atomic_writes(folder, last=name, shared=True) as draft:
        with (
            open(f"{draft}/source", "w", encoding="utf-8-sig") as sources,
            open(f"{draft}/target", "w", encoding="utf-8-sig") as targets,
        ):
            for source, target in _lines(pairs, name):
                sources.write(source)
                targets.write(target)
                digest.update(f"{source}{target}".encode())
        stem = f"{name}-{digest.hexdigest()[:12]}"
        for side in _SIDES:
            files.rename(f"{draft}/{side}", f"{draft}/{stem}.{side}")
    return {side: os.path.join(folder, f"{stem}.{side}") for side in _SIDES}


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
