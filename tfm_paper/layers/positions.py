"""The positional encoding (section 3.5)."""

from typing import Any

import keras
import keras_nlp
import tensorflow as tf
from keras import ops


@keras.saving.register_keras_serializable("tfm_paper")
class PositionalEncoding(keras.layers.Layer):
    """Adds positional encodings to embeddings of shape `[batch, length, d_model]`.

    They are the paper's sinusoids, which keras-nlp's `SinePositionEncoding` computes:

        PE(position, 2i)     = sin(position / 10000^(2i / d_model))
        PE(position, 2i + 1) = cos(position / 10000^(2i / d_model))

    Args:
        learned_positions: If given, the layer learns an embedding for each of this many positions,
            as in row E of the paper's Table 3. By default it uses fixed sinusoids, which work for
            a sequence of any length.

    Example:
        >>> encoded = tfm_paper.layers.PositionalEncoding()(np.zeros([1, 2, 4]))
        >>> encoded[0].numpy().round(2)
        array([[0.  , 1.  , 0.  , 1.  ],
               [0.84, 0.54, 0.01, 1.  ]], dtype=float32)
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
        else:
            # bfloat16 would round the angles so coarsely that a value could be wrong by 0.96.
            self.sinusoids = keras_nlp.layers.SinePositionEncoding(dtype="float32", name="sines")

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
        # The layer reads only the shape of its input. One row serves a batch that is not packed.
        positions = ops.cast(ops.reshape(positions, (-1, ops.shape(x)[1])), "float32")
        blank = ops.zeros((*ops.shape(positions), x.shape[-1]))
        return x + ops.cast(self.sinusoids(blank, positions=positions), x.dtype)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"learned_positions": self.learned_positions}
