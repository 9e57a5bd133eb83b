"""Cross-entropy with label smoothing (section 5.4)."""

from typing import Any

import keras
import tensorflow as tf

from tfm_paper.errors import UserError
from tfm_paper.text.tokenizer import Tokenizer


def smoothed_cross_entropy(logits: tf.Tensor, target: tf.Tensor, smoothing: float) -> tf.Tensor:
    """Maps logits `[..., vocabulary]` and target ids `[...]` to each position's loss, `[...]`.

    The distribution to predict has 1 - ε on the target, and spreads ε evenly over all pieces.
    """
    vocabulary = logits.shape[-1]
    for_each = smoothing / vocabulary
    smoothed = tf.one_hot(
        target, vocabulary, 1 - smoothing + for_each, for_each, dtype=logits.dtype
    )
    return tf.nn.softmax_cross_entropy_with_logits(smoothed, logits)


@keras.saving.register_keras_serializable("tfm_paper")
class TokenCrossentropy(keras.losses.Loss):
    """The paper's loss, of target ids `[batch, length]` and logits `[batch, length, vocabulary]`.

    It is the mean over the target's tokens, without the padding, whose id is 0. Under a
    distribution strategy that is the mean over the tokens of all replicas, so the gradient does not
    depend on their number.

    Args:
        label_smoothing: The probability ε that is spread evenly over all pieces.

    Example:
        >>> target, logits = np.array([[5, 3, 0]]), np.zeros([1, 3, 100])
        >>> loss = tfm_paper.TokenCrossentropy(label_smoothing=0.1)
        >>> round(float(loss(target, logits)), 3)  # A blind guess among 100 pieces costs ln 100.
        4.605
    """

    def __init__(self, label_smoothing: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 <= label_smoothing < 1:
            raise UserError(f"label_smoothing={label_smoothing} must be at least 0, and below 1.")
        self.label_smoothing = label_smoothing

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        target = tf.cast(y_true, tf.int32)  # Keras has made floats of the ids.
        losses = smoothed_cross_entropy(y_pred, target, self.label_smoothing)
        losses._keras_mask = target != Tokenizer.PAD
        return losses

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        loss = super().__call__(y_true, y_pred, sample_weight)
        replica = tf.distribute.get_replica_context()
        is_a_mean = self.reduction not in ("sum", "none", None)
        if not (is_a_mean and replica and replica.num_replicas_in_sync > 1):
            return loss
        # Keras gives the replicas' means equal weights. Each must weigh as much as its tokens.
        tokens = tf.math.count_nonzero(y_true, dtype=loss.dtype)
        return loss * tf.math.divide_no_nan(tokens, replica.all_reduce("mean", tokens))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"label_smoothing": self.label_smoothing}
