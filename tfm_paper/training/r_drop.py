"""R-Drop (Liang et al. 2021): a pair goes through the model twice, and the two passes must agree.

Each pass has dropout masks of its own. With predictions p, and q from the other pass, its loss
gains α KL(q ‖ p), in which q is held fixed. The gradient with respect to the logits is α (p - q),
which costs almost nothing. Where p is near q, it is also the gradient of the published loss.
"""

import tensorflow as tf


def twice(ids: tf.Tensor) -> tf.Tensor:
    """Maps `[batch, length]` to `[2 * batch, length]`, with each row next to its copy."""
    return tf.repeat(ids, 2, axis=0)


def gradient(probs: tf.Tensor, alpha: float) -> tf.Tensor:
    """Returns α (p - q) for `[2 * rows, ..., vocabulary]`, whose neighbours are two passes."""
    shape = tf.shape(probs)
    passes = tf.reshape(probs, tf.concat([[-1, 2], shape[1:]], axis=0))
    return alpha * (probs - tf.reshape(tf.reverse(passes, [1]), shape))


def term(logits: tf.Tensor, real: tf.Tensor, alpha: float) -> tf.Tensor:
    """Returns a zero that has that gradient at the `real` positions.

    So the loss that is logged stays one that compares with other runs'.
    """
    wanted = tf.stop_gradient(gradient(tf.nn.softmax(logits), alpha))
    at_each = tf.reduce_sum(wanted * (logits - tf.stop_gradient(logits)), axis=-1)
    return tf.reduce_sum(tf.where(real, at_each, 0.0))
