"""R-Drop (Liang et al. 2021), a regulariser that makes two passes with different dropout agree.

Each sentence pair goes through the model twice. If one pass predicts the distribution p and the
other q, then α KL(q ‖ p) is added to the first pass's loss, with q held fixed, and likewise for the
second pass. The gradient with respect to the logits is α (p - q), which costs almost nothing to
compute. Where p is near q, this is also the gradient of the loss that Liang et al. published.
"""

import tensorflow as tf


def twice(ids: tf.Tensor) -> tf.Tensor:
    """Maps `[batch, length]` to `[2 * batch, length]`, with each row next to its copy."""
    return tf.repeat(ids, 2, axis=0)


def gradient(probs: tf.Tensor, alpha: float) -> tf.Tensor:
    """Returns the gradient of the R-Drop penalty with respect to the logits, `alpha * (p - q)`.

    `probs` is `[2 * rows, ..., vocabulary]`. Rows 0 and 1 are the predictions of two passes over
    the same input with different dropout, and so are rows 2 and 3, and so on. For each row, p is
    its own prediction and q is that of the other pass.
    """
    shape = tf.shape(probs)
    passes = tf.reshape(probs, tf.concat([[-1, 2], shape[1:]], axis=0))
    return alpha * (probs - tf.reshape(tf.reverse(passes, [1]), shape))


def term(logits: tf.Tensor, real: tf.Tensor, alpha: float) -> tf.Tensor:
    """Returns a scalar to add to the loss, whose value is 0 but whose gradient is that of R-Drop.

    R-Drop pushes two passes with different dropout to predict the same. Since the value is 0, the
    logged loss stays comparable with that of runs without R-Drop.

    Args:
        logits: `[2 * rows, ..., vocabulary]`, with the two passes over an input in adjacent rows.
        real: A mask that is true at the target's tokens, and false at its padding.
        alpha: The weight of R-Drop.
    """
    wanted = tf.stop_gradient(gradient(tf.nn.softmax(logits), alpha))
    at_each = tf.reduce_sum(wanted * (logits - tf.stop_gradient(logits)), axis=-1)
    return tf.reduce_sum(tf.where(real, at_each, 0.0))
