"""Applies gradients to the weights, with loss scaling for float16, weight decay, and Adam or Muon.

Keras's optimizers are not used, for two reasons. They run a dozen ops for each weight where one is
enough, and with several replicas they check only the first for an overflow.
"""

from collections.abc import Mapping, Sequence

import keras
import tensorflow as tf

from tfm_paper.config.settings import LearningConfig
from tfm_paper.layers.embedding import without_rows
from tfm_paper.storage.checkpoints import EMBEDDINGS
from tfm_paper.training.optimizers.adam import Adam
from tfm_paper.training.optimizers.muon import Muon

_FIRST_LOSS_SCALE = 2.0**15
_DOUBLE_SCALE_EVERY = 2_000  # Updates.
_LEAST_SCALE = 1e-3  # With relative rates, this lets a weight that is all zeros move too.


class Optimizer:
    """Updates the weights from their gradients. Create it in the distribution strategy's scope.

    Args:
        weights: The weights, by name. One that is frozen keeps its moments and is not updated, so
            a run's checkpoints have the same arrays whatever `--freeze` says.
        scale_loss: Whether to scale the loss dynamically, as training in float16 needs.
        frozen_ids: The token ids whose embeddings get no gradient.
    """

    def __init__(
        self,
        weights: Mapping[str, keras.Variable],
        config: LearningConfig,
        scale_loss: bool = False,
        frozen_ids: Sequence[int] = (),
    ) -> None:
        self._weights = weights
        self._frozen_ids = frozen_ids
        # By name, since attention's biases have two axes too.
        kernels = {name: w for name, w in weights.items() if w.name == "kernel"}
        for_muon = kernels if config.optimizer == "muon" else {}
        self._muon = Muon(for_muon)
        self._adam = Adam({name: w for name, w in weights.items() if name not in for_muon})
        self._clip_norm = config.clip_norm
        self._relative_rate = config.relative_rate
        self._decay = config.weight_decay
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
        """Returns the factor on the loss that keeps small float16 gradients from rounding to 0."""
        return self._scale.read_value() if self._scale_loss else tf.constant(1.0)

    def apply(self, gradients: Sequence[tf.Tensor], learning_rate: tf.Tensor) -> tf.Tensor:
        """Updates each trainable weight from its gradient. Returns the norm before any clipping.

        The gradients are those of the loss multiplied by `loss_scale()`. That factor is divided out
        of both the update and the norm. If the norm is infinite or NaN, the update is skipped. The
        gradients must already be summed over all devices, so that every device clips alike and
        skips the same updates.
        """
        trainable = {name: weight for name, weight in self._weights.items() if weight.trainable}
        by_name = dict(zip(trainable, gradients, strict=True))
        if EMBEDDINGS in by_name:
            by_name[EMBEDDINGS] = without_rows(by_name[EMBEDDINGS], self._frozen_ids)
        scale = self.loss_scale()
        norm = tf.linalg.global_norm(list(by_name.values())) / scale
        finite = tf.math.is_finite(norm)
        # An update is skipped by multiplying it by 0. A branch would make the host wait for a GPU.
        clipping = self._clip_norm / tf.maximum(norm, self._clip_norm) if self._clip_norm else 1.0
        factor = tf.where(finite, clipping / scale, 0.0)
        rate = tf.where(finite, learning_rate, 0.0)
        by_name = {name: tf.math.multiply_no_nan(g, factor) for name, g in by_name.items()}
        t = tf.cast(self.updates.assign_add(tf.cast(finite, tf.int64)), tf.float32)
        rates = {name: self._rate_of(name, rate) for name in trainable}
        for name, weight in trainable.items():
            if self._decay and weight.name in ("kernel", "embeddings"):
                weight.value.assign(weight.value * (1 - rates[name] * self._decay))
        self._adam.update(by_name, rates, tf.maximum(t, 1), finite)
        self._muon.update(by_name, rates, finite)
        if self._scale_loss:
            growth = tf.where(t % _DOUBLE_SCALE_EVERY == 0, 2.0, 1.0)
            self._scale.assign(tf.maximum(scale * tf.where(finite, growth, 0.5), 1.0))
        return norm

    def _rate_of(self, name: str, rate: tf.Tensor) -> tf.Tensor:
        """Returns the learning rate for one weight tensor.

        Adam moves each number by about the rate, however large it is. T5's weights are about ten
        times those of a model trained here, so only a rate relative to their size suits both.
        """
        if not self._relative_rate:
            return rate
        root_mean_square = tf.sqrt(tf.reduce_mean(tf.square(self._weights[name].value)))
        return rate * tf.maximum(root_mean_square, _LEAST_SCALE)
