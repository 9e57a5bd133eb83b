"""Packs several sentence pairs into each row of a batch, so that a fixed shape wastes little."""

import numpy as np

from tfm_paper.data.shards import Shard

_PAIRS_A_GROUP = 1_024  # Groups are packed side by side, so that NumPy does the work.


def row_length(longest: int, batch_tokens: int) -> int:
    """Returns how many tokens a batch's row holds when several sentences are packed into it.

    That is the `longest` sentence's length, rounded up to a multiple of 64 to suit a TPU, but at
    most `batch_tokens`.
    """
    return min(longest + -longest % 64, batch_tokens)


def pack(pairs: Shard, length: int, random: np.random.Generator) -> Shard:
    """Joins sentence pairs end to end into rows of at most `length` source and target tokens each.

    Each row is one entry of the `Shard` that is returned. A row's n-th source sentence goes with
    its n-th target sentence, and each ends in EOS. A pair that is too long for a row is left out.
    """
    sizes = np.stack([pairs.source_lengths, pairs.target_lengths], axis=1)
    order = random.permutation(np.flatnonzero(sizes.max(axis=1) <= length))
    rows = _first_fit(sizes[order], length)
    packed = pairs.take(order[np.argsort(rows, kind="stable")])
    starts = np.flatnonzero(np.diff(np.sort(rows), prepend=-1))
    return packed._replace(
        source_lengths=np.add.reduceat(packed.source_lengths, starts),
        target_lengths=np.add.reduceat(packed.target_lengths, starts),
    )


def _first_fit(sizes: np.ndarray, length: int) -> np.ndarray:
    """Returns the row of a batch that each sentence pair is packed into (first-fit decreasing).

    `sizes` holds the source and target lengths, with the shape `[pairs, 2]`. Longer pairs are
    placed first, each in the first row that has room for both its source and its target.
    """
    count = len(sizes)
    groups = np.pad(sizes, [(0, -count % _PAIRS_A_GROUP), (0, 0)]).reshape(-1, _PAIRS_A_GROUP, 2)
    room = np.full(groups.shape, length)
    rows = np.zeros(groups.shape[:2], int)
    group = np.arange(len(groups))
    opened = 0  # The most rows that any group has in use.
    for pair in np.argsort(-groups.sum(axis=2), axis=1, kind="stable").T:
        size = groups[group, pair]
        free = room[:, : opened + 1]
        row = ((free[..., 0] >= size[:, :1]) & (free[..., 1] >= size[:, 1:])).argmax(axis=1)
        room[group, row] -= size
        rows[group, pair] = row
        opened = max(opened, row.max(initial=0) + 1)
    return (rows + _PAIRS_A_GROUP * group[:, None]).ravel()[:count]
