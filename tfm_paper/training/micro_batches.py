"""Computes one replica's part of a batch's gradient, in as many micro-batches as memory requires.

A replica is one device's copy of the model. Every replica sees the whole batch and takes its share
of the rows, so the parts add up to the gradient that one large device would have computed.
"""

import itertools
from collections.abc import Sequence

import keras
import tensorflow as tf

from tfm_paper.config import Config
from tfm_paper.layers import kernels
from tfm_paper.model import Transformer
from tfm_paper.training import r_drop
from tfm_paper.training.loss import Totals
from tfm_paper.training.step import GradientFunction, Gradients


class MicroBatches:
    """Computes one device's gradients for a batch in small parts, and adds up the results.

    Each part, or micro-batch, is small enough to fit in the device's memory. The weights are passed
    in as tensors and not read from variables, so that one traced graph serves every device, and XLA
    can compile that graph.

    Args:
        threads: How many CPU threads work at once. Each micro-batch is split among them.
    """

    def __init__(
        self,
        model: Transformer,
        config: Config,
        replicas: int,
        micro_batches: int,
        threads: int = 1,
    ) -> None:
        self._model = model
        self._config = config
        self._replicas = replicas
        self._threads = threads
        self._parts = micro_batches * threads
        weights = {id(weight) for weight in model.weights}
        self._seed_variables = [v for v in model.variables if id(v) not in weights]

    def __call__(
        self,
        gradients_of: GradientFunction,
        source: tf.Tensor,
        target: tf.Tensor,
        weights: Sequence[tf.Tensor],
        step: tf.Tensor,
        replica: tf.Tensor,
        loss_factor: tf.Tensor,
    ) -> Gradients:
        """Returns the gradients of this replica's rows of the batch, at the given weights.

        `weights` has all of the model's weights. Only the trainable ones get a gradient.
        """
        parts = self._parts
        trainable = list(itertools.compress(weights, (w.trainable for w in self._model.weights)))

        def of_part(part: tf.Tensor | int) -> Gradients:
            share, shares = replica * parts + part, self._replicas * parts
            with kernels.on_host():
                rows = [_share_of_rows(ids, share, shares) for ids in (source, target)]
                if self._config.r_drop:
                    rows = [r_drop.twice(ids) for ids in rows]
                seeds = self._dropout_seeds(step, share)
            variables = [*self._model.weights, *self._seed_variables]
            with keras.StatelessScope(list(zip(variables, [*weights, *seeds], strict=True))):
                gradients, totals = gradients_of(trainable, rows[0], rows[1], loss_factor)
            return [tf.convert_to_tensor(gradient) for gradient in gradients], totals

        def add_part(part: tf.Tensor, total: Gradients) -> tuple[tf.Tensor, Gradients]:
            return part + 1, tf.nest.map_structure(tf.add, total, of_part(part))

        if parts == 1:
            return of_part(0)
        # Sums that start as scalars take no memory while the first parts hold their activations.
        zeros = [tf.zeros(w.shape if self._config.fixed_shapes else ()) for w in trainable]
        scalar, any_shape = tf.TensorShape([]), tf.TensorShape(None)
        _, total = tf.while_loop(
            lambda part, _: part < parts,
            add_part,
            (0, (zeros, Totals(0.0, 0.0, 0.0, 0.0))),
            shape_invariants=(scalar, ([any_shape] * len(trainable), Totals(*[scalar] * 4))),
            parallel_iterations=self._threads,
        )
        return total

    def _dropout_seeds(self, step: tf.Tensor, share: tf.Tensor) -> list[tf.Tensor]:
        """Derives each dropout layer's seed from the run's seed, the step and the micro-batch.

        With Keras's own seeds, all replicas would draw the same masks, and a resumed run would draw
        other masks than an uninterrupted one.
        """
        seed = tf.random.fold_in(tf.stack([self._config.seed, step]), share)
        variables = self._seed_variables
        seeds = tf.random.stateless_uniform([len(variables), 2], seed, 0, 2**30, tf.int32)
        return [tf.cast(seeds[i], variable.dtype) for i, variable in enumerate(variables)]


def _share_of_rows(ids: tf.Tensor, share: tf.Tensor, shares: int) -> tf.Tensor:
    """Splits a batch's rows into `shares` equal parts, and returns the part with index `share`.

    Rows are dealt out in turn, and rows of padding are added if they do not divide evenly.
    """
    if shares == 1:
        return ids
    rows = ids.shape[0] or tf.shape(ids)[0]
    length = ids.shape[1] or tf.shape(ids)[1]
    padded = tf.pad(ids, [[0, -rows % shares], [0, 0]])
    return tf.gather(tf.reshape(padded, [-1, shares, length]), share, axis=1)
