"""Cross-entropy with label smoothing (section 5.4), from the decoder's states."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfm_paper.errors import UserError
from tfm_paper.layers import kernels
from tfm_paper.layers.output import OutputLayer
from tfm_paper.text.tokenizer import Tokenizer
from tfm_paper.training import r_drop

_LOGITS_AT_ONCE = 2**21  # 8 MB, which stay in the processor's cache between the passes over them.
_LOGITS_AT_ONCE_ON_A_GPU = 2**26

# A user's: from logits `[batch, length, vocabulary]` and ids `[batch, length]` to the ids' shape.
Loss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


class Totals(NamedTuple):
    """Sums over target tokens, without padding. Sums add up over replicas; means would not."""

    loss: tf.Tensor  # With label smoothing: what training lowers.
    nll: tf.Tensor  # Without: perplexity comes from this.
    correct: tf.Tensor
    tokens: tf.Tensor


def is_real(target: tf.Tensor) -> tf.Tensor:
    return target != Tokenizer.PAD


def cross_entropy(
    states: tf.Tensor, output: OutputLayer, target: tf.Tensor, smoothing: float, alpha: float = 0.0
) -> Totals:
    """The plain form, whose shapes are static.

    Args:
        states: `[..., d_model]`, the decoder's output.
        target: `[...]`, the ids to predict.
        alpha: The weight of R-Drop. With it, neighbouring rows are two passes over the same ids.
    """
    logits = tf.cast(output(states), tf.float32)
    return _with_r_drop(_of_logits(logits, target, smoothing), logits, target, alpha)


def custom_loss(
    states: tf.Tensor, output: OutputLayer, target: tf.Tensor, loss: Loss, alpha: float = 0.0
) -> Totals:
    """The totals with a user's loss. Perplexity and accuracy keep their meaning."""
    logits = tf.cast(output(states), tf.float32)
    values = tf.cast(loss(logits, target), tf.float32)
    if not values.shape.is_compatible_with(target.shape):
        raise UserError(
            f"The loss returned the shape {values.shape}. It must give one value for each token, "
            "as [batch, length]. Training leaves out the padding, and takes the mean."
        )
    total = tf.reduce_sum(tf.where(is_real(target), tf.reshape(values, tf.shape(target)), 0.0))
    return _with_r_drop(_of_logits(logits, target, 0.0)._replace(loss=total), logits, target, alpha)


def _with_r_drop(totals: Totals, logits: tf.Tensor, target: tf.Tensor, alpha: float) -> Totals:
    if not alpha:
        return totals
    return totals._replace(loss=totals.loss + r_drop.term(logits, is_real(target), alpha))


def _of_logits(logits: tf.Tensor, target: tf.Tensor, smoothing: float) -> Totals:
    log_probs = tf.nn.log_softmax(logits)
    nll = -tf.gather(log_probs, target, batch_dims=target.shape.rank)
    loss = (1 - smoothing) * nll - smoothing * tf.reduce_mean(log_probs, axis=-1)
    correct = tf.cast(-nll >= tf.reduce_max(log_probs, axis=-1), tf.float32)
    real = tf.cast(is_real(target), tf.float32)
    return Totals(*(tf.reduce_sum(real * value) for value in (loss, nll, correct, 1.0)))


def without_padding(states: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the states `[tokens, d_model]` and the ids `[tokens]` of the real positions."""
    with kernels.on_host():
        real = tf.where(is_real(target))
        ids = tf.gather_nd(target, real)
    return tf.gather_nd(states, real), ids


def chunked_cross_entropy(
    states: tf.Tensor, output: OutputLayer, target: tf.Tensor, smoothing: float, alpha: float = 0.0
) -> Totals:
    """The same totals for real tokens, without ever holding all their logits.

    With logits z, the loss is log Σ exp(z) - (1 - ε) z[target] - ε mean(z).
    Only its first term needs every logit.
    """
    weights = [tf.cast(weight, states.dtype) for weight in output.weights]
    with_gradient = tf.custom_gradient(lambda *tensors: _log_partition(alpha, *tensors))
    log_partition, correct = with_gradient(target, states, *weights)
    of_target, of_mean = output.sums(tf.cast(states, tf.float32), target)
    loss = log_partition - (1 - smoothing) * of_target - smoothing * of_mean
    return Totals(loss, log_partition - of_target, correct, tf.cast(tf.size(target), tf.float32))


def _log_partition(
    alpha: float, target: tf.Tensor, states: tf.Tensor, *weights: tf.Tensor
) -> tuple[tuple[tf.Tensor, tf.Tensor], Callable]:
    """Returns the sum of log Σ exp(z) over tokens, and how many targets have the highest logit.

    The gradient with respect to z is softmax(z), so it is taken while a chunk is still at hand.
    R-Drop's is added to it there. `weights` are those of the output layer.
    """
    vocabulary, d_model = OutputLayer(*weights).matrix.shape
    at_once = _LOGITS_AT_ONCE_ON_A_GPU if kernels.accelerator() else _LOGITS_AT_ONCE
    # Below some hundred rows the products slow down by more than the cache saves.
    rows = 2 * max(at_once // vocabulary // 2, d_model)  # Even, for R-Drop's two passes.
    chunks = (tf.shape(states)[0] + rows - 1) // rows

    def add_chunk(i: tf.Tensor, *sums: tf.Tensor) -> tuple[tf.Tensor, ...]:
        total, correct, d_states, *d_weights = sums
        x, ids = states[i * rows : (i + 1) * rows], target[i * rows : (i + 1) * rows]
        with tf.GradientTape() as tape:
            tape.watch([x, *weights])
            logits = OutputLayer(*weights)(x)
        highest = tf.reduce_max(logits, axis=1)
        hits = tf.gather(logits, ids, batch_dims=1) >= highest
        probs = tf.nn.softmax(logits)
        d_logits = probs + r_drop.gradient(probs, alpha) if alpha else probs
        d_x, *own = tape.gradient(logits, [x, *weights], output_gradients=d_logits)
        # log p = z - log Σ exp(z) for every piece. The likeliest one cannot underflow.
        likeliest = tf.cast(tf.reduce_max(probs, axis=1), tf.float32)
        return (
            i + 1,
            total + tf.reduce_sum(tf.cast(highest, tf.float32) - tf.math.log(likeliest)),
            correct + tf.reduce_sum(tf.cast(hits, tf.float32)),
            tf.concat([d_states, d_x], axis=0),
            *(d + tf.cast(more, tf.float32) for d, more in zip(d_weights, own, strict=True)),
        )

    shapes = [[], [], [], [None, d_model], *(weight.shape for weight in weights)]
    _, total, correct, d_states, *d_weights = tf.while_loop(
        lambda i, *_: i < chunks,
        add_chunk,
        (0, 0.0, 0.0, states[:0], *(tf.zeros(weight.shape) for weight in weights)),
        shape_invariants=tuple(map(tf.TensorShape, shapes)),
        parallel_iterations=1,
    )

    def gradient(d_total: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor | None, ...]:
        d_output = (tf.cast(d_total * d, states.dtype) for d in d_weights)
        return None, tf.cast(d_total, states.dtype) * d_states, *d_output

    return (total, correct), gradient
