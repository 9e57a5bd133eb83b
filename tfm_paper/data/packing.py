"""Packs several sentence pairs into each row, so that batches of one shape have little padding."""

import numpy as np

from tfm_paper.data.shards import Shard

_PAIRS_A_GROUP = 1_024  # Groups are packed side by side, so that NumPy does the work.


def row_length(longest: int, batch_tokens: int) -> int:
    """Returns the length of a packed row: the longest pair, rounded up to 64 to suit a TPU."""
    return min(longest + -longest % 64, batch_tokens)


def pack(pairs: Shard, length: int, random: np.random.Generator) -> Shard:
    """Packs pairs into rows of at most `length` ids a side, and returns the rows as a shard.

    A row's n-th source goes with its n-th target, and each ends in EOS. Longer pairs are left out.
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
    """Assigns a row number to each pair, by first-fit-decreasing bin packing.

    `sizes` has the shape `[pairs, 2]`. A pair goes into the first row with room for both its sides.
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
