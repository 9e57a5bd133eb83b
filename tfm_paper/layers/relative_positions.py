"""T5's relative positions (Raffel et al. 2020), an alternative to the paper's encoding."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tfm_paper.config.settings import MAX_DISTANCE, RELATIVE_BUCKETS


def distance_buckets(distances: np.ndarray, buckets: int) -> np.ndarray:
    """Sorts distances of 0 or more into groups, and returns the index of each distance's group.

    Half of the groups hold one small distance each. The others grow logarithmically up to
    `MAX_DISTANCE`, and the last also holds every greater distance.
    """
    exact = buckets // 2
    share = np.log2(np.maximum(distances, exact) / exact) / np.log2(MAX_DISTANCE / exact)
    far = np.minimum(exact + (share * (buckets - exact)).astype(int), buckets - 1)
    return np.where(distances < exact, distances, far)


@keras.saving.register_keras_serializable("tfm_paper")
class RelativePositionBias(keras.layers.Layer):
    """Learns a bias on self-attention's scores, for each head and each distance from query to key.

    All the layers of a stack share one. It depends only on distances, so it is right for packed
    rows too, in which each sentence starts at another position.

    Args:
        causal: Whether queries see only earlier keys, as in the decoder. Otherwise half of the
            table is for earlier keys, and half for later ones.
    """

    def __init__(self, num_heads: int, causal: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_heads = num_heads
        self.causal = causal

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self.table = self.add_weight(
            (RELATIVE_BUCKETS, self.num_heads), self._prefer_near_keys, name="table"
        )

    def call(self, x: tf.Tensor, start: int | tf.Tensor = 0) -> tf.Tensor:
        """Returns the bias `[1, heads, length, start + length]` for `x` `[batch, length, width]`.

        Args:
            start: The position of the first element. In decoding it is the length so far.
        """
        keys = tf.range(start + ops.shape(x)[1])
        offsets = ops.clip(keys[None, :] - keys[start:, None], -MAX_DISTANCE, MAX_DISTANCE)
        buckets = tf.gather(self._bucket_of_each_offset(), offsets + MAX_DISTANCE)
        bias = tf.gather(ops.convert_to_tensor(self.table), buckets)
        return ops.transpose(bias, (2, 0, 1))[None]

    def _bucket_of_each_offset(self) -> np.ndarray:
        """Returns the table's row for each offset of a key from its query, from -128 to 128."""
        offsets = np.arange(-MAX_DISTANCE, MAX_DISTANCE + 1)
        if self.causal:
            return distance_buckets(np.maximum(-offsets, 0), RELATIVE_BUCKETS)
        one_side = RELATIVE_BUCKETS // 2
        return distance_buckets(np.abs(offsets), one_side) + one_side * (offsets > 0)

    def _prefer_near_keys(self, shape: tuple[int, int], dtype: str | None = None) -> tf.Tensor:
        """Returns the table's first values: each head's bias falls with distance, at its own slope.

        With zeros, the encoder would at first see a sentence as a bag of words. The slopes follow
        ALiBi (Press et al. 2022).
        """
        one_side = RELATIVE_BUCKETS if self.causal else RELATIVE_BUCKETS // 2
        slopes = 2.0 ** (-8 * np.arange(self.num_heads) / self.num_heads)
        return ops.cast(-np.outer(np.arange(RELATIVE_BUCKETS) % one_side, slopes), dtype)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return 1, self.num_heads, None, None

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"num_heads": self.num_heads, "causal": self.causal}
