"""Keeps sentences from attending to each other when several are packed into one row."""

from typing import NamedTuple, Self

import tensorflow as tf
from keras import ops


class Packing(NamedTuple):
    """The token positions and attention masks for a batch with several sentences in each row.

    The masks keep the sentences of a row from attending to each other. Every field is None if each
    row holds a single sentence.
    """

    positions: tf.Tensor | None = None  # [batch, length], from 0 in each sentence.
    self_mask: tf.Tensor | None = None  # [batch, length, length], true within a sentence.
    cross_mask: tf.Tensor | None = None  # [batch, length, source length], true within a pair.

    @classmethod
    def of(cls, sentences: tf.Tensor, sources: tf.Tensor | None = None) -> Self:
        """Computes the positions and attention masks for rows that hold several sentences each.

        Args:
            sentences: `[batch, length]`, the index of the sentence that each token belongs to,
                such as 0 0 0 1 1 for a row of two sentences.
            sources: For the decoder, those indices for the source tokens, `[batch, source length]`.
        """
        queries, keys = ops.expand_dims(sentences, 2), ops.expand_dims(sentences, 1)
        first = ops.sum(ops.cast(ops.greater(queries, keys), "int32"), axis=2)
        positions = ops.cumsum(ops.ones_like(sentences), axis=1) - 1 - first
        cross_mask = None if sources is None else ops.equal(queries, ops.expand_dims(sources, 1))
        return cls(positions, ops.equal(queries, keys), cross_mask)


UNPACKED = Packing()
