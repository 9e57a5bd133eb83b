"""The output layer (section 3.4): from the decoder's states to a logit for each piece."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf


class OutputLayer(NamedTuple):
    """The linear projection to logits, in the forms that make training and the search fast.

    It is not a Keras layer, since its matrix is the embedding's.
    """

    matrix: tf.Tensor  # [vocabulary, d_model]
    bias: tf.Tensor | None = None  # [vocabulary]

    @property
    def weights(self) -> list[tf.Tensor]:
        return [weight for weight in self if weight is not None]

    def __call__(self, states: tf.Tensor) -> tf.Tensor:
        """Maps the decoder's states `[..., d_model]` to logits `[..., vocabulary]`."""
        matrix = tf.cast(self.matrix, states.dtype)
        return self._add_bias(tf.matmul(states, matrix, transpose_b=True))

    def for_few_rows(self) -> Callable[[tf.Tensor], tf.Tensor]:
        """Returns a function from decoder states to logits that is fast on small batches.

        It computes the same as calling this layer, but transposes the matrix once, in advance. On
        the few rows of a beam search step, `tf.matmul` with `transpose_b` can take a CPU ten times
        as long.
        """
        transposed = tf.transpose(self.matrix)
        return lambda states: self._add_bias(tf.matmul(states, tf.cast(transposed, states.dtype)))

    def _add_bias(self, logits: tf.Tensor) -> tf.Tensor:
        if self.bias is None:
            return logits
        return tf.nn.bias_add(logits, tf.cast(self.bias, logits.dtype))

    def sums(self, states: tf.Tensor, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns two sums that the label-smoothed loss needs, without computing all the logits.

        Args:
            states: `[rows, d_model]`, the decoder's output, with a row for each target token.
            ids: `[rows]`, the correct token of each row.

        Returns:
            The correct token's logit, and the mean logit over the vocabulary, each summed over
            rows.
        """
        of_ids = tf.reduce_sum(states * tf.gather(self.matrix, ids))
        total = tf.reduce_sum(states, axis=0, keepdims=True)  # Its gradient then needs no shape.
        of_mean = tf.reduce_sum(total * tf.reduce_mean(self.matrix, axis=0))
        if self.bias is not None:
            of_ids += tf.reduce_sum(tf.gather(self.bias, ids))
            of_mean += tf.cast(tf.size(ids), tf.float32) * tf.reduce_mean(self.bias)
        return of_ids, of_mean
