"""The paper's Adam (section 5.3), with the loss scaling that float16 needs.

Keras's optimizers will not do here. They take a dozen ops for each weight where one is enough, and
with several replicas they look for an overflow on the first alone.
"""

from collections.abc import Mapping, Sequence

import keras
import tensorflow as tf

BETA_1, BETA_2, EPSILON = 0.9, 0.98, 1e-9

_FIRST_LOSS_SCALE = 2.0**15
_DOUBLE_SCALE_EVERY = 2_000  # Updates.


class Adam:
    """Make it in the strategy's scope. Each replica then updates its own copy of everything."""

    def __init__(self, weights: Mapping[str, keras.Variable], scale_loss: bool = False) -> None:
        self._weights = list(weights.values())
        self._m = [tf.Variable(tf.zeros(w.shape), trainable=False) for w in self._weights]
        self._v = [tf.Variable(tf.zeros(w.shape), trainable=False) for w in self._weights]
        self._updates = tf.Variable(0, trainable=False)
        self._scale_loss = scale_loss
        self._scale = tf.Variable(_FIRST_LOSS_SCALE, trainable=False)
        self.variables = {
            "updates": self._updates,
            "loss_scale": self._scale,
            **{f"m/{name}": m for name, m in zip(weights, self._m, strict=True)},
            **{f"v/{name}": v for name, v in zip(weights, self._v, strict=True)},
        }

    def loss_scale(self) -> tf.Tensor:
        """The factor on the loss that keeps small gradients from rounding to zero."""
        return self._scale.read_value() if self._scale_loss else tf.constant(1.0)

    def apply(self, gradients: Sequence[tf.Tensor], learning_rate: tf.Tensor) -> tf.Tensor:
        """Makes an update from the scaled loss's gradients, and returns their true norm.

        If that is not finite, the update is skipped. The gradients must be the sum over all
        replicas, so that all decide alike.
        """
        if self._scale_loss:
            scale = self.loss_scale()
            gradients = [gradient / scale for gradient in gradients]
        norm = tf.linalg.global_norm(gradients)
        finite = tf.math.is_finite(norm)
        tf.cond(finite, lambda: self._update(gradients, learning_rate), lambda: None)
        if self._scale_loss:
            growth = tf.where(self._updates % _DOUBLE_SCALE_EVERY == 0, 2.0, 1.0)
            self._scale.assign(tf.maximum(scale * tf.where(finite, growth, 0.5), 1.0))
        return norm

    def _update(self, gradients: Sequence[tf.Tensor], learning_rate: tf.Tensor) -> None:
        t = tf.cast(self._updates.assign_add(1), tf.float32)
        shared = {"beta1": BETA_1, "beta2": BETA_2, "lr": learning_rate}
        shared = {name: tf.convert_to_tensor(value) for name, value in shared.items()}
        shared |= {"beta1_power": BETA_1**t, "beta2_power": BETA_2**t}
        # The op adds its epsilon before it corrects v's bias, and Adam as published does so after.
        shared["epsilon"] = EPSILON * tf.sqrt(1 - BETA_2**t)
        for weight, m, v, gradient in zip(self._weights, self._m, self._v, gradients, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle, m=m.handle, v=v.handle, grad=gradient, **shared
            )
