"""Multi-head attention (section 3.2), with a cache of keys and values for decoding."""

import dataclasses
import functools
import inspect
import math
from typing import Any

import keras
import ml_dtypes
import tensorflow as tf
from keras import ops

from tfm_paper.errors import UserError
from tfm_paper.layers.kernels import fused_projections, project
from tfm_paper.layers.sublayers import Dropout, Shape, small_start


@dataclasses.dataclass
class KeyValueCache:
    """The keys `[batch, heads, length, d_k]` and values `[..., d_v]` that a layer has projected.

    Example:
        >>> attention = tfm_paper.layers.Attention(num_heads=2, key_dim=4)
        >>> cache, newest = tfm_paper.layers.KeyValueCache(), np.ones([1, 1, 8])
        >>> outputs = [attention(newest, newest, cache=cache) for step in range(3)]
        >>> cache.keys.shape
        TensorShape([1, 2, 3, 4])
    """

    keys: tf.Tensor | None = None
    values: tf.Tensor | None = None
    # How the latest queries weighed them, `[batch, heads, queries, length]`. It aligns words.
    weights: tf.Tensor | None = None

    def extend(self, keys: tf.Tensor, values: tf.Tensor) -> None:
        if self.keys is None:
            self.keys, self.values = keys, values
        else:
            self.keys = ops.concatenate([self.keys, keys], axis=2)
            self.values = ops.concatenate([self.values, values], axis=2)


