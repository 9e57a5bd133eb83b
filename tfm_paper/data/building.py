"""Turns a surveyed corpus into a vocabulary, shards and plain-text evaluation sets."""

import itertools
import logging
import os
from dataclasses import dataclass

import numpy as np

from tfm_paper import storage
from tfm_paper.config import VocabularyConfig
from tfm_paper.data import tokenising
from tfm_paper.data.corpus import Corpus, PairSet
from tfm_paper.data.pairs import Pair
from tfm_paper.data.report import Report
from tfm_paper.data.shards import SIDES, ShardWriter
from tfm_paper.data.survey import Survey, hold_out
from tfm_paper.data.tally import Tally
from tfm_paper.data.vocabulary import learn_vocabulary, parse_vocabulary
from tfm_paper.errors import UserError
from tfm_paper.progress import progress_bar

log = logging.getLogger(__name__)

_SETS = {"valid": "validation", "test": "test"}  # As files and as messages name them.
_REMEDIES = {
    tokenising.EMPTY: "Check --columns, and that each pair has both languages.",
    tokenising.TOO_LONG: "Put one sentence on each line, or raise --max_length or --vocab_size.",
    tokenising.WILD_RATIO: "Check --columns, and that the two sides are aligned.",
}


@dataclass(frozen=True)
class Built:
    vocabulary: bytes
    shards: list[str]
    fingerprint: str
    report: Report


def build(
    corpus: Corpus, found: Survey, config: VocabularyConfig, model: bytes | None, folder: str
) -> Built:
    """Fills the local `folder`. The vocabulary is learnt unless `model` is one."""
    if not found.whole:
        raise _no_pairs(corpus.train, found.read)
    sets, warnings = _read_evaluation_sets(corpus)
    held_out = [] if corpus.valid else hold_out(found.sample)
    held_sources = {pair.source for pair in held_out}
    if model is None:
        log.info("Learning a vocabulary of at most %s pieces", f"{config.vocab_size:,}")
        sample = [pair for pair in found.sample if pair.source not in held_sources]
        sentences = [text for pair in sample for text in (pair.source, pair.target)]
        model = learn_vocabulary(sentences, config.vocab_size, corpus.words)
    vocabulary = parse_vocabulary(model)
    if not corpus.valid:
        faults = tokenising.faults(tokenising.encode(held_out, vocabulary), config.max_length)
        fit = list(itertools.compress(held_out, tokenising.faultless(faults)))
        sets = {"validation": fit or held_out or found.sample[:1]} | sets

    tally = Tally(config.max_length, [pair.source for pairs in sets.values() for pair in pairs])
    writer = ShardWriter(folder, found.whole, len(vocabulary))
    with progress_bar("Encoding the corpus", "pairs", found.read) as bar:
        for pairs, ids in tokenising.encode_batches(corpus.train.read(), vocabulary):
            faults = tokenising.faults(ids, config.max_length)
            keep = tokenising.faultless(faults)
            keep &= np.array([pair.source not in held_sources for pair in pairs])
            tally.add(pairs, ids, faults, keep)
            writer.add(ids.select(keep))
            bar.update(len(pairs))
    report = tally.report(corpus.description, len(vocabulary), sets, warnings)
    if not report.kept or 2 * tally.dropped.total() > report.read:
        raise UserError(
            f"Most of the {report.read:,} pairs of {corpus.train.flags} cannot be trained on: "
            f"{report.causes()}. {_REMEDIES[tally.dropped.most_common()[0][0]]}"
        )
    for split, name in _SETS.items():
        for side, path in enumerate(_text_paths(folder, split)):
            storage.write(path, "".join(f"{pair[side]}\n" for pair in sets.get(name, [])).encode())
    return Built(model, *writer.finish(), report)


def read_built_set(folder: str, split: str) -> list[tuple[str, str]]:
    """Returns the "valid" or the "test" pairs that `build` wrote."""
    sides = [storage.read(path).decode().split("\n")[:-1] for path in _text_paths(folder, split)]
    return list(zip(*sides, strict=True))


def _text_paths(folder: str, split: str) -> list[str]:
    return [os.path.join(folder, f"{split}.{side}.txt") for side in SIDES]


def _read_evaluation_sets(corpus: Corpus) -> tuple[dict[str, list[Pair]], list[str]]:
    """Returns the validation and test sets that the corpus has, and warnings about them."""
    sets, warnings = {}, []
    for name, given in zip(_SETS.values(), (corpus.valid, corpus.test), strict=True):
        if given:
            pairs = list(given.read())
            sets[name] = [pair for pair in pairs if pair.is_whole]
            if not sets[name]:
                raise _no_pairs(given, len(pairs))
            if empty := [pair for pair in pairs if not pair.is_whole]:
                warnings.append(
                    f"{len(empty):,} of the {name} pairs have an empty side and are left out "
                    f"(the first is {empty[0].place})."
                )
    return sets, warnings


def _no_pairs(pairs: PairSet, read: int) -> UserError:
    why = f"each of the {read:,} read has an empty side. {_REMEDIES[tokenising.EMPTY]}"
    return UserError(
        f"There are no sentence pairs in {pairs.flags} ({', '.join(pairs.files[:2])}): "
        + (why if read else "it is empty.")
    )
