"""R-Drop (Liang et al. 2021): a pair goes through the model twice, and the two passes must agree.

The two passes have different dropout masks. If one predicts p and the other q, the first one's loss
gains α KL(q ‖ p), in which q is held fixed. The gradient with respect to the logits is α (p - q),
which costs almost nothing. Where p is near q, it is also the gradient of the published loss.
"""

import tensorflow as tf


def twice(ids: tf.Tensor) -> tf.Tensor:
    """Maps `[batch, length]` to `[2 * batch, length]`, with each row next to its copy."""
    return tf.repeat(ids, 2, axis=0)


def gradient(probs: tf.Tensor, alpha: float) -> tf.Tensor:
    """Returns R-Drop's gradient for the logits, α (p - q).

    `probs` is `[2 * rows, ..., vocabulary]`, and each two adjacent rows are passes over one pair.
    """
    shape = tf.shape(probs)
    passes = tf.reshape(probs, tf.concat([[-1, 2], shape[1:]], axis=0))
    return alpha * (probs - tf.reshape(tf.reverse(passes, [1]), shape))


def term(logits: tf.Tensor, real: tf.Tensor, alpha: float) -> tf.Tensor:
    """Returns a loss term whose value is 0, and whose gradient is R-Drop's at the `real` positions.

    Since it adds nothing to the value, the logged loss stays comparable with that of other runs.
    """
    wanted = tf.stop_gradient(gradient(tf.nn.softmax(logits), alpha))
    at_each = tf.reduce_sum(wanted * (logits - tf.stop_gradient(logits)), axis=-1)
    return tf.reduce_sum(tf.where(real, at_each, 0.0))
