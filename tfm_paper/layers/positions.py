"""The positional encoding (section 3.5)."""

from typing import Any

import keras
import keras_nlp
import tensorflow as tf
from keras import ops


def sinusoids(positions: tf.Tensor, d_model: int) -> tf.Tensor:
    """Returns the paper's sinusoidal encoding of each position, as `[..., d_model]`.

    Even columns hold sines, and odd columns cosines. It is always computed in float32, since
    bfloat16 would round the angles so coarsely that a value could be wrong by up to 0.96.
    """
    columns = ops.arange(d_model)
    frequencies = 10000.0 ** (-ops.cast(columns // 2 * 2, "float32") / d_model)
    angles = ops.cast(positions, "float32")[..., None] * frequencies
    return ops.where(columns % 2 == 0, ops.sin(angles), ops.cos(angles))


@keras.saving.register_keras_serializable("tfm_paper")
class PositionalEncoding(keras.layers.Layer):
    """Adds positional encodings to embeddings of shape `[batch, length, d_model]`.

    Args:
        learned_positions: If given, the layer learns an embedding for each of this many positions,
            as in row E of the paper's Table 3. By default it uses fixed sinusoids, which work for
            a sequence of any length.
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
