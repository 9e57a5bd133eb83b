"""The layers of the encoder and decoder stacks (section 3.1)."""

import dataclasses
from typing import Any

import keras
import tensorflow as tf

from tfm_paper.config.settings import DROPOUTS, class_name
from tfm_paper.layers.attention import Attention, KeyValueCache
from tfm_paper.layers.custom import built, find_class
from tfm_paper.layers.sublayers import EPSILON, AddNorm, FeedForward, Shape


class _StackLayer(keras.layers.Layer):
    """The base of encoder and decoder layers, which both have self-attention and feed-forward."""

    def __init__(
        self,
        num_heads: int,
        d_ff: int,
        d_k: int | None = None,
        d_v: int | None = None,
        dropout: float = 0.1,
        pre_norm: bool = False,
        attention: type[Attention] | str = Attention,
        activation: str = "relu",
        epsilon: float = EPSILON,
        feed_forward: type[FeedForward] | str = FeedForward,
        attention_dropout: float = 0.0,
        activation_dropout: float = 0.0,
        norm_kind: str = "layer",
        use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.num_heads = num_heads
        self.d_ff = d_ff
        self.d_k = d_k
        self.d_v = d_v
        self.dropout = dropout
        self.pre_norm = pre_norm
        self.activation = activation
        self.epsilon = epsilon
        self.attention_dropout = attention_dropout
        self.activation_dropout = activation_dropout
        self.norm_kind = norm_kind
        self.use_bias = use_bias
        self.attention = find_class(attention, Attention, "--attention")
        self.feed_forward_class = find_class(feed_forward, FeedForward, "--feed_forward")

    def build(self, x_shape: Shape) -> None:
        self.self_attention = self._attention("self_attention", x_shape, x_shape)
        self.self_attention_norm = self._add_norm("self_attention_norm", x_shape)
        self.feed_forward = self._feed_forward("feed_forward", x_shape)
        self.feed_forward_norm = self._add_norm("feed_forward_norm", x_shape)

    def _attention(self, name: str, query_shape: Shape, value_shape: Shape) -> Attention:
        depth = (query_shape[-1] or 0) // self.num_heads
        sizes = self.num_heads, self.d_k or depth, self.d_v or depth
        layer = self.attention(
            *sizes,
            dropout=self.attention_dropout,
            use_bias=self.use_bias,
            dtype=self.dtype_policy,
            name=name,
        )
        return built(layer, query_shape, value_shape)

    def _feed_forward(self, name: str, shape: Shape) -> FeedForward:
        layer = self.feed_forward_class(
            self.d_ff,
            activation=self.activation,
            dropout=self.activation_dropout,
            use_bias=self.use_bias,
            dtype=self.dtype_policy,
            name=name,
        )
        return built(layer, shape)

    def _add_norm(self, name: str, shape: Shape) -> AddNorm:
        layer = AddNorm(
            self.dropout,
            self.pre_norm,
            self.epsilon,
            self.norm_kind,
            self.use_bias,
            dtype=self.dtype_policy,
            name=name,
        )
        layer.build(shape)
        return layer

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return x_shape

    def get_config(self) -> dict[str, Any]:
        sizes = ("num_heads", "d_ff", "d_k", "d_v")
        variants = ("pre_norm", "norm_kind", "epsilon", "activation", "use_bias")
        settings = {name: getattr(self, name) for name in (*sizes, *variants, *DROPOUTS)}
        classes = {"attention": self.attention, "feed_forward": self.feed_forward_class}
        return (
            super().get_config() | settings | {name: class_name(c) for name, c in classes.items()}
        )


@keras.saving.register_keras_serializable("tfm_paper")
class EncoderLayer(_StackLayer):
    """One layer of the encoder: self-attention, then feed-forward, each inside Add & Norm.

    Example:
        >>> layer = tfm_paper.layers.EncoderLayer(num_heads=2, d_ff=32)
        >>> layer(np.ones([1, 3, 8]), mask=np.array([[True, True, False]])).shape
        TensorShape([1, 3, 8])
    """

    def call(
        self,
        x: tf.Tensor,
        mask: tf.Tensor | None = None,
        training: bool = False,
        self_mask: tf.Tensor | None = None,
        position_bias: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """Applies the encoder layer to `[batch, length, d_model]`, and returns the same shape.

        Args:
            mask: `[batch, length]`, false at padding.
            self_mask: `[batch, length, length]`, false where a query must not see a key.
            position_bias: With relative positions, what to add to self-attention's scores.
        """
        y = self.self_attention_norm.before(x)
        y = self.self_attention(
            y, y, value_mask=mask, attention_mask=self_mask, bias=position_bias, training=training
        )
        x = self.self_attention_norm(x, y, training=training)

        y = self.feed_forward(self.feed_forward_norm.before(x), training=training)
        return self.feed_forward_norm(x, y, training=training)


@dataclasses.dataclass
class DecoderCache:
    """The keys and values that a decoder layer keeps from one step of a search to the next."""

    target: KeyValueCache  # Grows with each step.
    memory: KeyValueCache  # Projected once.


@keras.saving.register_keras_serializable("tfm_paper")
class DecoderLayer(_StackLayer):
    """One layer of the decoder: masked self-attention, cross-attention, then feed-forward.

    Example:
        >>> target, memory = np.ones([1, 5, 8]), np.ones([1, 3, 8])
        >>> tfm_paper.layers.DecoderLayer(num_heads=2, d_ff=32)(target, memory).shape
        TensorShape([1, 5, 8])
    """

    def build(self, x_shape: Shape, memory_shape: Shape) -> None:  # type: ignore[override]
        super().build(x_shape)
        self.cross_attention = self._attention("cross_attention", x_shape, memory_shape)
        self.cross_attention_norm = self._add_norm("cross_attention_norm", x_shape)

    def call(
        self,
        x: tf.Tensor,
        memory: tf.Tensor | None,
        memory_mask: tf.Tensor | None = None,
        cache: DecoderCache | None = None,
        training: bool = False,
        self_mask: tf.Tensor | None = None,
        cross_mask: tf.Tensor | None = None,
        position_bias: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """Applies the decoder layer to `[batch, length, d_model]`, and returns the same shape.

        Args:
            x: Target positions, padded on the right, where the causal mask hides the padding.
            memory: The encoder's output `[batch, source length, d_model]`, or None if cached.
            memory_mask: `[batch, source length]`, false at padding.
            cache: The keys and values of the earlier positions. Those of `x` are added to it.
            self_mask: `[batch, length, length]`, false where a query must not see a key.
            cross_mask: `[batch, length, source length]`, likewise for the memory.
            position_bias: With relative positions, what to add to self-attention's scores.
        """
        target_cache, memory_cache = (cache.target, cache.memory) if cache else (None, None)
        y = self.self_attention_norm.before(x)
        y = self.self_attention(
            y,
            y,
            attention_mask=self_mask,
            use_causal_mask=True,
            bias=position_bias,
            cache=target_cache,
            training=training,
        )
        x = self.self_attention_norm(x, y, training=training)

        y = self.cross_attention_norm.before(x)
        y = self.cross_attention(
            y,
            memory,
            value_mask=memory_mask,
            attention_mask=cross_mask,
            cache=memory_cache,
            training=training,
        )
        x = self.cross_attention_norm(x, y, training=training)

        y = self.feed_forward(self.feed_forward_norm.before(x), training=training)
        return self.feed_forward_norm(x, y, training=training)
