"""From gradients to an update: loss scaling for float16, weight decay, and Adam or Muon.

Keras's optimizers will not do here. They take a dozen ops for each weight where one is enough, and
with several replicas they look for an overflow on the first alone.
"""

from collections.abc import Mapping, Sequence

import keras
import tensorflow as tf

from tfm_paper.config.settings import LearningConfig
from tfm_paper.training.optimizers.adam import Adam
from tfm_paper.training.optimizers.muon import Muon

_FIRST_LOSS_SCALE = 2.0**15
_DOUBLE_SCALE_EVERY = 2_000  # Updates.


class Optimizer:
    """Make it in the strategy's scope. Each replica then updates its own copy of everything."""

    def __init__(
        self,
        weights: Mapping[str, keras.Variable],
        config: LearningConfig,
        scale_loss: bool = False,
    ) -> None:
        self._names = list(weights)
        # By name, since attention's biases have two axes too.
        kernels = {name: w for name, w in weights.items() if w.name == "kernel"}
        for_muon = kernels if config.optimizer == "muon" else {}
        self._muon = Muon(for_muon)
        self._adam = Adam({name: w for name, w in weights.items() if name not in for_muon})
        self._decay = config.weight_decay
        self._matrices = [w for w in weights.values() if w.name in ("kernel", "embeddings")]
        # An int32 variable would live on the host, and every step of a GPU would wait for it.
        self.updates = tf.Variable(0, trainable=False, dtype=tf.int64)
        self._scale_loss = scale_loss
        self._scale = tf.Variable(_FIRST_LOSS_SCALE, trainable=False)
        self.variables = {
            "updates": self.updates,
            "loss_scale": self._scale,
            **self._adam.variables,
            **self._muon.variables,
        }

    def loss_scale(self) -> tf.Tensor:
        """The factor on the loss that keeps small gradients from rounding to zero."""
        return self._scale.read_value() if self._scale_loss else tf.constant(1.0)

    def apply(self, gradients: Sequence[tf.Tensor], learning_rate: tf.Tensor) -> tf.Tensor:
        """Makes an update from the scaled loss's gradients, and returns their true norm.

        If that is not finite, the update is skipped. The gradients must be the sum over all
        replicas, so that all decide alike.
        """
        scale = self.loss_scale()
        norm = tf.linalg.global_norm(gradients) / scale
        finite = tf.math.is_finite(norm)
        # A branch would have the host wait for the norm. So to skip is to update by nothing.
        factor, rate = tf.where(finite, 1 / scale, 0.0), tf.where(finite, learning_rate, 0.0)
        by_name = {
            name: tf.math.multiply_no_nan(gradient, factor)
            for name, gradient in zip(self._names, gradients, strict=True)
        }
        t = tf.cast(self.updates.assign_add(tf.cast(finite, tf.int64)), tf.float32)
        if self._decay:
            for matrix in self._matrices:
                matrix.value.assign(matrix.value * (1 - rate * self._decay))
        self._adam.update(by_name, rate, tf.maximum(t, 1), finite)
        self._muon.update(by_name, rate, finite)
        if self._scale_loss:
            growth = tf.where(t % _DOUBLE_SCALE_EVERY == 0, 2.0, 1.0)
            self._scale.assign(tf.maximum(scale * tf.where(finite, growth, 0.5), 1.0))
        return norm
