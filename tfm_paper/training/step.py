"""One update of the weights, as section 5 of the paper describes it."""

from collections.abc import Callable

import keras
import tensorflow as tf

from tfm_paper.model import shifted_right
from tfm_paper.training.loss import TokenLoss, Totals, is_real
from tfm_paper.training.optimizers import Optimizer

# A gradient for each trainable weight, and the sums from which the loss and accuracy are logged.
Gradients = tuple[list[tf.Tensor], Totals]
# Maps the weights, some rows of source and of target, and a factor on the loss, to their gradients.
GradientFunction = Callable[[list[tf.Tensor], tf.Tensor, tf.Tensor, tf.Tensor], Gradients]
# Calls a `GradientFunction` on each replica's and each micro-batch's share of a batch, and adds
# up the results. `distributed_step.py` supplies it.
SumOverBatch = Callable[[GradientFunction, tf.Tensor, tf.Tensor, tf.Tensor], Gradients]


def train_step(
    model: keras.Model,
    cross_entropy: TokenLoss,
    optimizer: Optimizer,
    source: tf.Tensor,
    target: tf.Tensor,
    learning_rate: tf.Tensor,
    sum_over_batch: SumOverBatch,
) -> tuple[Totals, tf.Tensor]:
    """Updates the weights from one batch. Returns the batch's loss sums and its gradient's norm.

    Args:
        model: The Transformer up to the decoder's output, `[batch, length, d_model]`.
        cross_entropy: Projects that output to logits, and sums the label-smoothed loss.
        source: Token ids `[batch, length]`, from sentences of similar length (section 5.1).
        target: The ids of their translations, `[batch, length]`.
        learning_rate: This step's rate, from the warm-up schedule in `schedule.py` (section 5.3).
        sum_over_batch: Spreads the work over devices (section 5.2), without changing its result.
    """
    # The loss is a mean over the target tokens of the whole batch, however the batch is split up.
    # The loss scale is 1, except in float16.
    target_tokens = tf.reduce_sum(tf.cast(is_real(target), tf.float32))
    loss_factor = optimizer.loss_scale() / target_tokens

    def gradients_of(
        weights: list[tf.Tensor], source: tf.Tensor, target: tf.Tensor, loss_factor: tf.Tensor
    ) -> Gradients:
        with tf.GradientTape() as tape:
            tape.watch(weights)
            # Teacher forcing: the decoder reads the true translation, one token behind what it must
            # predict. `training=True` turns on residual dropout (section 5.4).
            states = model([source, shifted_right(target)], training=True)
            totals = cross_entropy(states, target)  # With label smoothing (section 5.4).
            loss = totals.loss * loss_factor
        return tape.gradient(loss, weights, unconnected_gradients="zero"), totals

    gradients, totals = sum_over_batch(gradients_of, source, target, loss_factor)

    # Adam, with β₁ = 0.9, β₂ = 0.98 and ε = 10⁻⁹ (section 5.3).
    gradient_norm = optimizer.apply(gradients, learning_rate)
    return totals, gradient_norm
