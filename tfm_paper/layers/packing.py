"""What keeps sentences apart that share a row, as they do in batches for XLA and TPUs."""

from typing import NamedTuple, Self

import tensorflow as tf
from keras import ops


class Packing(NamedTuple):
    """The positions and masks of one stack. Each is None where a row holds a single sentence."""

    positions: tf.Tensor | None = None  # [batch, length], from 0 in each sentence.
    self_mask: tf.Tensor | None = None  # [batch, length, length], true within a sentence.
    cross_mask: tf.Tensor | None = None  # [batch, length, source length], true within a pair.

    @classmethod
    def of(cls, sentences: tf.Tensor, sources: tf.Tensor | None = None) -> Self:
        """`sentences` numbers each token's sentence, in rising order. `sources` is the memory's."""
        own, others = ops.expand_dims(sentences, 2), ops.expand_dims(sentences, 1)
        first = ops.sum(ops.cast(ops.greater(own, others), "int32"), axis=2)
        positions = ops.cumsum(ops.ones_like(sentences), axis=1) - 1 - first
        cross_mask = None if sources is None else ops.equal(own, ops.expand_dims(sources, 1))
        return cls(positions, ops.equal(own, others), cross_mask)


UNPACKED = Packing()
