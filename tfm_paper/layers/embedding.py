"""The embedding matrix that the source, the target and the output layer share (section 3.4)."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import keras_nlp
import tensorflow as tf
from keras import ops

from tfm_paper.layers.output import OutputLayer


@keras.saving.register_keras_serializable("tfm_paper")
class TiedEmbedding(keras_nlp.layers.ReversibleEmbedding):
    """keras-nlp's `ReversibleEmbedding`, whose matrix is also the output layer, with a scale.

    Called on token ids, it returns their embeddings multiplied by √d_model. Called on the decoder's
    output with `reverse=True`, it returns logits over the vocabulary. With `output_bias`, the
    logits also get a bias, which the paper does not have.

    Example:
        >>> embedding = tfm_paper.layers.TiedEmbedding(100, 8)
        >>> vectors = embedding(np.array([[7, 8, 3]]))
        >>> vectors.shape, embedding(vectors, reverse=True).shape
        (TensorShape([1, 3, 8]), TensorShape([1, 3, 100]))
    """

    def __init__(
        self, input_dim: int, output_dim: int, output_bias: bool = False, **kwargs: Any
    ) -> None:
        # After the scaling, a component is a little smaller than those of the sinusoids.
        normal = keras.initializers.RandomNormal(stddev=0.5 * output_dim**-0.5)
        super().__init__(input_dim, output_dim, **{"embeddings_initializer": normal, **kwargs})
        self.reverse_dtype: str = self.reverse_dtype or self.compute_dtype
        self.output_bias = _Bias(dtype=self.dtype_policy, name="output") if output_bias else None

    def build(self, input_shape: tuple[int | None, ...] | None = None) -> None:
        super().build(input_shape)
        if self.output_bias and not self.output_bias.built:
            self.output_bias.build((self.input_dim,))

    def call(self, inputs: tf.Tensor, reverse: bool = False) -> tf.Tensor:
        """Embeds ids as vectors `[..., d_model]`. With `reverse`, maps such vectors to logits."""
        if not reverse:
            # With int32 ids, the gradient would have a GPU send them back to the host.
            return super().call(ops.cast(inputs, "int64")) * math.sqrt(self.output_dim)
        # One product over all the rows is much faster than a product for each sentence.
        logits = super().call(ops.reshape(inputs, (-1, self.output_dim)), reverse=True)
        if self.output_bias:
            logits += ops.cast(self.output_bias.bias, logits.dtype)
        return ops.reshape(logits, (*ops.shape(inputs)[:-1], self.input_dim))

    def output_layer(self) -> OutputLayer:
        """Returns the reverse call as plain tensors, for the loss's and the search's fast forms."""
        if not self.tie_weights or self.logit_soft_cap:
            raise ValueError("Only the paper's output layer has fast forms: tied, and with no cap.")
        bias = ops.convert_to_tensor(self.output_bias.bias) if self.output_bias else None
        return OutputLayer(ops.convert_to_tensor(self.embeddings), bias)

    def compute_mask(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor | None:
        return ops.not_equal(inputs, 0) if self.mask_zero and "int" in str(inputs.dtype) else None

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"output_bias": bool(self.output_bias)}


def without_rows(gradient: tf.Tensor, ids: Sequence[int]) -> tf.Tensor:
    """Returns the embedding matrix's gradient with zeros in the rows of the given ids."""
    if not ids:
        return gradient
    zeros = tf.zeros([len(ids), tf.shape(gradient)[1]])
    return tf.tensor_scatter_nd_update(gradient, [[id_] for id_ in ids], zeros)


class _Bias(keras.layers.Layer):
    """A layer that only holds the bias vector which is added to the output logits.

    It is a separate layer because Keras would not save an extra weight of the embedding layer.
    """

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.bias = self.add_weight(input_shape, "zeros", name="bias")
