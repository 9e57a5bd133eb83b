"""The positional encoding (section 3.5)."""

from typing import Any

import keras
import keras_nlp
import tensorflow as tf
from keras import ops


def sinusoids(positions: tf.Tensor, d_model: int) -> tf.Tensor:
    """Encodes positions as `[..., d_model]`, with sines in even columns and cosines in odd ones.

    Always in float32. In bfloat16 the angles are so coarse that values are off by up to 0.96.
    """
    columns = ops.arange(d_model)
    frequencies = 10000.0 ** (-ops.cast(columns // 2 * 2, "float32") / d_model)
    angles = ops.cast(positions, "float32")[..., None] * frequencies
    return ops.where(columns % 2 == 0, ops.sin(angles), ops.cos(angles))


@keras.saving.register_keras_serializable("tfm_paper")
class PositionalEncoding(keras.layers.Layer):
    """Adds each position's encoding to `[batch, length, d_model]`.

    Args:
        learned_positions: Learn this many positions (row E of Table 3). By default the encoding
            is the sinusoids, which have no greatest length.
    """

    def __init__(self, learned_positions: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.learned_positions = learned_positions

    def build(self, input_shape: tuple[int, ...]) -> None:
        if self.learned_positions:
            self.table = keras_nlp.layers.PositionEmbedding(
                self.learned_positions, dtype=self.dtype_policy, name="table"
            )
            self.table.build(input_shape)

    def call(
        self, x: tf.Tensor, start: int | tf.Tensor = 0, positions: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Adds the positional encodings to `x`, `[batch, length, d_model]`.

        Args:
            start: The position of the first element. In decoding it is the length so far.
            positions: `[batch, length]`, the position of each element, for packed rows.
        """
        if positions is None:
            positions = start + tf.range(ops.shape(x)[1])
        if self.learned_positions:
            return x + self.table(x, positions=ops.cast(positions, "int64"))
        return x + ops.cast(sinusoids(positions, x.shape[-1]), x.dtype)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"learned_positions": self.learned_positions}
