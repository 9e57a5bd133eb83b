"""Mixes several corpora for training, so that each supplies a chosen share of the target tokens.

Each corpus is treated as an endless stream of its sentence pairs, reshuffled at every repetition.
Training reads the mixture in chunks, called shards. Shard n joins the n-th slice of every stream,
so its contents depend only on the seed and n.
"""

import collections
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfm_paper.data.shards import Shard, read_shard

# The size of a mixed shard. Small corpora are repeated within one, so that its batches are full.
_FEWEST_TOKENS = 1 << 16
_MOST_TOKENS = 1 << 21


@dataclass(frozen=True)
class Mixture:
    """The shards of several corpora, and the share of the training tokens that each corpus gets."""

    corpora: list[dict[str, int]]  # For each corpus, the target tokens in each shard, by path.
    shares: list[float]

    @property
    def tokens(self) -> int:
        """The number of target tokens in all the corpora together."""
        return sum(sum(corpus.values()) for corpus in self.corpora)

    def shard(self, number: int, seed: int) -> tuple[Shard, np.ndarray]:
        """Returns chunk `number` of the mixed training data, as a `Shard` of sentence pairs.

        Each corpus supplies its share of the chunk's target tokens. A second result gives, for each
        sentence pair, the index of the corpus that it came from.
        """
        size = min(max(self.tokens, _FEWEST_TOKENS), _MOST_TOKENS)
        parts = []
        for corpus, share in enumerate(self.shares):
            start = int(number * size * share)
            end = int((number + 1) * size * share)
            parts += [(part, corpus) for part in self._slice(corpus, start, end, seed)]
        pairs, owners = zip(*parts, strict=True)
        counts = [len(part.target_lengths) for part in pairs]
        return Shard(*map(np.concatenate, zip(*pairs, strict=True))), np.repeat(owners, counts)

    def _slice(self, corpus: int, start: int, end: int, seed: int) -> list[Shard]:
        """Returns the sentence pairs from target token `start` to target token `end` of a corpus.

        The corpus is treated as repeating for ever, in a new random order each time, so the two
        positions may lie beyond its size.
        """
        paths, sizes = zip(*self.corpora[corpus].items(), strict=True)
        read = functools.lru_cache(1)(read_shard)
        parts = []
        for epoch in range(start // sum(sizes), math.ceil(end / sum(sizes))):
            offset = epoch * sum(sizes)
            for index in np.random.default_rng([seed, corpus, epoch]).permutation(len(paths)):
                if start < offset + sizes[index] and offset < end:
                    shard = read(paths[index])
                    random = np.random.default_rng([seed, corpus, epoch, index + 1])
                    order = random.permutation(len(shard.target_lengths))
                    lengths = shard.target_lengths[order].astype(np.int64)
                    begins = offset + np.cumsum(lengths) - lengths
                    parts.append(shard.take(order[(start <= begins) & (begins < end)]))
                offset += sizes[index]
        return parts


def interleave(
    batches: Sequence[np.ndarray], owners: np.ndarray, lengths: np.ndarray
) -> list[np.ndarray]:
    """Reorders batches so that even a few consecutive batches mix the corpora in the right shares.

    A batch holds sentence pairs of similar length, which often come mostly from one corpus. In a
    random order, each corpus would get its share of the tokens only over thousands of batches.

    Args:
        batches: The indices of the sentence pairs in each batch.
        owners: For each sentence pair, the index of its corpus.
        lengths: The number of target tokens in each sentence pair.
    """
    tokens = np.array([np.bincount(owners[b], lengths[b], owners.max() + 1) for b in batches])
    surpluses = tokens - tokens.sum(axis=1, keepdims=True) * tokens.sum(axis=0) / tokens.sum()
    queues = collections.defaultdict[int, list[int]](list)  # By the corpus that a batch favours.
    for index, surplus in enumerate(surpluses):
        queues[surplus.argmax()].append(index)
    ahead = np.zeros(tokens.shape[1])  # How many tokens each corpus has had beyond its share.
    order = []
    for _ in batches:
        behind = min(filter(queues.get, queues), key=lambda corpus: ahead[corpus])
        order.append(queues[behind].pop())
        ahead += surpluses[order[-1]]
    return [batches[index] for index in order]
