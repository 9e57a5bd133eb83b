"""The model's last layer, which tells Keras's losses and metrics where the padding is."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tfm_paper.layers.sublayers import Shape
from tfm_paper.text.tokenizer import Tokenizer


@keras.saving.register_keras_serializable("tfm_paper")
class MaskedLogits(keras.layers.Layer):
    """Maps `[logits, decoder's input ids]` to the logits in float32, with a Keras mask.

    In half precision, a softmax is coarse, and Keras's accuracy would round the ids themselves.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        logits, _ = inputs
        return ops.cast(logits, "float32")

    def compute_mask(self, inputs: list[tf.Tensor], mask: Any = None) -> tf.Tensor:
        """Returns `[batch, length]`, true where there is a next token to predict."""
        _, ids = inputs
        # Shifting a padded target to the right leaves its EOS in place, and only padding follows.
        return ops.logical_and(ops.not_equal(ids, Tokenizer.PAD), ops.not_equal(ids, Tokenizer.EOS))

    def compute_output_shape(self, input_shapes: list[Shape]) -> Shape:
        return input_shapes[0]
