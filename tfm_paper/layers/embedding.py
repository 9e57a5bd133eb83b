"""The tied embedding (section 3.4) and the positional encoding (section 3.5)."""

import math
from typing import Any

import keras
import keras_nlp
import tensorflow as tf
from keras import ops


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
            # The parent would transpose the whole matrix at every decoding step.
            matrix = ops.convert_to_tensor(self.embeddings)
            return tf.matmul(inputs, matrix, transpose_b=True)
        return super().call(inputs) * math.sqrt(self.output_dim)

    def compute_mask(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor | None:
        return ops.not_equal(inputs, 0) if self.mask_zero and "int" in str(inputs.dtype) else None


def sinusoids(positions: tf.Tensor, d_model: int) -> tf.Tensor:
    """Returns PE as `[positions, d_model]`: sines in the even columns, cosines in the odd ones.

    Always in float32. In bfloat16 the angles are so coarse that values are off by up to 0.96.
    """
    columns = ops.arange(d_model)
    frequencies = 10000.0 ** (-ops.cast(columns // 2 * 2, "float32") / d_model)
    angles = ops.cast(positions, "float32")[:, None] * frequencies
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

    def call(self, x: tf.Tensor, start: int | tf.Tensor = 0) -> tf.Tensor:
        """`start` is the position of the first element: in decoding, the length so far."""
        positions = start + tf.range(ops.shape(x)[1])
        if self.learned_positions:
            return x + self.table(x, positions=positions)
        return x + ops.cast(sinusoids(positions, x.shape[-1]), x.dtype)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"learned_positions": self.learned_positions}
