"""From a corpus to a vocabulary and shards of ids: the stages, in the order that data passes."""

import itertools
import logging
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tfm_paper import storage
from tfm_paper.config import Config
from tfm_paper.data import filters, splits
from tfm_paper.data.corpus import Corpus, MissingFileError, check_files, check_flags, find_corpus
from tfm_paper.data.encode import encode, encode_batches
from tfm_paper.data.manifest import Manifest, check_same_vocabulary, digest
from tfm_paper.data.sample import Sample, take_sample
from tfm_paper.data.shards import ShardWriter, fingerprint, read_shard
from tfm_paper.data.statistics import Report, Statistics
from tfm_paper.data.vocabulary import check_size, learn_vocabulary
from tfm_paper.errors import UserError
from tfm_paper.progress_bar import progress_bar
from tfm_paper.run_dir import RunDir
from tfm_paper.settings import CorpusConfig, VocabularyConfig
from tfm_paper.tokenizer import Tokenizer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PreparedData:
    tokenizer: Tokenizer
    shards: list[str]  # Paths for `read_shard`. Each is a fair sample of the corpus.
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

    sample = take_sample(corpus.train)
    if has_weights and manifest:
        manifest.check_same_pairs(run, corpus, sample.digest)
    # The shards are made on a local disk: beside the data if it can be, since /tmp is often small.
    beside = storage.draft_folder(os.path.join(run.path, ".data-draft"))
    with tempfile.TemporaryDirectory() if storage.is_remote(run.path) else beside as draft:
        tokenizer, shards, report = _build(corpus, sample, config, tokenizer, draft)
        paths = {name: os.path.join(draft, name) for name in storage.list_dir(draft)}
        manifest = Manifest(
            flags=CorpusConfig.of(config) | VocabularyConfig.of(config),
            inputs=inputs,
            pairs=sample.digest,
            holds_out=not corpus.valid,
            inherited=bool(config.init_from),
            vocabulary=tokenizer.digest,
            fingerprint=fingerprint(paths[name] for name in shards),
            shards=shards,
            sizes={name: os.path.getsize(path) for name, path in paths.items()},
            report=report,
            texts={name: digest(storage.read(paths[name])) for name in paths if name not in shards},
        )
        _check_a_pair_fits(manifest, draft, config.batch_tokens)
        _check_the_corpus_survives(corpus, run, manifest)
        before_publishing(manifest)
        manifest.publish(run, draft, tokenizer.serialized)
    return _load(run, manifest, config)


def _build(
    corpus: Corpus, sample: Sample, config: Config, tokenizer: Tokenizer | None, folder: str
) -> tuple[Tokenizer, list[str], Report]:
    """Holds pairs out, learns a vocabulary unless there is one, and encodes into `folder`."""
    if not sample.whole:
        raise splits.no_pairs(corpus.train, sample.read)
    sets, warnings = splits.read_given(corpus)
    held_out = [] if corpus.valid else splits.hold_out(sample.pairs)
    held_sources = {pair.source for pair in held_out}
    if not tokenizer:
        log.info("Learning a vocabulary of at most %s pieces", f"{config.vocab_size:,}")
        seen = [pair for pair in sample.pairs if pair.source not in held_sources]
        sentences = [text for pair in seen for text in (pair.source, pair.target)]
        tokenizer = learn_vocabulary(sentences, config.vocab_size, corpus.words)
    if not corpus.valid:
        faults = filters.find_faults(encode(held_out, tokenizer), config.max_length)
        fit = list(itertools.compress(held_out, filters.faultless(faults)))
        sets = {"validation": fit or held_out or sample.pairs[:1]} | sets

    sizes = {name: len(pairs) for name, pairs in sets.items()}
    report = Report(corpus.description, len(tokenizer), sizes, warnings)
    counts = Statistics(report, sets, config.max_length)
    writer = ShardWriter(folder, sample.whole, len(tokenizer))
    with progress_bar("Encoding the corpus", "pairs", sample.read) as bar:
        for pairs, ids in encode_batches(corpus.train.read(), tokenizer):
            faults = filters.find_faults(ids, config.max_length)
            keep = filters.faultless(faults)
            keep &= np.array([pair.source not in held_sources for pair in pairs])
            counts.add(pairs, ids, faults, keep)
            writer.add(ids.select(keep))
            bar.update(len(pairs))
    counts.finish()
    misfits = counts.misfits(tokenizer) if config.init_from else []
    warnings += misfits
    if not report.kept or 2 * sum(report.dropped.values()) > report.read:
        cause = max(report.dropped, key=report.dropped.__getitem__)
        raise UserError(
            f"Most of the {report.read:,} pairs of {corpus.train.flags} cannot be trained on: "
            f"{report.causes()}. {' '.join([filters.REMEDIES[cause], *misfits])}"
        )
    splits.store(sets, folder)
    return tokenizer, writer.finish(), report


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
    sets = filter(None, (corpus.train, corpus.valid, corpus.test))
    files = {os.path.realpath(file) for pairs in sets for file in pairs.files}
    for name, expected in manifest.texts.items():
        path = os.path.join(run.data, name)
        if os.path.realpath(path) in files and digest(storage.read(path)) != expected:
            raise UserError(
                f"{path} is one of the corpus's files, and preparing would overwrite it. "
                "Copy it out of the run, and name the copy."
            )


def _load(run: RunDir, manifest: Manifest, config: Config) -> PreparedData:
    _check_a_pair_fits(manifest, run.data, config.batch_tokens)
    for warning in manifest.report.warnings:
        log.warning("%s", warning)
    return PreparedData(
        tokenizer=Tokenizer.load(run.path),
        shards=[os.path.join(run.data, name) for name in manifest.shards],
        valid=splits.read_stored(run.data, "validation"),
        test=splits.read_stored(run.data, "test"),
        fingerprint=manifest.fingerprint,
        report=manifest.report,
    )
