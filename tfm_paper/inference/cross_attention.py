"""Computes the cross-attention that aligns given translations, in TensorFlow."""

import itertools

import tensorflow as tf

from tfm_paper.model import Transformer, shifted_right
from tfm_paper.runs.alignment_rule import AlignmentRule


def cross_attention(
    model: Transformer, rule: AlignmentRule
) -> tf.types.experimental.PolymorphicFunction:
    """Returns a graph function from `source` and `target` ids to the attention that `rule` names.

    Both are `[batch, length]`, and each row ends in EOS. The result is
    `[batch, target length - 1, source length]`.
    """

    def attend(source: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        layers = model.cross_attention(source, shifted_right(target))
        return rule.rows_by_piece(next(itertools.islice(layers, rule.layer, None)))

    ids = [tf.TensorSpec([None, None], tf.int32, name) for name in ("source", "target")]
    return tf.function(attend, input_signature=ids, autograph=False)