@keras.saving.register_keras_serializable("tfm_paper")
class Attention(keras.layers.MultiHeadAttention):
    """Keras's `MultiHeadAttention`, extended with a cache of keys and values for decoding.

    Its weights are the same as those of the Keras layer. To try a custom attention, override the
    method `attention_weights`. Training, decoding, export and the pictures of attention all call
    that method.

    Example:
        >>> attention = tfm_paper.layers.Attention(num_heads=2, key_dim=4)
        >>> x = np.ones([1, 5, 8])
        >>> output, weights = attention(x, x, use_causal_mask=True, return_attention_scores=True)
        >>> weights[0, 0, 1].numpy().tolist()  # The second query sees two keys, which are alike.
        [0.5, 0.5, 0.0, 0.0, 0.0]
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for option in ("use_gate", "sliding_window", "output_shape", "activity_regularizer"):
            if kwargs.get(option):
                raise ValueError(f"Attention is the paper's, which has no `{option}`.")
        if self.dropout:
            self.weights_dropout = Dropout(self.dropout, seed=self.seed, dtype=self.dtype_policy)

    def build(self, query_shape: Shape, value_shape: Shape, key_shape: Shape | None = None) -> None:
        """Creates the layer's weights.

        The output projection starts at a tenth of Glorot's usual scale, which makes early training
        more stable. If the layer was given an initializer other than `GlorotUniform`, that is used
        as it is.
        """
        super().build(query_shape, value_shape, key_shape)
        output = self.output_dense
        if isinstance(output.kernel_initializer, keras.initializers.GlorotUniform):
            with tf.init_scope():  # Once, even if a function that is being traced builds the layer.
                matrix = small_start()((self.num_heads * self.value_dim, query_shape[-1]))
                output.kernel.assign(ops.reshape(matrix, output.kernel.shape))

    def attention_weights(
        self,
        queries: tf.Tensor,
        keys: tf.Tensor,
        mask: tf.Tensor | None,
        bias: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """Returns the attention weights, softmax(QKᵀ / √d_k), as `[batch, heads, queries, keys]`.

        Args:
            queries: `[batch, heads, queries, d_k]`.
            keys: `[batch, heads, keys, d_k]`.
            mask: Booleans that broadcast to the result, true where a query may see a key.
            bias: `[1, heads, queries, keys]`, to add to the scores. The paper has none, and it is
                passed only with relative positions.
        """
        scores = tf.matmul(queries, keys, transpose_b=True) * (1 / math.sqrt(self.key_dim))
        if bias is not None:
            scores += bias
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
        bias: tf.Tensor | None = None,
    ) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
        """Attends from `query` `[batch, queries, width]` to `value` `[batch, keys, width]`.

        It takes the arguments of Keras's `MultiHeadAttention`, plus an optional `cache`, and a
        `bias` for `attention_weights`. `value` is projected to keys and values, which are appended
        to the cache, and the queries then attend to everything in the cache. With `value=None`,
        they attend to the cache as it is.

        The batch size of `query` may be a multiple of the cache's batch size. That lets all the
        beams of a sentence share one copy of the encoder's keys and values.
        """
        if cache is None:
            cache = KeyValueCache()
        if training and query is value and key is None and self._may_fuse():
            denses = self.query_dense, self.key_dense, self.value_dense
            fused = fused_projections(_rows(query), denses)
            queries, keys, values = (self._heads(x, ops.shape(query)[0]) for x in fused)
            cache.extend(keys, values)
        else:
            if value is not None:
                cache.extend(*self.keys_and_values(value, key))
            queries = self._heads(project(_rows(query), self.query_dense), ops.shape(cache.keys)[0])

        masks = [
            ops.expand_dims(ops.cast(padding, "bool"), axis)
            for padding, axis in ((query_mask, -1), (value_mask, -2), (key_mask, -2))
            if padding is not None
        ]
        if attention_mask is not None:
            masks.append(ops.cast(attention_mask, "bool"))
        if use_causal_mask and query.shape[1] != 1:  # A single new position may see everything.
            masks.append(_causal_mask(ops.shape(queries)[2], ops.shape(cache.keys)[2]))
        mask = functools.reduce(ops.logical_and, masks) if masks else None
        if mask is not None and len(mask.shape) < 4:
            mask = ops.expand_dims(mask, -3)

        cache.weights = weights = self._checked_weights(queries, cache.keys, mask, bias)
        kept = self.weights_dropout(weights, training=training) if self.dropout else weights
        heads = ops.transpose(tf.matmul(kept, cache.values), (0, 2, 1, 3))
        concatenated = ops.reshape(heads, (-1, self.num_heads * self.value_dim))
        output = ops.reshape(project(concatenated, self.output_dense), ops.shape(query))
        return (output, weights) if return_attention_scores else output

    def keys_and_values(
        self, value: tf.Tensor, key: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Projects `[batch, length, width]` to keys and values `[batch, heads, length, depth]`."""
        batch, key = ops.shape(value)[0], value if key is None else key
        return (
            self._heads(project(_rows(key), self.key_dense), batch),
            self._heads(project(_rows(value), self.value_dense), batch),
        )

    def _checked_weights(
        self, queries: tf.Tensor, keys: tf.Tensor, mask: tf.Tensor | None, bias: tf.Tensor | None
    ) -> tf.Tensor:
        """Calls `attention_weights`, and explains the mistakes that an override can make."""
        method = f"{type(self).__name__}.attention_weights"
        if bias is None:
            weights = self.attention_weights(queries, keys, mask)
        elif "bias" in inspect.signature(type(self).attention_weights).parameters:
            weights = self.attention_weights(queries, keys, mask, bias=bias)
        else:
            raise UserError(
                f"With --positions=relative, {method} needs a further argument, `bias=None`. "
                "Add it to the scores, or pass it on to the parent's method."
            )
        if not weights.shape.is_compatible_with([None, self.num_heads, None, None]):
            raise UserError(
                f"{method} returned the shape {weights.shape}. "
                f"It must be [batch, {self.num_heads} heads, queries, keys]."
            )
        return weights

    def _may_fuse(self) -> bool:
        """Whether queries, keys and values may be projected together in one matrix product.

        They may not if a subclass overrides `keys_and_values`, since its method would be skipped.
        """
        return type(self).keys_and_values is Attention.keys_and_values

    def _heads(self, rows: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
        """Splits `[batch * length, heads * depth]` into `[batch, heads, length, depth]`."""
        heads = ops.reshape(rows, (batch, -1, self.num_heads, rows.shape[-1] // self.num_heads))
        return ops.transpose(heads, (0, 2, 1, 3))


def _rows(x: tf.Tensor) -> tf.Tensor:
    return ops.reshape(x, (-1, x.shape[-1]))


def _causal_mask(queries: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    """Returns a mask `[1, queries, keys]` that hides later positions from each query.

    There may be more keys than queries, since decoding caches the keys of earlier positions. The
    queries then stand for the last positions of the sequence.
    """
    positions = tf.range(keys)
    return (positions[keys - queries :, None] >= positions)[None]
