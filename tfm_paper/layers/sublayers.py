"""The feed-forward network (section 3.3), and Add & Norm (section 3.1).

Add & Norm is the residual connection and layer normalisation that wraps each sub-layer.
"""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from tfm_paper.layers import kernels

Shape = tuple[int | None, ...]

EPSILON = 1e-6  # Of layer normalisation. Keras's own 1e-3 is large enough to matter.


def small_start() -> keras.Initializer:
    """Returns the initializer for a sub-layer's last projection: Glorot's, scaled down by ten.

    The paper does not say how to initialise weights. With this initializer, each sub-layer at first
    adds almost nothing to its input. That lets a post-norm model train at high learning rates, at
    which it would otherwise learn to ignore the source sentence.
    """
    return keras.initializers.VarianceScaling(0.1**2, "fan_avg", "uniform")


@keras.saving.register_keras_serializable("tfm_paper")
class FeedForward(keras.layers.Layer):
    """The position-wise feed-forward network, max(0, xW₁ + b₁)W₂ + b₂, on `[..., d_model]`.

    To try a custom network, override `hidden`, or the whole of `call`.

    Example:
        >>> tfm_paper.layers.FeedForward(d_ff=32)(np.ones([1, 5, 8])).shape
        TensorShape([1, 5, 8])
    """

    def __init__(
        self,
        d_ff: int,
        activation: str = "relu",
        dropout: float = 0.0,
        use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.d_ff = d_ff
        self.activation = activation
        self.dropout = dropout
        self.use_bias = use_bias
        if dropout:  # Even at rate 0, a dropout layer would change the seeds of all later ones.
            self.hidden_dropout = Dropout(dropout, dtype=self.dtype_policy, name="dropout")

    def build(self, input_shape: Shape) -> None:
        both = {"use_bias": self.use_bias, "dtype": self.dtype_policy}
        self.inner = keras.layers.Dense(self.d_ff, name="inner", **both)
        self.outer = keras.layers.Dense(
            input_shape[-1], kernel_initializer=small_start(), name="outer", **both
        )
        self.inner.build(input_shape)
        self.outer.build((None, self.d_ff))

    def hidden(self, x: tf.Tensor) -> tf.Tensor:
        """Returns the hidden layer, activation(xW₁ + b₁), as `[positions, d_ff]`.

        `x` is `[positions, d_model]`. The activation is the paper's ReLU, unless another was
        chosen.
        """
        return keras.activations.get(self.activation)(kernels.project(x, self.inner))

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        hidden = self.hidden(ops.reshape(x, (-1, x.shape[-1])))
        if self.dropout:
            hidden = self.hidden_dropout(hidden, training=training)
        return ops.reshape(kernels.project(hidden, self.outer), ops.shape(x))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        names = ("d_ff", "activation", "dropout", "use_bias")
        return super().get_config() | {name: getattr(self, name) for name in names}


@keras.saving.register_keras_serializable("tfm_paper")
class Dropout(keras.layers.Dropout):
    """A faster version of Keras's dropout layer.

    On a CPU it draws fewer random bits. With a GPU it updates its random seed on the CPU, to avoid
    waiting for the GPU. And under `MirroredStrategy`, each replica draws masks of its own.
    """

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not (training and 0 < self.rate < 0.99):
            return super().call(inputs, training)
        with kernels.on_host():
            seed = self._next_seed()
        if kernels.accelerator():
            return tf.nn.experimental.stateless_dropout(inputs, self.rate, seed)
        return inputs * kernels.dropout_mask(inputs, self.rate, seed)

    def _next_seed(self) -> tf.Tensor:
        seed = tf.cast(self.seed_generator.next(), tf.int32)
        # `train` replaces the seed's variable by a tensor that already differs among replicas.
        is_mirrored = isinstance(self.seed_generator.state.value, tf.distribute.DistributedValues)
        if is_mirrored and (replica := tf.distribute.get_replica_context()):
            return tf.random.fold_in(seed, replica.replica_id_in_sync_group)
        return seed


@keras.saving.register_keras_serializable("tfm_paper")
class LayerNorm(keras.layers.LayerNormalization):
    """Keras's layer normalisation of the last axis, with a cheaper gradient."""

    def __init__(self, epsilon: float = EPSILON, **kwargs: Any) -> None:
        super().__init__(epsilon=epsilon, **kwargs)

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = ops.cast(inputs, "float32")
        gamma = ops.cast(self.gamma, "float32")
        beta = ops.cast(self.beta, "float32") if self.center else ops.zeros_like(gamma)
        return ops.cast(kernels.layer_norm(x, gamma, beta, self.epsilon), self.compute_dtype)


@keras.saving.register_keras_serializable("tfm_paper")
class RMSNorm(LayerNorm):
    """Divides the last axis by its root mean square, and scales it (Zhang and Sennrich 2019).

    Unlike layer normalisation, it subtracts no mean and adds no bias.
    """

    def __init__(self, epsilon: float = EPSILON, **kwargs: Any) -> None:
        super().__init__(epsilon, **kwargs | {"center": False})

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = ops.cast(inputs, "float32")
        mean_square = ops.mean(ops.square(x), axis=-1, keepdims=True)
        normal = x * ops.rsqrt(mean_square + self.epsilon)
        return ops.cast(normal * ops.cast(self.gamma, "float32"), self.compute_dtype)


def new_norm(kind: str, epsilon: float, use_bias: bool, **kwargs: Any) -> LayerNorm:
    """Returns a normalisation layer of the given kind, "layer" or "rms". RMSNorm has no bias."""
    if kind == "rms":
        return RMSNorm(epsilon, **kwargs)
    return LayerNorm(epsilon, center=use_bias, **kwargs)


@keras.saving.register_keras_serializable("tfm_paper")
class AddNorm(keras.layers.Layer):
    """A sub-layer's residual connection and normalisation: LayerNorm(x + Dropout(Sublayer(x))).

    Use it as `add_norm(x, sublayer(add_norm.before(x)))`. With `pre_norm`, that same line computes
    x + Dropout(Sublayer(LayerNorm(x))).

    Example:
        >>> x, update = np.array([[[1.0, 2.0]]]), np.array([[[0.0, 5.0]]])
        >>> tfm_paper.layers.AddNorm()(x, update).numpy().round(3).tolist()
        [[[-1.0, 1.0]]]
    """

    def __init__(
        self,
        dropout: float = 0.1,
        pre_norm: bool = False,
        epsilon: float = EPSILON,
        norm_kind: str = "layer",
        use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.pre_norm = pre_norm
        self.norm_kind = norm_kind
        self.dropout = Dropout(dropout, dtype=self.dtype_policy, name="dropout")
        self.norm = new_norm(norm_kind, epsilon, use_bias, dtype=self.dtype_policy, name="norm")

    def build(self, x_shape: Shape) -> None:
        self.norm.build(x_shape)

    def before(self, x: tf.Tensor) -> tf.Tensor:
        """Returns the sub-layer's input: `x` itself, or with `pre_norm` its layer normalisation."""
        return self.norm(x) if self.pre_norm else x

    def call(self, x: tf.Tensor, update: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = x + self.dropout(update, training=training)
        return x if self.pre_norm else self.norm(x)

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return x_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "dropout": self.dropout.rate,
            "pre_norm": self.pre_norm,
            "epsilon": self.norm.epsilon,
            "norm_kind": self.norm_kind,
            "use_bias": self.norm.center,
        }
