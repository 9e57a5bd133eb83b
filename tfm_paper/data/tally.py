"""Counts what the corpus report says, in the memory of one hash for each pair."""

import array
import collections
import itertools
import re
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from tfm_paper.data.pairs import Pair
from tfm_paper.data.report import PERCENTILES, Report
from tfm_paper.data.shards import SIDES, Shard

_EXAMPLES = 3
_WORD_SAMPLE = 500  # The pairs of each batch whose words are counted.
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3001-\u30ff\u3400-\u9fff]|[^\s\u3001-\u30ff\u3400-\u9fff]+")


class Tally:
    def __init__(self, max_length: int, watched: Collection[str]) -> None:
        """`watched` are the validation and test sources, to be looked for in training."""
        self.dropped: collections.Counter[str] = collections.Counter()
        self.held_out = 0
        self._examples: dict[str, list[str]] = {}
        self._first: list[Pair] = []
        self._hashes = array.array("q")
        self._watched = set(watched)
        self._met: set[str] = set()
        self._lengths = np.zeros((2, max_length + 1), np.int64)
        self._pieces = np.zeros(2)
        self._words = np.zeros(2)

    def add(
        self,
        pairs: list[Pair],
        ids: Shard,
        faults: dict[str, NDArray[np.bool_]],
        keep: NDArray[np.bool_],
    ) -> None:
        """Counts a batch. A pair that has no fault and is not kept is held out."""
        whole = (pair for pair in pairs if pair.is_whole)
        self._first += itertools.islice(whole, _EXAMPLES - len(self._first))
        kept = list(itertools.compress(pairs, keep.tolist()))
        self.held_out += len(pairs) - len(kept)
        for cause, marked in faults.items():
            if indices := np.flatnonzero(marked).tolist():
                self.dropped[cause] += len(indices)
                self.held_out -= len(indices)
                places = self._examples.setdefault(cause, [])
                places += [pairs[i].place for i in indices[: _EXAMPLES - len(places)]]
        self._hashes.extend([hash(pair[:2]) for pair in kept])
        self._met |= self._watched.intersection([pair.source for pair in kept])
        step = len(kept) // _WORD_SAMPLE + 1
        for side, lengths in enumerate((ids.source_lengths[keep], ids.target_lengths[keep])):
            self._lengths[side] += np.bincount(lengths, minlength=self._lengths.shape[1])
            self._pieces[side] += (lengths[::step] - 1).sum()
            self._words[side] += sum(len(_WORD.findall(str(pair[side]))) for pair in kept[::step])

    def report(
        self, description: str, vocabulary: int, sets: dict[str, list[Pair]], warnings: list[str]
    ) -> Report:
        hashes = np.frombuffer(self._hashes, np.int64)
        hashes.sort()
        kept = len(hashes)
        overlap = {
            name: sum(pair.source in self._met for pair in pairs) for name, pairs in sets.items()
        }
        leaks = [
            f"The {name} set overlaps the training set in {count:,} of its {len(sets[name]):,} "
            "sentences, which flatters its score."
            for name, count in overlap.items()
            if count
        ]
        ranks = np.ceil(np.array(PERCENTILES) * kept / 100)
        lengths = [np.searchsorted(np.cumsum(counts), ranks).tolist() for counts in self._lengths]
        pieces_per_word = (self._pieces / np.maximum(self._words, 1)).tolist()
        return Report(
            description=description,
            read=kept + self.held_out + self.dropped.total(),
            kept=kept,
            held_out=self.held_out,
            dropped=dict(self.dropped),
            examples=self._examples,
            duplicates=int((hashes[1:] == hashes[:-1]).sum()),
            vocabulary=vocabulary,
            lengths=dict(zip(SIDES, lengths, strict=True)),
            pieces_per_word=dict(zip(SIDES, pieces_per_word, strict=True)),
            sizes={name: len(pairs) for name, pairs in sets.items()},
            overlap=overlap,
            first_pairs=[[pair.source, pair.target] for pair in self._first],
            warnings=warnings + leaks,
        )
