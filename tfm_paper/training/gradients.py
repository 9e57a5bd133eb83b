"""One replica's part of a batch's gradient, as a pure function.

Every replica sees the whole batch, and takes its share of the rows, in several micro-batches if the
share is too large for its memory. Each divides by the tokens of the whole batch. So the parts add
up to the gradient of one large device, however many replicas and micro-batches there are.
"""

import math
from collections.abc import Sequence

import keras
import tensorflow as tf

from tfm_paper.config import Config
from tfm_paper.layers import kernels
from tfm_paper.model import Transformer, shifted_right
from tfm_paper.training import loss
from tfm_paper.training.loss import Totals

Result = tuple[list[tf.Tensor], Totals]


def device_tokens(config: Config) -> int:
    """The tokens that a device takes at once. By default `base` takes 4,096, in about 2 GB."""
    return config.device_tokens or max(4_096 * 12 * 512 // (sum(config.depths) * config.d_model), 1)


class Gradients:
    def __init__(self, model: Transformer, config: Config, replicas: int, threads: int = 1) -> None:
        """With `threads`, a device divides each micro-batch, and runs the parts side by side."""
        self.micro_batches = math.ceil(config.batch_tokens / replicas / device_tokens(config))
        self._config, self._model, self._replicas, self._threads = config, model, replicas, threads
        self._states = model.without_projection()
        weights = {id(weight) for weight in model.weights}
        self._seeds = [variable for variable in model.variables if id(variable) not in weights]

    def __call__(
        self,
        source: tf.Tensor,
        target: tf.Tensor,
        weights: Sequence[tf.Tensor],
        step: tf.Tensor,
        replica: tf.Tensor,
        loss_scale: tf.Tensor,
    ) -> Result:
        """`source` and `target` are the whole batch. `weights` are the trainable ones' values."""
        factor = loss_scale / tf.reduce_sum(tf.cast(loss.is_real(target), tf.float32))
        parts = self.micro_batches * self._threads

        def of_part(part: tf.Tensor | int) -> Result:
            share, shares = replica * parts + part, self._replicas * parts
            state = zip(
                [*self._model.trainable_weights, *self._seeds],
                [*weights, *self._dropout_seeds(step, share)],
                strict=True,
            )
            with tf.GradientTape() as tape, keras.StatelessScope(list(state)):
                tape.watch(weights)
                totals = self._loss(*(_share(ids, share, shares) for ids in (source, target)))
                objective = totals.loss * factor
            gradients = tape.gradient(objective, weights, unconnected_gradients="zero")
            return [tf.convert_to_tensor(gradient) for gradient in gradients], totals

        if parts == 1:
            return of_part(0)
        return tf.while_loop(
            lambda part, _: part < parts,
            lambda part, total: (part + 1, tf.nest.map_structure(tf.add, total, of_part(part))),
            (0, ([tf.zeros(weight.shape) for weight in weights], Totals(*[0.0] * 4))),
            parallel_iterations=self._threads,
        )[1]

    def _dropout_seeds(self, step: tf.Tensor, share: tf.Tensor) -> list[tf.Tensor]:
        """Left alone, replicas would draw the same masks, and a resumed run would draw others."""
        seed = tf.random.fold_in(tf.stack([self._config.seed, step]), share)
        seeds = tf.random.stateless_uniform([len(self._seeds), 2], seed, 0, 2**30, tf.int32)
        return [tf.cast(seeds[i], variable.dtype) for i, variable in enumerate(self._seeds)]

    def _loss(self, source: tf.Tensor, target: tf.Tensor) -> Totals:
        states = self._states([source, shifted_right(target)], training=True)
        output, smoothing = self._model.embedding.output_layer(), self._config.label_smoothing
        if self._config.fixed_shapes:
            return loss.cross_entropy(states, output, target, smoothing)
        states, target = loss.without_padding(states, target)
        cross_entropy = loss.chunked_cross_entropy if kernels.on_cpu() else loss.cross_entropy
        return cross_entropy(states, output, target, smoothing)


def _share(ids: tf.Tensor, share: tf.Tensor, shares: int) -> tf.Tensor:
    """Deals the rows out like cards. Rows of padding make the shares equal, and none empty."""
    if shares == 1:
        return ids
    rows, length = (ids.shape[axis] or tf.shape(ids)[axis] for axis in (0, 1))
    padded = tf.pad(ids, [[0, -rows % shares], [0, 0]])
    return tf.gather(tf.reshape(padded, [-1, shares, length]), share, axis=1)
