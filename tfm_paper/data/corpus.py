"""From the data flags to a corpus: its training, validation and test sets."""

import glob
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tfm_paper.data import catalogue, demo
from tfm_paper.data.formats import read_pairs
from tfm_paper.data.formats.aligned import read_aligned
from tfm_paper.data.formats.columns import parse_columns
from tfm_paper.data.pairs import Pair
from tfm_paper.errors import UserError
from tfm_paper.languages import language_code
from tfm_paper.settings import CorpusConfig
from tfm_paper.text import check_encoding, shown

SPLITS = ("train", "valid", "test")


class MissingFileError(UserError):
    """A file of the corpus is not there. A run that is already prepared can do without it."""


@dataclass(frozen=True)
class PairSet:
    """One set of a corpus. It can be read again and again, and is never held in memory."""

    flags: str  # The flags that chose it, for messages.
    files: list[str]
    read: Callable[[], Iterator[Pair]]


@dataclass(frozen=True)
class Corpus:
    description: str
    train: PairSet
    valid: PairSet | None
    test: PairSet | None
    words: frozenset[str] = frozenset()  # Those of unspaced text, where they are known.

    def digest(self, config: CorpusConfig) -> str:
        """Changes with anything that could change the pairs, and costs no parsing."""
        parts: list[object] = [config.columns, config.encoding]
        parts += [config.source_lang, config.target_lang]
        for pairs in (self.train, self.valid, self.test):
            # A set without files is the demo's, which is small.
            parts.append(pairs and ([*map(_file_digest, pairs.files)] or [*pairs.read()]))
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def check_flags(config: CorpusConfig) -> None:
    """Refuses data flags that contradict each other."""
    check_encoding(config.encoding)
    parse_columns(config.columns)
    for split in SPLITS:
        source, target, file = _values(config, split)
        if bool(source) != bool(target):
            given, lacking = ("source", "target") if source else ("target", "source")
            raise UserError(
                f"--{split}_{given} needs --{split}_{lacking}. "
                f"One file with both languages goes in --{split}_file."
            )
        if source and file:
            raise UserError(f"Give --{split}_file or --{split}_source with its target, not both.")
        if (source or file) and config.is_demo:
            raise UserError(
                f"--{split}_{'file' if file else 'source'} needs a training set too: "
                "--train_file, --train_source with --train_target, or --dataset."
            )
    if config.dataset and any(_values(config, "train")):
        raise UserError("Give --dataset or training files of your own, not both.")
    if config.dataset:
        catalogue.check_languages(config)
    elif config.data_dir and config.is_demo:
        raise UserError("--data_dir needs --dataset. For your own files, see --train_file.")
    if config.columns and not any(_values(config, split)[2] for split in SPLITS):
        raise UserError("--columns chooses among the columns of --train_file, which is not given.")
    languages = map(language_code, (config.source_lang, config.target_lang))
    if config.is_demo and [*languages] != ["zh", "en"]:
        raise UserError(
            "The built-in demo is Chinese to English. For another --source_lang or --target_lang, "
            "name a corpus with --dataset, --train_file, or --train_source and --train_target."
        )


def check_files(config: CorpusConfig) -> None:
    """Refuses a path that leads to no file. The files of --dataset can still be fetched."""
    for split in SPLITS:
        _own_set(config, split)


def find_corpus(config: CorpusConfig, *, download: bool = True) -> Corpus:
    """Returns the corpus that the flags name, after fetching what --dataset lacks."""
    if config.is_demo:
        sets = [_demo_set(pairs) for pairs in demo.generate()]
        return Corpus(demo.DESCRIPTION, sets[0], sets[1], sets[2], demo.words())
    train, valid, test = (_own_set(config, split) for split in SPLITS)
    if train:
        names = [shown(os.path.basename(path)) for path in train.files]
        name = ", ".join(names[:2]) + (f" and {len(names) - 2} more" if names[2:] else "")
    else:
        if not download and not catalogue.is_complete(config):
            raise MissingFileError(f"The files of --dataset={config.dataset} are not there.")
        name, flags = config.dataset, f"--dataset={config.dataset}"
        sets = [_aligned_set(flags, *sides, "") for sides in catalogue.fetch(config)]
        train, valid, test = sets[0], valid or sets[1], test or sets[2]
    if config.source_lang and config.target_lang:
        name += f" ({config.source_lang}-{config.target_lang})"
    return Corpus(name, train, valid, test)


def _values(config: CorpusConfig, split: str) -> list[str]:
    return [getattr(config, f"{split}_{kind}") for kind in ("source", "target", "file")]


def _own_set(config: CorpusConfig, split: str) -> PairSet | None:
    source, target, file = _values(config, split)
    if file:
        paths = _expand(flag := f"--{split}_file", file)
        return PairSet(flag, paths, lambda: (p for path in paths for p in read_pairs(path, config)))
    if not source:
        return None
    sources, targets = _expand(f"--{split}_source", source), _expand(f"--{split}_target", target)
    flags = f"--{split}_source and --{split}_target"
    if len(sources) != len(targets):
        raise UserError(
            f"{flags} name {len(sources)} and {len(targets)} files. "
            "Each source file needs its translation, in the same order."
        )
    return _aligned_set(flags, sources, targets, config.encoding)


def _aligned_set(flags: str, sources: list[str], targets: list[str], encoding: str) -> PairSet:
    def read() -> Iterator[Pair]:
        for source, target in zip(sources, targets, strict=True):
            yield from read_aligned(source, target, encoding)

    return PairSet(flags, sources + targets, read)


def _demo_set(pairs: list[tuple[str, str]]) -> PairSet:
    numbered = [Pair(*pair, "demo", line) for line, pair in enumerate(pairs, 1)]
    return PairSet("the synthetic demo corpus", [], lambda: iter(numbered))


def _expand(flag: str, value: str) -> list[str]:
    """Returns the files of a flag. A name that exists is taken as it is, commas and all."""
    whole = os.path.exists(os.path.expanduser(value))
    paths: list[str] = []
    for part in [value] if whole else filter(None, map(str.strip, value.split(","))):
        pattern = os.path.expanduser(part)
        found = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
        if part == "-" or not all(os.path.isfile(path) or os.path.isdir(path) for path in found):
            raise UserError(f"{flag}={part} is a pipe, and a corpus is read twice. Save it first.")
        if not found:
            raise MissingFileError(f"{flag}: there is no file {part}.")
        paths += filter(os.path.isfile, found)
        if not any(map(os.path.isfile, found)):
            raise UserError(f"{flag}={part} is a folder. Name its files, as in '{part}/*.txt'.")
    if not paths:
        raise UserError(f"{flag}={value} names no file.")
    return paths


def _file_digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
