"""Lays several pairs end to end in each row, so that one fixed shape holds little padding."""

import numpy as np

from tfm_paper.data.shards import Shard

_PAIRS_A_GROUP = 1_024  # Groups are packed side by side, so that NumPy does the work.


def row_length(longest: int, batch_tokens: int) -> int:
    """Returns a length that the longest pair fits in, and that suits a TPU's tiles."""
    return min(longest + -longest % 64, batch_tokens)


def pack(pairs: Shard, length: int, random: np.random.Generator) -> Shard:
    """Returns rows of at most `length` ids a side, as if each were a pair.

    A row's n-th source goes with its n-th target, and each ends in EOS. Longer pairs are left out.
    """
    sizes = np.stack([pairs.source_lengths, pairs.target_lengths], axis=1)
    order = random.permutation(np.flatnonzero(sizes.max(axis=1) <= length))
    rows = _first_fit(sizes[order], length)
    laid = pairs.take(order[np.argsort(rows, kind="stable")])
    starts = np.flatnonzero(np.diff(np.sort(rows), prepend=-1))
    return laid._replace(
        source_lengths=np.add.reduceat(laid.source_lengths, starts),
        target_lengths=np.add.reduceat(laid.target_lengths, starts),
    )


def _first_fit(sizes: np.ndarray, length: int) -> np.ndarray:
    """Numbers a row for each of `[pairs, 2]`: longest first, into the first with room for both."""
    count = len(sizes)
    groups = np.pad(sizes, [(0, -count % _PAIRS_A_GROUP), (0, 0)]).reshape(-1, _PAIRS_A_GROUP, 2)
    room, rows = np.full(groups.shape, length), np.zeros(groups.shape[:2], int)
    each, opened = np.arange(len(groups)), 0
    for pair in np.argsort(-groups.sum(axis=2), axis=1, kind="stable").T:
        size, free = groups[each, pair], room[:, : opened + 1]
        row = ((free[..., 0] >= size[:, :1]) & (free[..., 1] >= size[:, 1:])).argmax(axis=1)
        room[each, row] -= size
        rows[each, pair], opened = row, max(opened, row.max(initial=0) + 1)
    return (rows + _PAIRS_A_GROUP * each[:, None]).ravel()[:count]
