"""The layers of the encoder and decoder stacks (section 3.1)."""

import dataclasses
import pkgutil
from typing import Any

import keras
import tensorflow as tf

from tfm_paper.errors import UserError
from tfm_paper.layers.attention import Attention, KeyValueCache
from tfm_paper.layers.sublayers import EPSILON, AddNorm, FeedForward, Shape
from tfm_paper.settings import class_name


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
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.num_heads, self.d_ff, self.d_k, self.d_v = num_heads, d_ff, d_k, d_v
        self.dropout, self.pre_norm = dropout, pre_norm
        self.activation, self.epsilon = activation, epsilon
        self.attention = _attention_class(attention) if isinstance(attention, str) else attention

    def build(self, x_shape: Shape) -> None:
        self.self_attention = self._attention("self_attention", x_shape, x_shape)
        self.self_attention_norm = self._add_norm("self_attention_norm", x_shape)
        self.feed_forward = FeedForward(
            self.d_ff, self.activation, dtype=self.dtype_policy, name="feed_forward"
        )
        self.feed_forward.build(x_shape)
        self.feed_forward_norm = self._add_norm("feed_forward_norm", x_shape)

    def _attention(self, name: str, query_shape: Shape, value_shape: Shape) -> Attention:
        depth = (query_shape[-1] or 0) // self.num_heads
        layer = self.attention(
            self.num_heads, self.d_k or depth, self.d_v or depth, dtype=self.dtype_policy, name=name
        )
        layer.build(query_shape, value_shape)
        return layer

    def _add_norm(self, name: str, shape: Shape) -> AddNorm:
        layer = AddNorm(
            self.dropout, self.pre_norm, self.epsilon, dtype=self.dtype_policy, name=name
        )
        layer.build(shape)
        return layer

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return x_shape

    def get_config(self) -> dict[str, Any]:
        names = ("num_heads", "d_ff", "d_k", "d_v", "dropout", "pre_norm", "activation", "epsilon")
        own = {name: getattr(self, name) for name in names}
        return super().get_config() | own | {"attention": class_name(self.attention)}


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
        y = self.self_attention(y, y, value_mask=mask, training=training, **_given(self_mask))
        x = self.self_attention_norm(x, y, training=training)

        y = self.feed_forward(self.feed_forward_norm.before(x))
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
        y = self.self_attention(
            y, y, use_causal_mask=True, cache=target_cache, training=training, **_given(self_mask)
        )
        x = self.self_attention_norm(x, y, training=training)

        y = self.cross_attention_norm.before(x)
        y = self.cross_attention(
            y,
            memory,
            value_mask=memory_mask,
            cache=memory_cache,
            training=training,
            **_given(cross_mask),
        )
        x = self.cross_attention_norm(x, y, training=training)

        y = self.feed_forward(self.feed_forward_norm.before(x))
        return self.feed_forward_norm(x, y, training=training)


def _given(attention_mask: tf.Tensor | None) -> dict[str, tf.Tensor]:
    """A user's attention may override `call` without this argument, which only packing needs."""
    return {} if attention_mask is None else {"attention_mask": attention_mask}


def _attention_class(name: str) -> type[Attention]:
    """Finds `module:Class` among the classes defined so far, as in a notebook, or imports it."""
    defined = [Attention]
    for cls in defined:
        defined += cls.__subclasses__()
    for cls in reversed(defined):  # A cell that ran twice has defined its class twice.
        if class_name(cls) == name:
            return cls
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        remedy = (
            "Put its module in the current folder, or on PYTHONPATH. "
            "If it is in the run's own folder and you trust it, pass --trust_code."
        )
        if name.startswith("__main__:"):
            remedy = (
                "A script or notebook defined it. Define it again before you load the run, or "
                'move it to a module, and put module:Class for "attention" in config.json.'
            )
        raise UserError(f"--attention={name} cannot be imported ({error}). {remedy}") from error
    if not (isinstance(found, type) and issubclass(found, Attention)):
        raise UserError(f"--attention={name} is not a subclass of tfm_paper.layers.Attention.")
    return found
