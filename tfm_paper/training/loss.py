"""Cross-entropy with label smoothing (section 5.4), from the decoder's states."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfm_paper.tokens import BOS, PAD

_LOGITS_AT_ONCE = 2**21  # 8 MB, which stay in the processor's cache between the passes over them.


class Totals(NamedTuple):
    """Sums over target tokens, without padding. Sums add up over replicas; means would not."""

    loss: tf.Tensor  # With label smoothing: what training lowers.
    nll: tf.Tensor  # Without: perplexity comes from this.
    correct: tf.Tensor
    tokens: tf.Tensor


def shifted_right(target: tf.Tensor) -> tf.Tensor:
    """Returns the decoder's input for `target` `[batch, length]`: BOS, then all but its last id."""
    return tf.pad(target[:, :-1], [[0, 0], [1, 0]], constant_values=BOS)


def cross_entropy(
    states: tf.Tensor, matrix: tf.Tensor, target: tf.Tensor, smoothing: float
) -> Totals:
    """The plain form, whose shapes are static.

    Args:
        states: `[..., d_model]`, the decoder's output.
        matrix: `[vocabulary, d_model]`, the tied embedding.
        target: `[...]`, the ids to predict.
    """
    logits = tf.matmul(states, tf.cast(matrix, states.dtype), transpose_b=True)
    log_probs = tf.nn.log_softmax(tf.cast(logits, tf.float32))
    nll = -tf.gather(log_probs, target, batch_dims=target.shape.rank)
    loss = (1 - smoothing) * nll - smoothing * tf.reduce_mean(log_probs, axis=-1)
    correct = tf.cast(-nll >= tf.reduce_max(log_probs, axis=-1), tf.float32)
    real = tf.cast(target != PAD, tf.float32)
    return Totals(*(tf.reduce_sum(real * value) for value in (loss, nll, correct, 1.0)))


def without_padding(states: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the states `[tokens, d_model]` and the ids `[tokens]` of the real positions."""
    real = tf.where(target != PAD)
    return tf.gather_nd(states, real), tf.gather_nd(target, real)


def chunked_cross_entropy(
    states: tf.Tensor, matrix: tf.Tensor, target: tf.Tensor, smoothing: float
) -> Totals:
    """The same totals for real tokens, without ever holding all their logits.

    With logits z = states · matrixᵀ, the loss is log Σ exp(z) - (1 - ε) z[target] - ε mean(z).
    Only its first term needs every logit.
    """
    log_partition, correct = _log_partition(states, tf.cast(matrix, states.dtype), target)
    states = tf.cast(states, tf.float32)
    of_target = tf.reduce_sum(states * tf.gather(matrix, target))
    of_mean = tf.reduce_sum(tf.reduce_sum(states, axis=0) * tf.reduce_mean(matrix, axis=0))
    loss = log_partition - (1 - smoothing) * of_target - smoothing * of_mean
    return Totals(loss, log_partition - of_target, correct, tf.cast(tf.size(target), tf.float32))


@tf.custom_gradient
def _log_partition(
    states: tf.Tensor, matrix: tf.Tensor, target: tf.Tensor
) -> tuple[tuple[tf.Tensor, tf.Tensor], Callable]:
    """Returns the sum of log Σ exp(z) over tokens, and how many targets have the highest logit.

    The gradient with respect to z is softmax(z), so it is taken while a chunk is still at hand.
    """
    # Below some hundred rows the products slow down by more than the cache saves.
    rows = max(_LOGITS_AT_ONCE // matrix.shape[0], 2 * matrix.shape[1])
    chunks = (tf.shape(states)[0] + rows - 1) // rows

    def add_chunk(i: tf.Tensor, *sums: tf.Tensor) -> tuple[tf.Tensor, ...]:
        total, correct, d_states, d_matrix = sums
        x, ids = states[i * rows : (i + 1) * rows], target[i * rows : (i + 1) * rows]
        logits = tf.matmul(x, matrix, transpose_b=True)
        highest = tf.reduce_max(logits, axis=1)
        hits = tf.gather(logits, ids, batch_dims=1) >= highest
        probs = tf.nn.softmax(logits)
        # log p = z - log Σ exp(z) for every piece. The likeliest one cannot underflow.
        likeliest = tf.cast(tf.reduce_max(probs, axis=1), tf.float32)
        return (
            i + 1,
            total + tf.reduce_sum(tf.cast(highest, tf.float32) - tf.math.log(likeliest)),
            correct + tf.reduce_sum(tf.cast(hits, tf.float32)),
            tf.concat([d_states, tf.matmul(probs, matrix)], axis=0),
            d_matrix + tf.cast(tf.matmul(probs, x, transpose_a=True), tf.float32),
        )

    _, total, correct, d_states, d_matrix = tf.while_loop(
        lambda i, *_: i < chunks,
        add_chunk,
        (0, 0.0, 0.0, states[:0], tf.zeros(matrix.shape)),
        shape_invariants=(
            *[tf.TensorShape([])] * 3,
            tf.TensorShape([None, matrix.shape[1]]),
            matrix.shape,
        ),
        parallel_iterations=1,
    )

    def gradient(d_total: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor | None, ...]:
        d_matrix_total = tf.cast(d_total * d_matrix, matrix.dtype)
        return tf.cast(d_total, states.dtype) * d_states, d_matrix_total, None

    return (total, correct), gradient
