"""Several corpora as one endless series of shards, in which each has its share of the tokens.

Each corpus is a stream of its own epochs, measured in target tokens. Shard n takes the n-th stretch
of every stream, so it follows from the seed and n alone.
"""

import collections
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfm_paper.data.shards import Shard, read_shard

# Of a mixed shard. Small corpora come round several times in one, and so fill its batches.
_FEWEST_TOKENS, _MOST_TOKENS = 1 << 16, 1 << 21


@dataclass(frozen=True)
class Mixture:
    corpora: list[dict[str, int]]  # For each: the target tokens of its shards, by path.
    shares: list[float]

    @property
    def tokens(self) -> int:
        return sum(sum(corpus.values()) for corpus in self.corpora)

    def shard(self, number: int, seed: int) -> tuple[Shard, np.ndarray]:
        """Returns the shard, and for each of its pairs the number of the corpus that it is from."""
        size, parts = min(max(self.tokens, _FEWEST_TOKENS), _MOST_TOKENS), []
        for corpus, share in enumerate(self.shares):
            start, end = (int(n * size * share) for n in (number, number + 1))
            parts += [(part, corpus) for part in self._stretch(corpus, start, end, seed)]
        pairs, owners = zip(*parts, strict=True)
        counts = [len(part.target_lengths) for part in pairs]
        return Shard(*map(np.concatenate, zip(*pairs, strict=True))), np.repeat(owners, counts)

    def _stretch(self, corpus: int, start: int, end: int, seed: int) -> list[Shard]:
        """Returns the pairs that begin between two places in a corpus's stream."""
        paths, sizes = zip(*self.corpora[corpus].items(), strict=True)
        read, parts = functools.lru_cache(1)(read_shard), []
        for epoch in range(start // sum(sizes), math.ceil(end / sum(sizes))):
            offset = epoch * sum(sizes)
            for place in np.random.default_rng([seed, corpus, epoch]).permutation(len(paths)):
                if start < offset + sizes[place] and offset < end:
                    shard = read(paths[place])
                    random = np.random.default_rng([seed, corpus, epoch, place + 1])
                    order = random.permutation(len(shard.target_lengths))
                    lengths = shard.target_lengths[order].astype(np.int64)
                    begins = offset + np.cumsum(lengths) - lengths
                    parts.append(shard.take(order[(start <= begins) & (begins < end)]))
                offset += sizes[place]
        return parts


def interleave(
    batches: Sequence[np.ndarray], owners: np.ndarray, lengths: np.ndarray
) -> list[np.ndarray]:
    """Reorders shuffled batches so that any run of them holds the corpora in their shares.

    A batch has pairs of one length, and so mostly those of one corpus. Left to chance, the shares
    would come right only over thousands of batches.
    """
    tokens = np.array([np.bincount(owners[b], lengths[b], owners.max() + 1) for b in batches])
    surpluses = tokens - tokens.sum(axis=1, keepdims=True) * tokens.sum(axis=0) / tokens.sum()
    queues = collections.defaultdict[int, list[int]](list)  # By the corpus that a batch favours.
    for index, surplus in enumerate(surpluses):
        queues[surplus.argmax()].append(index)
    ahead, order = np.zeros(tokens.shape[1]), []
    for _ in batches:
        behind = min(filter(queues.get, queues), key=lambda corpus: ahead[corpus])
        order.append(queues[behind].pop())
        ahead += surpluses[order[-1]]
    return [batches[index] for index in order]
