"""Finds the pairs that are unfit to train on: empty, too long, or very unequal in length."""

import numpy as np
from numpy.typing import NDArray

from tfm_paper.data.shards import Shard

Faults = dict[str, NDArray[np.bool_]]  # For each cause, a mask of the pairs that it drops.

MOST_LENGTH_RATIO = 9  # As in Moses' clean-corpus-n.
EMPTY, TOO_LONG, WILD_RATIO = "an empty side", "too long", "a wild length ratio"
REMEDIES = {
    EMPTY: "Check --columns, and that each pair has both languages.",
    TOO_LONG: "Put one sentence on each line, or raise --max_length or --vocab_size.",
    WILD_RATIO: "Check --columns, and that the two sides are aligned.",
}


def find_faults(ids: Shard, max_length: int) -> Faults:
    """Returns a mask of the pairs to drop for each cause. No pair is counted under two causes."""
    shorter = np.minimum(ids.source_lengths, ids.target_lengths)
    longer = np.maximum(ids.source_lengths, ids.target_lengths)
    empty = shorter == 1  # An empty sentence is only its EOS.
    too_long = ~empty & (longer > max_length)
    wild = ~empty & ~too_long & (longer > MOST_LENGTH_RATIO * shorter)
    return {EMPTY: empty, TOO_LONG: too_long, WILD_RATIO: wild}


def faultless(faults: Faults) -> NDArray[np.bool_]:
    """Returns a mask that is true for each sentence pair that passes all the filters."""
    return ~np.logical_or.reduce(list(faults.values()))
