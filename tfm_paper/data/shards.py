"""Stores the training pairs on disk as token ids, in files called shards.

A shard is an uncompressed NumPy `.npz` archive of the four one-dimensional integer arrays of
`Shard`.
"""

import hashlib
import itertools
import math
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfm_paper.errors import CorruptFileError
from tfm_paper.storage import files
from tfm_paper.storage.arrays import read_arrays
from tfm_paper.text.tokenizer import Tokenizer

PAIRS_PER_SHARD = 100_000
SIDES = ("source", "target")
SHARD_NAME = re.compile(r"train-\d{5}\.npz")


class Shard(NamedTuple):
    """The token ids of many sentence pairs, in four flat arrays.

    `source_ids` holds all the source sentences end to end, and `source_lengths` holds the length of
    each sentence, counting its EOS. `target_ids` and `target_lengths` do the same for the targets.
    """

    source_ids: NDArray[np.int32]
    source_lengths: NDArray[np.int32]
    target_ids: NDArray[np.int32]
    target_lengths: NDArray[np.int32]

    @classmethod
    def of(cls, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> "Shard":
        arrays = []
        for ids in (sources, targets):
            arrays.append(np.fromiter(itertools.chain.from_iterable(ids), np.int32))
            arrays.append(np.fromiter(map(len, ids), np.int32))
        return cls(*arrays)

    def rows(self) -> list[tuple[list[int], list[int]]]:
        """Returns a (source ids, target ids) tuple of lists for each sentence pair."""
        sources, targets = iter(self.source_ids.tolist()), iter(self.target_ids.tolist())
        return [
            ([*itertools.islice(sources, source)], [*itertools.islice(targets, target)])
            for source, target in zip(self.source_lengths, self.target_lengths, strict=True)
        ]

    def take(self, order: np.ndarray) -> "Shard":
        """Returns a new `Shard` of the sentence pairs at the given indices, in that order."""
        arrays = []
        for ids, lengths in (self[:2], self[2:]):
            ends, moved = np.cumsum(lengths)[order], lengths[order]
            shifts = np.repeat(ends - np.cumsum(moved), moved)
            arrays += [ids[np.arange(moved.sum()) + shifts], moved]
        return Shard(*arrays)


def read_shard(path: str) -> Shard:
    arrays = read_arrays(path)
    if not arrays.keys() >= set(Shard._fields):
        raise CorruptFileError(path, "it is not a shard")
    return Shard(*(arrays[name].astype(np.int32) for name in Shard._fields))


def write_shard(path: str, shard: Shard) -> None:
    with files.open_file(path, "w") as file:
        np.savez(file, **shard._asdict())


def fingerprint(paths: Iterable[str]) -> str:
    """Returns a hash of the ids in these shards. A shard that cannot be read raises an error."""
    digest = hashlib.sha256()
    for arrays in map(read_arrays, paths):
        for side in SIDES:
            digest.update(arrays.get(f"{side}_ids", np.zeros(0)).tobytes())
    return digest.hexdigest()


class ShardWriter:
    """Spreads encoded sentence pairs at random over several files (shards) in a local folder.

    The pairs are not held in memory. Each shard is a random sample, however the corpus was sorted,
    so training can shuffle one shard at a time instead of the whole corpus.
    """

    def __init__(self, folder: str, pairs: int, vocabulary_size: int) -> None:
        self._folder = folder
        self._count = math.ceil(pairs / PAIRS_PER_SHARD)
        self._dtype = np.dtype("<u2" if vocabulary_size <= 1 << 16 else "<u4")
        # Unlike `Generator`, `RandomState` promises the same numbers in every NumPy release.
        self._random = np.random.RandomState(0)

    def add(self, pairs: Shard) -> None:
        owners = (self._random.random_sample(len(pairs.source_lengths)) * self._count).astype("u2")
        for side, ids, lengths in zip(SIDES, pairs[0::2], pairs[1::2], strict=True):
            owner_of_id = np.repeat(owners, lengths)
            dealt = ids[np.argsort(owner_of_id, kind="stable")].astype(self._dtype)
            ends = np.cumsum(np.bincount(owner_of_id, minlength=self._count))
            for index, part in enumerate(np.split(dealt, ends[:-1])):
                with open(self._spill(index, side), "ab") as file:
                    file.write(part.tobytes())

    def finish(self, first: int = 0) -> dict[str, int]:
        """Writes the shard files, and returns the number of target tokens in each, by file name.

        The numbers in the files' names start at `first`.
        """
        tokens: dict[str, int] = {}
        for index in range(self._count):
            arrays: dict[str, Any] = {}
            for side in SIDES:
                ids = np.fromfile(self._spill(index, side), self._dtype)
                os.remove(self._spill(index, side))
                lengths = np.diff(np.flatnonzero(ids == Tokenizer.EOS), prepend=-1).astype("<u2")
                arrays |= {f"{side}_ids": ids, f"{side}_lengths": lengths}
            if len(ids):
                name = f"train-{first + len(tokens):05d}.npz"
                write_shard(os.path.join(self._folder, name), Shard(**arrays))
                tokens[name] = len(arrays["target_ids"])
        return tokens

    def _spill(self, index: int, side: str) -> str:
        return os.path.join(self._folder, f"{index}.{side}")
