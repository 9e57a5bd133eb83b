"""A run's prepared data: used again where it can be, and else built and moved into the run."""

import dataclasses
import functools
import logging
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfm_paper.config import Config, saved_settings
from tfm_paper.config.settings import LANGUAGES, VocabularyConfig
from tfm_paper.data import build, splits
from tfm_paper.data.checks import check_flags
from tfm_paper.data.corpus import Corpus, MissingFileError, check_files, find_corpus
from tfm_paper.data.manifest import Manifest, check_same_vocabulary, corpus_flags, digest
from tfm_paper.data.mixture import Mixture
from tfm_paper.data.report import Report
from tfm_paper.data.sample import take_sample
from tfm_paper.data.shards import fingerprint, read_shard
from tfm_paper.data.vocabulary import check_size
from tfm_paper.errors import UserError
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PreparedData:
    tokenizer: Tokenizer
    shards: list[str]  # Paths for `read_shard`. Each is a fair sample of one corpus.
    mixture: Mixture | None  # Of those shards, where there are several corpora.
    valid: list[tuple[str, str]]  # Never empty. Its sentences may pass max_length.
    test: list[tuple[str, str]]
    fingerprint: str  # Of the training ids.
    report: Report


def check_corpus(run: RunDir, config: Config) -> None:
    """The instant checks of the data flags and their paths."""
    check_flags(config)
    if not config.init_from:
        check_size(config.vocab_size)
    try:
        check_files(config)
    except MissingFileError:
        manifest = Manifest.read(run)
        if not (manifest and manifest.knows_the_paths(run, config)):
            raise


def with_languages(run: RunDir, config: Config, *, has_weights: bool = False) -> Config:
    """Fills in the languages that the flags leave open: the run's own, or else the labels'."""
    if config.source_lang and config.target_lang:
        return config

    def filled(known: dict[str, Any]) -> Config:
        found = {
            name: known[name] for name in LANGUAGES if known.get(name) and not getattr(config, name)
        }
        return dataclasses.replace(config, **found, from_labels=(*config.from_labels, *found))

    if has_weights:
        return filled(saved_settings(run))
    if manifest := Manifest.read(run):
        as_prepared = filled(manifest.flags)
        try:
            if find_corpus(as_prepared).digest(as_prepared) == manifest.inputs:
                return as_prepared
        except MissingFileError:
            return as_prepared
    return filled(dict(zip(LANGUAGES, find_corpus(config).languages(), strict=True)))


def prepare(
    run: RunDir,
    config: Config,
    *,
    has_weights: bool = False,
    before_publishing: Callable[[Manifest], None] = lambda _: None,
) -> PreparedData:
    """Writes the run's vocabulary and data, unless they are there. The caller holds its lock.

    If the run `has_weights`, its vocabulary stays, and a change to what it trains on is refused.
    Every refusal comes before anything in the run is replaced.
    """
    check_corpus(run, config)
    manifest = Manifest.read(run)
    if has_weights:
        check_same_vocabulary(manifest, run, config)
    owner = run.path if has_weights else config.init_from
    tokenizer = Tokenizer.load(owner) if owner else None
    ready = manifest if manifest and manifest.suits(config, tokenizer) else None
    damage = ready and ready.damage(run)
    try:
        needs_files = damage or not (ready and ready.knows_the_paths(run, config))
        corpus = find_corpus(config, download=bool(needs_files))
    except MissingFileError as error:
        if damage:
            raise UserError(f"{damage} To prepare it again, restore the corpus. {error}") from error
        if not ready:
            raise
        log.info("%s Going on with all three sets as they were prepared in %s.", error, run.data)
        return _load(run, ready, config)
    inputs = corpus.digest(config)
    if damage:
        log.warning("%s The data is prepared again.", damage)
    elif ready and ready.inputs == inputs:
        data = _load(run, ready, config)
        ready.note_the_paths(run, config)
        return data

    try:
        corpus.check_scripts()
        sample = take_sample(corpus.train)
        if has_weights and manifest:
            manifest.check_same_pairs(run, corpus, sample.digest)
        build_in = functools.partial(build.build, corpus, sample, config, tokenizer)
    except UserError:
        if damage or not (has_weights and ready and ready.has_the_training_files(corpus, config)):
            raise
        log.warning("This release reads the training files otherwise. The run keeps its own pairs.")
        build_in = functools.partial(build.with_other_sets, corpus, run, ready)
    # The shards are made on a local disk: beside the data if it can be, since /tmp is often small.
    beside = files.draft_folder(os.path.join(run.path, ".data-draft"))
    with tempfile.TemporaryDirectory() if files.is_remote(run.path) else beside as draft:
        tokenizer, shards, report, pairs = build_in(draft)
        paths = {name: os.path.join(draft, name) for name in files.list_dir(draft)}
        manifest = Manifest(
            flags=corpus_flags(config) | VocabularyConfig.of(config),
            inputs=inputs,
            pairs=pairs,
            holds_out=not corpus.valid,
            inherited=bool(config.init_from),
            vocabulary=tokenizer.digest,
            fingerprint=fingerprint(paths[name] for name in shards),
            shards=shards,
            sizes={name: os.path.getsize(path) for name, path in paths.items()},
            report=report,
            texts={name: digest(files.read(paths[name])) for name in paths if name not in shards},
        )
        _check_a_pair_fits(manifest, draft, config.batch_tokens)
        _check_the_corpus_survives(corpus, run, manifest)
        before_publishing(manifest)
        manifest.publish(run, draft, tokenizer.serialized)
    return _load(run, manifest, config)


def _check_a_pair_fits(manifest: Manifest, folder: str, batch_tokens: int) -> None:
    if manifest.report.longest <= batch_tokens:
        return
    shards = (read_shard(os.path.join(folder, name)) for name in manifest.shards)
    if not any(
        np.maximum(s.source_lengths, s.target_lengths).min() <= batch_tokens for s in shards
    ):
        raise UserError(f"No training pair fits in --batch_tokens={batch_tokens}. Raise it.")


def _check_the_corpus_survives(corpus: Corpus, run: RunDir, manifest: Manifest) -> None:
    """A run's stored sets are plain text, so users edit them, and name them as a corpus."""
    corpus_files = {
        os.path.realpath(file) for pairs in corpus.sets if pairs for file in pairs.files
    }
    for name, expected in manifest.texts.items():
        path = os.path.join(run.data, name)
        if os.path.realpath(path) in corpus_files and digest(files.read(path)) != expected:
            raise UserError(
                f"{path} is one of the corpus's files, and preparing would overwrite it. "
                "Copy it out of the run, and name the copy."
            )


def _load(run: RunDir, manifest: Manifest, config: Config) -> PreparedData:
    _check_a_pair_fits(manifest, run.data, config.batch_tokens)
    for warning in manifest.report.warnings:
        log.warning("%s", warning)
    report = manifest.report
    corpora = [{f"{run.data}/{name}": n for name, n in p.shards.items()} for p in report.corpora]
    return PreparedData(
        tokenizer=Tokenizer.load(run.path),
        shards=[os.path.join(run.data, name) for name in manifest.shards],
        mixture=Mixture(corpora, report.shares(config.weights)) if corpora else None,
        valid=splits.read_stored(run.data, "validation"),
        test=splits.read_stored(run.data, "test"),
        fingerprint=manifest.fingerprint,
        report=report,
    )
