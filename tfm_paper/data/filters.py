"""Finds the sentence pairs that are unfit to train on: empty, too long, or unequal in length."""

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
    """Returns, for each reason to drop a sentence pair, a boolean mask of the pairs that it drops.

    The reasons are an empty sentence, a sentence of more than `max_length` tokens, and a source and
    target of very different lengths. A pair is marked only for the first reason that applies.
    """
    shorter = np.minimum(ids.source_lengths, ids.target_lengths)
    longer = np.maximum(ids.source_lengths, ids.target_lengths)
    empty = shorter == 1  # An empty sentence is only its EOS.
    too_long = ~empty & (longer > max_length)
    wild = ~empty & ~too_long & (longer > MOST_LENGTH_RATIO * shorter)
    return {EMPTY: empty, TOO_LONG: too_long, WILD_RATIO: wild}


def faultless(faults: Faults) -> NDArray[np.bool_]:
    """Returns a mask that is true for each sentence pair that passes all the filters."""
    return ~np.logical_or.reduce(list(faults.values()))
