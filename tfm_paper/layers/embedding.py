"""The tied embedding (section 3.4)."""

import math
from typing import Any

import keras
import keras_nlp
import tensorflow as tf
from keras import ops

from tfm_paper.layers.output import OutputLayer


@keras.saving.register_keras_serializable("tfm_paper")
class TiedEmbedding(keras_nlp.layers.ReversibleEmbedding):
    """One matrix that embeds ids, scaled by √d_model, and with `reverse=True` gives logits."""

    def __init__(self, input_dim: int, output_dim: int, **kwargs: Any) -> None:
        # After the scaling, a component is a little smaller than those of the sinusoids.
        normal = keras.initializers.RandomNormal(stddev=0.5 * output_dim**-0.5)
        super().__init__(input_dim, output_dim, **{"embeddings_initializer": normal, **kwargs})

    def call(self, inputs: tf.Tensor, reverse: bool = False) -> tf.Tensor:
        """Maps ids `[...]` to `[..., d_model]`, or in reverse that to `[..., vocabulary]`."""
        if reverse:
            return self.output_layer()(inputs)
        return super().call(inputs) * math.sqrt(self.output_dim)

    def output_layer(self) -> OutputLayer:
        return OutputLayer(ops.convert_to_tensor(self.embeddings))

    def compute_mask(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor | None:
        return ops.not_equal(inputs, 0) if self.mask_zero and "int" in str(inputs.dtype) else None
