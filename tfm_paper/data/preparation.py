"""Prepares a run's corpus once, and finds it again until its inputs or settings change."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tfm_paper import storage
from tfm_paper.config import Config, CorpusConfig, VocabularyConfig
from tfm_paper.data.building import build, read_built_set
from tfm_paper.data.corpus import Corpus, MissingFileError, check_files, check_flags, find_corpus
from tfm_paper.data.manifest import Manifest, digest
from tfm_paper.data.report import Report
from tfm_paper.data.survey import Survey, survey
from tfm_paper.data.vocabulary import check_size, load_vocabulary
from tfm_paper.errors import UserError
from tfm_paper.run_dir import RunDir

log = logging.getLogger(__name__)

_START_ANEW = "To train on with a change, start a new --model_dir with --init_from={}."


@dataclass(frozen=True)
class PreparedData:
    shards: list[str]  # Paths for `read_shard`. Each is a fair sample of the corpus.
    pairs: int
    longest: int  # In pieces, on either side, with EOS.
    valid: list[tuple[str, str]]  # Never empty. Its sentences may pass max_length.
    test: list[tuple[str, str]]
    fingerprint: str  # Of the training ids.
    description: str
    report: Report


def check_corpus(config: Config) -> None:
    """The instant checks of the data flags and their paths."""
    check_flags(config)
    check_size(config.vocab_size)
    try:
        check_files(config)
    except MissingFileError:
        run = RunDir(config.model_dir)
        manifest = Manifest.read(run)
        if not (manifest and _knows_the_paths(config, run, manifest) and manifest.is_whole(run)):
            raise


def prepare(config: Config, *, frozen: bool = False) -> PreparedData:
    """Writes the run's vocabulary and data, unless they are there already.

    The caller holds the run's lock. `frozen` says that the run has checkpoints: its vocabulary
    then stays, and a change to what it trains on is refused before anything is written.
    """
    check_corpus(config)
    run = RunDir(config.model_dir)
    manifest = Manifest.read(run)
    if frozen:
        _check_same_settings(config, run, manifest)
    vocabulary = _fixed_vocabulary(config, run, manifest, frozen)
    ready = manifest if manifest and _suits(config, run, manifest, vocabulary) else None
    try:
        needs_files = not (ready and _knows_the_paths(config, run, ready))
        corpus = find_corpus(config, download=needs_files)
    except MissingFileError as error:
        if not ready:
            raise
        log.info("%s Going on with the data prepared in %s.", error, run.data)
        return _load(run, ready)
    inputs = corpus.digest(config)
    if ready and ready.inputs == inputs:
        return _load(run, ready)

    found = survey(corpus.train)
    if frozen and manifest:
        _check_same_pairs(corpus, found, run, manifest)
    with _draft_folder(run) as draft:
        built = build(corpus, found, config, vocabulary, draft)
        manifest = Manifest(
            flags=_values(config, CorpusConfig) | _values(config, VocabularyConfig),
            inputs=inputs,
            pairs=found.digest,
            holds_out=not corpus.valid,
            inherited=bool(config.init_from),
            vocabulary=digest(built.vocabulary),
            fingerprint=built.fingerprint,
            shards=built.shards,
            sizes={
                name: storage.size(os.path.join(draft, name)) for name in storage.list_dir(draft)
            },
            report=built.report,
        )
        manifest.publish(run, draft, built.vocabulary)
    return _load(run, manifest)


def _values(config: Config, group: type[CorpusConfig | VocabularyConfig]) -> dict[str, Any]:
    return {name: getattr(config, name) for name in group.names()}


def _suits(config: Config, run: RunDir, manifest: Manifest, vocabulary: bytes | None) -> bool:
    """Tells whether the prepared data will do, provided that the corpus has not changed."""
    return (
        _values(config, VocabularyConfig).items() <= manifest.flags.items()
        and (digest(vocabulary) == manifest.vocabulary if vocabulary else not manifest.inherited)
        and manifest.is_whole(run)
    )


def _knows_the_paths(config: Config, run: RunDir, manifest: Manifest) -> bool:
    """A path that the run already knows may have gone since. A new one may be mistyped."""
    flags = _values(config, CorpusConfig).items()
    return flags <= manifest.flags.items() or flags <= run.read_settings().items()


def _fixed_vocabulary(
    config: Config, run: RunDir, manifest: Manifest | None, frozen: bool
) -> bytes | None:
    """Returns the vocabulary that weights already depend on, if there are any."""
    if not (frozen or config.init_from):
        return None
    owner = run if frozen else RunDir(config.init_from)
    load_vocabulary(owner)
    model = storage.read(owner.vocabulary)
    if frozen and manifest and digest(model) != manifest.vocabulary:
        raise UserError(f"{run.vocabulary} is not the one that this run trained with. Restore it.")
    return model


def _check_same_settings(config: Config, run: RunDir, manifest: Manifest | None) -> None:
    saved = manifest.flags if manifest else run.read_settings()
    for name, value in _values(config, VocabularyConfig).items():
        if saved.get(name, value) != value:
            raise UserError(
                f"--{name}={value} differs from the {saved[name]} that {run.path} has trained "
                "with. Leave the flag out, or name a new --model_dir."
            )


def _check_same_pairs(corpus: Corpus, found: Survey, run: RunDir, manifest: Manifest) -> None:
    if found.digest != manifest.pairs:
        raise UserError(
            f"The pairs of {corpus.train.flags} are not those that {run.path} has trained on "
            f"({manifest.report.description}): the files differ, or --columns or the languages "
            f"do. {_START_ANEW.format(run.path)}"
        )
    if manifest.holds_out != (not corpus.valid):
        flags = corpus.valid.flags if corpus.valid else "--valid_file or --valid_source"
        raise UserError(
            f"Adding or removing {flags} changes which pairs are held out of training, and "
            f"{run.path} has begun to train. {_START_ANEW.format(run.path)}"
        )


@contextlib.contextmanager
def _draft_folder(run: RunDir) -> Iterator[str]:
    """Yields an empty local folder: beside the data if it can be, since /tmp is often small."""
    if storage.is_remote(run.path):
        with tempfile.TemporaryDirectory() as folder:
            yield folder
        return
    folder = os.path.join(run.path, ".data-draft")
    storage.remove(folder)  # What a killed process left.
    storage.make_dirs(folder)
    try:
        yield folder
    finally:
        storage.remove(folder)


def _load(run: RunDir, manifest: Manifest) -> PreparedData:
    report = manifest.report
    for warning in report.warnings:
        log.warning("%s", warning)
    return PreparedData(
        shards=[os.path.join(run.data, name) for name in manifest.shards],
        pairs=report.kept,
        longest=max(lengths[-1] for lengths in report.lengths.values()),
        valid=read_built_set(run.data, "valid"),
        test=read_built_set(run.data, "test"),
        fingerprint=manifest.fingerprint,
        description=report.description,
        report=report,
    )
