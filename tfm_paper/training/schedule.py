"""The learning rate (section 5.3)."""

import tensorflow as tf


def learning_rate(
    step: int | tf.Tensor, d_model: int, warmup_steps: int, scale: float = 1.0
) -> tf.Tensor:
    """Rises linearly until `warmup_steps`, then falls as 1 / √step. Steps count from 1."""
    n = tf.cast(step, tf.float32)
    return scale * d_model**-0.5 * tf.minimum(n**-0.5, n * warmup_steps**-1.5)
