"""From a corpus to a vocabulary and shards of ids: the stages, in the order that data passes."""

import dataclasses
import itertools
import logging
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tfm_paper.config import Config
from tfm_paper.data import filters, splits
from tfm_paper.data.corpus import Corpus, PairSet
from tfm_paper.data.corpus_warnings import find_warnings
from tfm_paper.data.encode import encode, encode_batches
from tfm_paper.data.manifest import Manifest
from tfm_paper.data.pairs import Pair
from tfm_paper.data.report import Part, Report
from tfm_paper.data.sample import Sample
from tfm_paper.data.shards import ShardWriter, read_shard
from tfm_paper.data.statistics import Overlap, Statistics
from tfm_paper.data.vocabulary import learn_vocabulary
from tfm_paper.errors import UserError
from tfm_paper.progress_bar import progress_bar
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)


class Built(NamedTuple):
    tokenizer: Tokenizer
    shards: list[str]  # Their names in the folder.
    report: Report
    pairs: str  # A digest of the training text.


def build(
    corpus: Corpus, sample: Sample, config: Config, tokenizer: Tokenizer | None, folder: str
) -> Built:
    """Holds pairs out, learns a vocabulary unless there is one, and encodes into `folder`."""
    for train, read, whole in zip(corpus.train, sample.read, sample.whole, strict=True):
        if not whole:
            raise splits.no_pairs(train, read)
    sets, warnings = splits.read_given(corpus)
    held_out = [] if corpus.valid else splits.hold_out(sample.pairs)
    if not tokenizer:
        log.info("Learning a vocabulary of at most %s pieces", f"{config.vocab_size:,}")
        sources = {pair.source for pair in held_out}
        sentences = [
            text for pair in sample.pairs if pair.source not in sources for text in pair[:2]
        ]
        tokenizer = learn_vocabulary(sentences, config.vocab_size, corpus.words)
    if not corpus.valid:
        faults = filters.find_faults(encode(held_out, tokenizer), config.max_length)
        fit = list(itertools.compress(held_out, filters.faultless(faults)))
        sets = {"validation": fit or held_out or sample.pairs[:1]} | sets
    sets = {name: list(_spelt_for(tokenizer, pairs)) for name, pairs in sets.items()}
    splits.store(sets, folder)

    report = Report(corpus.description, len(tokenizer), splits.sizes(sets), warnings)
    counts, shards = Statistics(report, sets, config.max_length), list[str]()
    held_sources = {pair.source for pair in _spelt_for(tokenizer, held_out)}
    with progress_bar("Encoding the corpus", "pairs", sum(sample.read)) as bar:
        for train, whole in zip(corpus.train, sample.whole, strict=True):
            writer, part = ShardWriter(folder, whole, len(tokenizer)), Part(train.name)
            for pairs, ids in encode_batches(_spelt_for(tokenizer, train.read()), tokenizer):
                faults = filters.find_faults(ids, config.max_length)
                keep = filters.faultless(faults)
                keep &= np.array([pair.source not in held_sources for pair in pairs])
                warnings += [] if part.read else find_warnings(pairs)
                counts.add(part, pairs, ids, faults, keep)
                writer.add(ids.take(np.flatnonzero(keep)))
                bar.update(len(pairs))
            part.shards = writer.finish(first=len(shards))
            shards += part.shards
            misfits = counts.misfits(tokenizer) if config.init_from else []
            _check_most_are_kept(train, part, report, misfits)
            report.corpora += [part] if corpus.train[1:] else []
    counts.finish()
    warnings += misfits
    return Built(tokenizer, shards, report, sample.digest)


def with_other_sets(corpus: Corpus, run: RunDir, manifest: Manifest, folder: str) -> Built:
    """Keeps the run's training ids, and takes only the validation and test sets from `corpus`."""
    tokenizer, (sets, warnings) = Tokenizer.load(run.path), splits.read_given(corpus)
    if manifest.holds_out:
        held_out = splits.read_stored(run.data, "validation")
        sets = {"validation": [Pair(*pair, "", 0) for pair in held_out]} | sets
    sets = {name: list(_spelt_for(tokenizer, pairs)) for name, pairs in sets.items()}
    splits.store(sets, folder)
    overlap = Overlap(sets)
    for name in manifest.shards:
        files.write(path := os.path.join(folder, name), files.read(f"{run.data}/{name}"))
        sources = (tokenizer.decode(source) for source, _ in read_shard(path).rows())
        overlap.add(map(tokenizer.normalize, sources))
    report = dataclasses.replace(manifest.report, sizes=splits.sizes(sets), warnings=warnings)
    overlap.finish(report)
    return Built(tokenizer, manifest.shards, report, manifest.pairs)


def _spelt_for(tokenizer: Tokenizer, pairs: Iterable[Pair]) -> Iterator[Pair]:
    """Readers compose accents, and a vocabulary that was learnt before may have them apart."""
    if tokenizer.unicode_form == "NFC":
        return iter(pairs)
    spelt = tokenizer.normalize
    return (Pair(spelt(pair.source), spelt(pair.target), *pair[2:]) for pair in pairs)


def _check_most_are_kept(train: PairSet, part: Part, report: Report, hints: list[str]) -> None:
    if 2 * part.dropped > part.read or (part.dropped and not part.kept):
        cause = max(report.dropped, key=report.dropped.__getitem__)
        raise UserError(
            f"Most of the {part.read:,} pairs of {train.flags} ({train.name}) cannot be trained "
            f"on: {report.causes()}. {' '.join([filters.REMEDIES[cause], *hints])}"
        )
    if not part.kept:
        raise UserError(
            f"All of {train.name} would be held out for validation. Name a validation set, or "
            "join that file to another corpus with a comma."
        )
