"""The output layer (section 3.4): from the decoder's states to a logit for each piece."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

Product = Callable[[tf.Tensor], tf.Tensor]


class OutputLayer(NamedTuple):
    """The one projection that the model, the loss and the search all go through.

    It holds tensors that it does not own, since its matrix is tied to the embedding.
    """

    matrix: tf.Tensor  # [vocabulary, d_model]
    bias: tf.Tensor | None = None  # [vocabulary]

    @property
    def weights(self) -> list[tf.Tensor]:
        return [weight for weight in self if weight is not None]

    def __call__(self, states: tf.Tensor, product: Product | None = None) -> tf.Tensor:
        """Maps `[..., d_model]` to logits `[..., vocabulary]`, by a faster `product` if given."""
        if product:
            logits = product(states)
        else:
            logits = tf.matmul(states, tf.cast(self.matrix, states.dtype), transpose_b=True)
        if self.bias is None:
            return logits
        return tf.nn.bias_add(logits, tf.cast(self.bias, states.dtype))

    def for_few_rows(self) -> Product:
        """The same layer for a search, with its matrix transposed once and for all steps.

        With few rows, a product that transposes as it goes can take a CPU ten times as long.
        """
        transposed = tf.transpose(self.matrix)
        return lambda states: self(states, lambda x: tf.matmul(x, tf.cast(transposed, x.dtype)))

    def sums(self, states: tf.Tensor, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns Σ z[id] and Σ mean(z) over `[rows, d_model]`, without making the logits z."""
        of_ids = tf.reduce_sum(states * tf.gather(self.matrix, ids))
        total = tf.reduce_sum(states, axis=0, keepdims=True)  # Its gradient then needs no shape.
        of_mean = tf.reduce_sum(total * tf.reduce_mean(self.matrix, axis=0))
        if self.bias is not None:
            of_ids += tf.reduce_sum(tf.gather(self.bias, ids))
            of_mean += tf.cast(tf.size(ids), tf.float32) * tf.reduce_mean(self.bias)
        return of_ids, of_mean
