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
    """What an encoder layer and a decoder layer share: their settings, and two sub-layers."""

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
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.num_heads, self.d_ff, self.d_k, self.d_v = num_heads, d_ff, d_k, d_v
        self.dropout, self.pre_norm = dropout, pre_norm
        self.activation, self.epsilon = activation, epsilon
        self.attention_dropout, self.activation_dropout = attention_dropout, activation_dropout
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
        dropout = _given(dropout=self.attention_dropout or None)
        layer = self.attention(*sizes, **dropout, dtype=self.dtype_policy, name=name)
        return built(layer, query_shape, value_shape)

    def _feed_forward(self, name: str, shape: Shape) -> FeedForward:
        own = _given(activation=self.activation, dropout=self.activation_dropout or None)
        layer = self.feed_forward_class(self.d_ff, **own, dtype=self.dtype_policy, name=name)
        return built(layer, shape)

    def _add_norm(self, name: str, shape: Shape) -> AddNorm:
        layer = AddNorm(
            self.dropout, self.pre_norm, self.epsilon, dtype=self.dtype_policy, name=name
        )
        layer.build(shape)
        return layer

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return x_shape

    def get_config(self) -> dict[str, Any]:
        names = ("num_heads", "d_ff", "d_k", "d_v", "pre_norm", "activation", "epsilon")
        own = {name: getattr(self, name) for name in (*names, *DROPOUTS)}
        classes = {"attention": self.attention, "feed_forward": self.feed_forward_class}
        return super().get_config() | own | {name: class_name(c) for name, c in classes.items()}


@keras.saving.register_keras_serializable("tfm_paper")
class EncoderLayer(_StackLayer):
    """Self-attention, then feed-forward, each inside Add & Norm."""

    def call(
        self,
        x: tf.Tensor,
        mask: tf.Tensor | None = None,
        training: bool = False,
        self_mask: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """Maps `[batch, length, d_model]` to the same.

        Args:
            mask: `[batch, length]`, false at padding.
            self_mask: `[batch, length, length]`, false where a query must not see a key.
        """
        y = self.self_attention_norm.before(x)
        packed = _given(attention_mask=self_mask)
        y = self.self_attention(y, y, value_mask=mask, training=training, **packed)
        x = self.self_attention_norm(x, y, training=training)

        y = self.feed_forward(self.feed_forward_norm.before(x), training=training)
        return self.feed_forward_norm(x, y, training=training)


@dataclasses.dataclass
class DecoderCache:
    """What a decoder layer keeps from one step to the next."""

    target: KeyValueCache  # Grows with each step.
    memory: KeyValueCache  # Projected once.


@keras.saving.register_keras_serializable("tfm_paper")
class DecoderLayer(_StackLayer):
    """Masked self-attention, attention over the encoder's output, then feed-forward."""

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
    ) -> tf.Tensor:
        """Maps `[batch, length, d_model]` to the same.

        Args:
            x: Target positions, padded on the right, where the causal mask hides the padding.
            memory: The encoder's output `[batch, source length, d_model]`, or None if cached.
            memory_mask: `[batch, source length]`, false at padding.
            cache: The earlier positions, which `x` continues and joins.
            self_mask: `[batch, length, length]`, false where a query must not see a key.
            cross_mask: `[batch, length, source length]`, likewise for the memory.
        """
        target_cache, memory_cache = (cache.target, cache.memory) if cache else (None, None)
        y = self.self_attention_norm.before(x)
        packed = _given(attention_mask=self_mask)
        y = self.self_attention(
            y, y, use_causal_mask=True, cache=target_cache, training=training, **packed
        )
        x = self.self_attention_norm(x, y, training=training)

        y = self.cross_attention_norm.before(x)
        packed = _given(attention_mask=cross_mask)
        y = self.cross_attention(
            y, memory, value_mask=memory_mask, cache=memory_cache, training=training, **packed
        )
        x = self.cross_attention_norm(x, y, training=training)

        y = self.feed_forward(self.feed_forward_norm.before(x), training=training)
        return self.feed_forward_norm(x, y, training=training)


def _given(**arguments: Any) -> dict[str, Any]:
    """Leaves out those that are None, so that a user's class need take only what its run uses."""
    return {name: value for name, value in arguments.items() if value is not None}
