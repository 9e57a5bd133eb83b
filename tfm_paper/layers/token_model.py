"""The steps of Keras's `fit` and `evaluate`, for a model that predicts a token at each position."""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

Logs = dict[str, tf.Tensor]


class TokenModel(keras.Model):
    """A model whose output is logits `[batch, length, vocabulary]` with a mask.

    It trains as any Keras model does, but for four things:

    - The reported loss and metrics are means over tokens. Keras weighs each batch by its number of
      rows, so its figures depend on how the sentences were batched and padded.
    - In float16, all replicas skip an update if one overflows. Keras checks only the first.
    - A change of a layer's `trainable` holds from the next batch on. Keras ignores it until the
      model is compiled again.
    - XLA is off unless it is asked for. Keras turns it on for a GPU, where it would compile the
      step anew for each shape of batch.
    """

    train_function: Callable[[Iterator[Any]], Logs]

    def train_step(self, data: Any) -> Logs:
        ids, target, sample_weight = _unpack(data)
        with tf.GradientTape() as tape:
            logits = self(ids, training=True)
            loss = self.compute_loss(ids, target, logits, sample_weight, training=True)
            scaled_loss = self.optimizer.scale_loss(loss)

        gradients = self.gradients(tape, scaled_loss)
        if isinstance(self.optimizer, keras.optimizers.LossScaleOptimizer):
            # Each replica now sees any overflow. The optimizer sums these means again.
            gradients = tf.distribute.get_replica_context().all_reduce("mean", gradients)
        self.optimizer.apply(gradients, self.trainable_weights)

        self._track_loss(loss, logits)
        return self._track_metrics(ids, target, logits, sample_weight)

    def test_step(self, data: Any) -> Logs:
        ids, target, sample_weight = _unpack(data)
        logits = self(ids, training=False)
        loss = self.compute_loss(ids, target, logits, sample_weight, training=False)
        self._track_loss(loss, logits)
        return self._track_metrics(ids, target, logits, sample_weight)

    def gradients(self, tape: tf.GradientTape, loss: tf.Tensor) -> list[tf.Tensor]:
        """Returns this replica's gradient for each of `trainable_weights`."""
        return tape.gradient(loss, self.trainable_weights, unconnected_gradients="zero")

    def make_train_function(self, force: bool = False) -> None:
        """Sets `train_function`, to one that is traced again if other weights become trainable."""
        if self.train_function is not None and not force:
            return
        super().make_train_function(force=True)
        traced, weights = self.train_function, self.weights
        were_trainable = [weight.trainable for weight in weights]

        def train_function(batches: Iterator[Any]) -> Logs:
            if [weight.trainable for weight in weights] == were_trainable:
                return traced(batches)
            self.make_train_function(force=True)
            return self.train_function(batches)

        self.train_function = train_function

    def _resolve_auto_jit_compile(self) -> bool:
        return False

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        # Keras would average the replicas' first batches, which fails unless their sizes are equal.
        if iterator is not None and self.distribute_strategy.num_replicas_in_sync > 1:
            *_, batches = next(iter(iterator))
            data_batch = self.distribute_strategy.experimental_local_results(next(batches))[0]
            iterator = None
        super()._maybe_symbolic_build(iterator, data_batch)

    def _track_loss(self, loss: tf.Tensor, logits: tf.Tensor) -> None:
        """Adds a replica's share of a batch's loss to the running mean that Keras reports."""
        replica = tf.distribute.get_replica_context()
        tokens = replica.all_reduce("sum", tf.reduce_sum(tf.cast(logits._keras_mask, tf.float32)))
        (mean,) = (metric for metric in self.metrics if metric.name == "loss")
        mean.update_state(loss * replica.num_replicas_in_sync, sample_weight=tokens)

    def _track_metrics(
        self, ids: Any, target: tf.Tensor, logits: tf.Tensor, sample_weight: Any
    ) -> Logs:
        """Shows the metrics each token as a sentence of its own, and none of the padding."""
        mask = logits._keras_mask

        def by_token(values: tf.Tensor) -> tf.Tensor:
            return tf.gather_nd(values, tf.where(mask))[:, None]

        if sample_weight is not None:  # It has a weight for each sentence, or for each token.
            by_row = tf.reshape(sample_weight, [tf.shape(mask)[0], -1])
            sample_weight = by_token(tf.broadcast_to(by_row, tf.shape(mask)))
        return self.compute_metrics(ids, by_token(target), by_token(logits), sample_weight)


def _unpack(data: Any) -> tuple[Any, tf.Tensor, tf.Tensor | None]:
    """Returns a replica's input ids, target and any sample weights, each with at least one row.

    With fewer sentences than replicas, some get none. They are given a row of padding.
    """

    def with_a_row(x: tf.Tensor | None) -> tf.Tensor | None:
        if x is None:
            return None
        missing = tf.maximum(1 - tf.shape(x)[0], 0)
        return tf.pad(x, [[0, missing]] + [[0, 0]] * (x.shape.rank - 1))

    return tf.nest.map_structure(with_a_row, keras.utils.unpack_x_y_sample_weight(data))
