"""One replica's part of a batch's gradient, as a pure function.

Every replica sees the whole batch, and takes its share of the rows, in several micro-batches if the
share is too large for its memory. Each divides by the tokens of the whole batch. So the parts add
up to the gradient of one large device, however many replicas and micro-batches there are.
"""

from collections.abc import Sequence

import keras
import tensorflow as tf
from keras import ops

from tfm_paper.config import Config
from tfm_paper.layers import kernels
from tfm_paper.layers.packing import Packing
from tfm_paper.model import Transformer, shifted_right
from tfm_paper.text.tokenizer import Tokenizer
from tfm_paper.training import loss, r_drop
from tfm_paper.training.loss import Loss, Totals

Result = tuple[list[tf.Tensor], Totals]


class Gradients:
    def __init__(
        self,
        model: Transformer,
        config: Config,
        replicas: int,
        micro_batches: int,
        threads: int = 1,
        packed: bool = False,
        custom_loss: Loss | None = None,
    ) -> None:
        """With `threads`, a device divides each micro-batch, and runs the parts side by side."""
        self._config, self._model, self._packed, self._custom_loss = (
            config,
            model,
            packed,
            custom_loss,
        )
        self._replicas, self._parts, self._threads = replicas, micro_batches * threads, threads
        self._states = _for_packed_rows(model) if packed else model.without_projection()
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
        parts = self._parts

        def of_part(part: tf.Tensor | int) -> Result:
            share, shares = replica * parts + part, self._replicas * parts
            with kernels.on_host():
                rows = [_share(ids, share, shares) for ids in (source, target)]
                seeds = self._dropout_seeds(step, share)
            variables = [*self._model.trainable_weights, *self._seeds]
            state = zip(variables, [*weights, *seeds], strict=True)
            with tf.GradientTape() as tape, keras.StatelessScope(list(state)):
                tape.watch(weights)
                totals = (
                    self._loss_of_two_passes(*rows) if self._config.r_drop else self._loss(*rows)
                )
                objective = totals.loss * factor
            gradients = tape.gradient(objective, weights, unconnected_gradients="zero")
            return [tf.convert_to_tensor(gradient) for gradient in gradients], totals

        if parts == 1:
            return of_part(0)
        # Sums that start as scalars take no memory while the first parts hold their activations.
        shapes = [weight.shape if self._config.fixed_shapes else () for weight in weights]
        scalar, any_shape = tf.TensorShape([]), tf.TensorShape(None)
        return tf.while_loop(
            lambda part, _: part < parts,
            lambda part, total: (part + 1, tf.nest.map_structure(tf.add, total, of_part(part))),
            (0, ([*map(tf.zeros, shapes)], Totals(*[0.0] * 4))),
            shape_invariants=(scalar, ([any_shape] * len(weights), Totals(*[scalar] * 4))),
            parallel_iterations=self._threads,
        )[1]

    def _dropout_seeds(self, step: tf.Tensor, share: tf.Tensor) -> list[tf.Tensor]:
        """Left alone, replicas would draw the same masks, and a resumed run would draw others."""
        seed = tf.random.fold_in(tf.stack([self._config.seed, step]), share)
        seeds = tf.random.stateless_uniform([len(self._seeds), 2], seed, 0, 2**30, tf.int32)
        return [tf.cast(seeds[i], variable.dtype) for i, variable in enumerate(self._seeds)]

    def _loss_of_two_passes(self, source: tf.Tensor, target: tf.Tensor) -> Totals:
        with kernels.on_host():
            source, target = r_drop.twice(source), r_drop.twice(target)
        return Totals(*(total / 2 for total in self._loss(source, target)))

    def _loss(self, source: tf.Tensor, target: tf.Tensor) -> Totals:
        inputs = shifted_right(target)
        if self._packed:  # Each sentence starts from BOS, and not from the end of the one before.
            inputs = tf.where(inputs == Tokenizer.EOS, Tokenizer.BOS, inputs)
        states = self._states([source, inputs], training=True)
        output, smoothing = self._model.embedding.output_layer(), self._config.label_smoothing
        alpha = self._config.r_drop
        if self._custom_loss is not None:
            return loss.custom_loss(states, output, target, self._custom_loss, alpha)
        if self._config.fixed_shapes:
            return loss.cross_entropy(states, output, target, smoothing, alpha)
        if alpha:  # Read position by position, a token's two passes stay neighbours.
            states, target = tf.transpose(states, [1, 0, 2]), tf.transpose(target)
        states, target = loss.without_padding(states, target)
        return loss.chunked_cross_entropy(states, output, target, smoothing, alpha)


def _for_packed_rows(model: Transformer) -> keras.Model:
    """`model.without_projection()` for rows of several sentences, which BOS and EOS tell apart."""
    source, target = (keras.Input((None,), dtype="int32") for _ in range(2))
    ends = ops.cast(ops.equal(source, Tokenizer.EOS), "int32")
    sources = ops.cumsum(ends, axis=1) - ends
    targets = ops.cumsum(ops.cast(ops.equal(target, Tokenizer.BOS), "int32"), axis=1) - 1
    memory, source_mask = model.encode(source, Packing.of(sources))
    states = model.decode(target, memory, source_mask, packing=Packing.of(targets, sources))
    return keras.Model([source, target], states)


def _share(ids: tf.Tensor, share: tf.Tensor, shares: int) -> tf.Tensor:
    """Deals the rows out like cards. Rows of padding make the shares equal, and none empty."""
    if shares == 1:
        return ids
    rows, length = (ids.shape[axis] or tf.shape(ids)[axis] for axis in (0, 1))
    padded = tf.pad(ids, [[0, -rows % shares], [0, 0]])
    return tf.gather(tf.reshape(padded, [-1, shares, length]), share, axis=1)
