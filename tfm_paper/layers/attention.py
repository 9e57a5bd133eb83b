"""Multi-head attention (section 3.2), with a cache of keys and values for decoding."""

import dataclasses
import math
from typing import Any

import keras
import ml_dtypes
import tensorflow as tf
from keras import ops

from tfm_paper.errors import UserError
from tfm_paper.layers.kernels import project
from tfm_paper.layers.sublayers import Shape, small_start


@dataclasses.dataclass
class KeyValueCache:
    """The keys `[batch, heads, length, d_k]` and values `[..., d_v]` that a layer has projected."""

    keys: tf.Tensor | None = None
    values: tf.Tensor | None = None

    def extend(self, keys: tf.Tensor, values: tf.Tensor) -> None:
        if self.keys is None:
            self.keys, self.values = keys, values
        else:
            self.keys = ops.concatenate([self.keys, keys], axis=2)
            self.values = ops.concatenate([self.values, values], axis=2)


@keras.saving.register_keras_serializable("tfm_paper")
class Attention(keras.layers.MultiHeadAttention):
    """Keras's multi-head attention over sequences, with the same weights, and with a cache.

    To try an attention of your own, override `attention_weights`. Training, decoding, export and
    the attention maps all go through it.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for option in ("use_gate", "sliding_window", "output_shape", "activity_regularizer"):
            if kwargs.get(option):
                raise ValueError(f"Attention is the paper's, which has no `{option}`.")

    def attention_weights(
        self, queries: tf.Tensor, keys: tf.Tensor, mask: tf.Tensor | None
    ) -> tf.Tensor:
        """Returns softmax(QKᵀ / √d_k) as `[batch, heads, queries, keys]`.

        Args:
            queries: `[batch, heads, queries, d_k]`.
            keys: `[batch, heads, keys, d_k]`.
            mask: Booleans that broadcast to the result, true where a query may see a key.
        """
        scores = tf.matmul(queries, keys, transpose_b=True) * (1 / math.sqrt(self.key_dim))
        if mask is not None:
            # Finite, so that a row of padding alone gives no NaN, in float16 either.
            lowest = float(ml_dtypes.finfo(scores.dtype.as_numpy_dtype).min) / 2
            scores += tf.cast(ops.logical_not(mask), scores.dtype) * lowest
        return tf.nn.softmax(scores)

    def call(
        self,
        query: tf.Tensor,
        value: tf.Tensor | None,
        key: tf.Tensor | None = None,
        query_mask: tf.Tensor | None = None,
        value_mask: tf.Tensor | None = None,
        key_mask: tf.Tensor | None = None,
        attention_mask: tf.Tensor | None = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
        use_causal_mask: bool = False,
        cache: KeyValueCache | None = None,
    ) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
        """Attends from `query` `[batch, queries, width]` to `value` `[batch, keys, width]`.

        The arguments are the parent's, and `cache`. The keys and values of `value` are added to
        the cache and the queries attend to all that it holds; `value=None` adds nothing.

        `query` may have several rows for each row of keys. The beams of a sentence share the
        encoder's keys and values in this way, without copies.
        """
        if cache is None:
            cache = KeyValueCache()
        if value is not None:
            cache.extend(*self.keys_and_values(value, key))
        batch = ops.shape(cache.keys)[0]
        queries = self._heads(query, self.query_dense, self.key_dim, batch)

        mask = self._compute_attention_mask(
            query, value, query_mask, value_mask, key_mask, attention_mask
        )
        if use_causal_mask and query.shape[1] != 1:  # A single new position may see everything.
            causal = _causal_mask(ops.shape(queries)[2], ops.shape(cache.keys)[2])
            mask = causal if mask is None else ops.logical_and(mask, causal)
        if mask is not None and len(mask.shape) < 4:
            mask = ops.expand_dims(mask, -3)

        weights = self.attention_weights(queries, cache.keys, mask)
        if not weights.shape.is_compatible_with([None, self.num_heads, None, None]):
            raise UserError(
                f"{type(self).__name__}.attention_weights returned the shape {weights.shape}. "
                f"It must be [batch, {self.num_heads} heads, queries, keys]."
            )
        kept = self._dropout_layer(weights, training=training) if self.dropout else weights
        heads = ops.transpose(tf.matmul(kept, cache.values), (0, 2, 1, 3))
        concatenated = ops.reshape(heads, (-1, self.num_heads * self.value_dim))
        output = ops.reshape(project(concatenated, self.output_dense), ops.shape(query))
        return (output, weights) if return_attention_scores else output

    def keys_and_values(
        self, value: tf.Tensor, key: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Projects `[batch, length, width]` to what a `KeyValueCache` holds."""
        batch = ops.shape(value)[0]
        return (
            self._heads(value if key is None else key, self.key_dense, self.key_dim, batch),
            self._heads(value, self.value_dense, self.value_dim, batch),
        )

    def _make_output_dense(
        self, query_shape: Shape, common_kwargs: dict[str, Any], name: str | None = None
    ) -> keras.Layer:
        """The parent's hook for W^O. An initializer other than Keras's default is respected."""
        if isinstance(common_kwargs["kernel_initializer"], keras.initializers.GlorotUniform):
            common_kwargs = common_kwargs | {"kernel_initializer": small_start()}
        return super()._make_output_dense(query_shape, common_kwargs, name)

    def _heads(self, x: tf.Tensor, dense: keras.Layer, depth: int, batch: tf.Tensor) -> tf.Tensor:
        """Projects `x` and splits it into `[batch, heads, length, depth]`."""
        projected = project(ops.reshape(x, (-1, x.shape[-1])), dense)
        return ops.transpose(
            ops.reshape(projected, (batch, -1, self.num_heads, depth)), (0, 2, 1, 3)
        )


def _causal_mask(queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    """Returns `[1, queries, keys]`. The queries are the last positions; the rest were cached."""
    positions = tf.range(keys)
    return (positions[keys - queries :, None] >= positions)[None]
