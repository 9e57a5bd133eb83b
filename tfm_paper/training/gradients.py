"""One replica's part of a batch's gradient.

Every replica sees the whole batch, and takes its share of the rows, in several turns if the share
is too large for its memory. Each turn divides by the tokens of the whole batch. The parts therefore
add up to the gradient of one large device, however many replicas and turns there are.
"""

import math

import tensorflow as tf

from tfm_paper.config import Config
from tfm_paper.layers import kernels
from tfm_paper.model import Transformer
from tfm_paper.tokens import PAD
from tfm_paper.training import loss
from tfm_paper.training.loss import Totals

Result = tuple[list[tf.Tensor], Totals]


def device_tokens(config: Config) -> int:
    """The tokens that a device takes at once: by default 4,096 for `base`, about 2 GB."""
    return config.device_tokens or 4_096 * 6 * 512 // (config.num_layers * config.d_model)


class Gradients:
    def __init__(self, model: Transformer, config: Config, replicas: int) -> None:
        self.turns = math.ceil(config.batch_tokens / replicas / max(device_tokens(config), 1))
        self._shares = replicas * self.turns
        self._config, self._model = config, model
        self._states = model.without_projection()
        weights = {id(weight) for weight in model.weights}
        self._seeds = [variable for variable in model.variables if id(variable) not in weights]

    def __call__(
        self,
        source: tf.Tensor,
        target: tf.Tensor,
        step: tf.Tensor,
        replica: tf.Tensor,
        loss_scale: tf.Tensor | float,
    ) -> Result:
        """`source` and `target` are the whole batch, each `[sentences, length]`."""
        factor = loss_scale / tf.reduce_sum(tf.cast(target != PAD, tf.float32))

        def of_turn(turn: tf.Tensor | int) -> Result:
            share = replica * self.turns + turn
            self.seed_dropout(step, share)
            return self._of_rows(self._share(source, share), self._share(target, share), factor)

        if self.turns == 1:
            return of_turn(0)
        zeros = [tf.zeros(weight.shape) for weight in self._model.trainable_weights]
        return tf.while_loop(
            lambda turn, _: turn < self.turns,
            lambda turn, total: (turn + 1, tf.nest.map_structure(tf.add, total, of_turn(turn))),
            (0, (zeros, Totals(*tf.unstack(tf.zeros(4))))),
            parallel_iterations=1,
        )[1]

    def seed_dropout(self, step: tf.Tensor, share: tf.Tensor) -> None:
        """Left alone, replicas would draw the same masks, and a resumed run would draw others."""
        seed = tf.random.fold_in(tf.stack([self._config.seed, step]), share)
        seeds = tf.random.stateless_uniform([len(self._seeds), 2], seed, 0, 2**30, tf.int32)
        for state, own in zip(self._seeds, tf.unstack(seeds), strict=True):
            state.assign(tf.cast(own, state.dtype))

    def _share(self, ids: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
        """Deals the rows out in turn. Rows of padding make the shares equal, and none empty."""
        if self._shares == 1:
            return ids
        rows, length = (ids.shape[axis] or tf.shape(ids)[axis] for axis in (0, 1))
        padded = tf.pad(ids, [[0, -rows % self._shares], [0, 0]])
        return tf.gather(tf.reshape(padded, [-1, self._shares, length]), share, axis=1)

    def _of_rows(self, source: tf.Tensor, target: tf.Tensor, factor: tf.Tensor) -> Result:
        with tf.GradientTape() as tape:
            states = self._states([source, loss.shifted_right(target)], training=True)
            matrix = tf.convert_to_tensor(self._model.embedding.embeddings.value)
            if not self._config.fixed_shapes:
                states, target = loss.without_padding(states, target)
            in_chunks = kernels.on_cpu() and not self._config.fixed_shapes
            cross_entropy = loss.chunked_cross_entropy if in_chunks else loss.cross_entropy
            totals = cross_entropy(states, matrix, target, self._config.label_smoothing)
            objective = totals.loss * factor
        weights = self._model.trainable_weights
        gradients = tape.gradient(objective, weights, unconnected_gradients="zero")
        return [tf.convert_to_tensor(gradient) for gradient in gradients], totals
