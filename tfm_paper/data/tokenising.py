"""The second pass over a training set: from text to ids, leaving out the pairs that are unfit."""

import itertools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor

from tfm_paper import runtime
from tfm_paper.data.pairs import Pair
from tfm_paper.data.shards import Shard

MOST_LENGTH_RATIO = 9  # As in Moses' clean-corpus-n.
EMPTY = "an empty side"
TOO_LONG = "too long"
WILD_RATIO = "a wild length ratio"
_BATCH_CHARACTERS = 4_000_000


def encode(pairs: list[Pair], vocabulary: SentencePieceProcessor) -> Shard:
    arrays = []
    for texts in ([pair.source for pair in pairs], [pair.target for pair in pairs]):
        ids = vocabulary.encode(texts, add_eos=True, num_threads=runtime.cores())
        arrays.append(np.fromiter(itertools.chain.from_iterable(ids), np.int32))
        arrays.append(np.fromiter(map(len, ids), np.int32))
    return Shard(*arrays)


def encode_batches(
    pairs: Iterable[Pair], vocabulary: SentencePieceProcessor
) -> Iterator[tuple[list[Pair], Shard]]:
    """Yields batches with their ids, and reads each batch while the one before is encoded.

    SentencePiece spreads a batch over the cores with threads of its own. There are no worker
    processes, so nothing can inherit the run's lock or outlive its parent.
    """
    with ThreadPoolExecutor(1) as thread:
        waiting = []
        for batch in _batches(pairs):
            waiting.append((batch, thread.submit(encode, batch, vocabulary)))
            if len(waiting) > 1:
                earlier, ids = waiting.pop(0)
                yield earlier, ids.result()
        for earlier, ids in waiting:
            yield earlier, ids.result()


def faults(ids: Shard, max_length: int) -> dict[str, NDArray[np.bool_]]:
    """Marks the pairs to drop, each under its first cause."""
    shorter = np.minimum(ids.source_lengths, ids.target_lengths)
    longer = np.maximum(ids.source_lengths, ids.target_lengths)
    empty = shorter == 1
    too_long = ~empty & (longer > max_length)
    wild = ~empty & ~too_long & (longer > MOST_LENGTH_RATIO * shorter)
    return {EMPTY: empty, TOO_LONG: too_long, WILD_RATIO: wild}


def faultless(faults: dict[str, NDArray[np.bool_]]) -> NDArray[np.bool_]:
    return ~np.logical_or.reduce(list(faults.values()))


def _batches(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    batch: list[Pair] = []
    characters = 0
    for pair in pairs:
        batch.append(pair)
        characters += len(pair.source) + len(pair.target) + 50  # Empty pairs fill a batch too.
        if characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
