"""The log-probability of given translations, in TensorFlow."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from tfm_paper.data.pipeline import padded_batches
from tfm_paper.inference.decoder_step import ensemble
from tfm_paper.inference.engines import SCORED_TOKENS, Ids
from tfm_paper.model import Transformer, shifted_right
from tfm_paper.text.tokenizer import Tokenizer


class Scorer:
    """Gives what the search would have summed, had it written each target."""

    def __init__(self, models: Sequence[Transformer]) -> None:
        self._models, ids = models, tf.TensorSpec([None, None], tf.int32)
        self.traced = tf.function(self._of_batch, input_signature=[ids, ids], autograph=False)

    def __call__(self, sources: Sequence[Ids], targets: Sequence[Ids]) -> list[float]:
        return in_batches(self.traced, sources, targets)

    def _of_batch(self, source: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        """Maps ids, each `[batch, length]`, to `[batch]`."""
        log_probs = (
            tf.nn.log_softmax(model([source, shifted_right(target)])) for model in self._models
        )
        of_pieces = ensemble([tf.gather(own, target, batch_dims=2) for own in log_probs])
        return tf.reduce_sum(tf.where(target != Tokenizer.PAD, of_pieces, 0.0), axis=1)


def in_batches(
    of_batch: Callable[..., tf.Tensor], sources: Sequence[Ids], targets: Sequence[Ids]
) -> list[float]:
    found: dict[int, float] = {}
    for rows, source, target in padded_batches(sources, targets, SCORED_TOKENS):
        found |= zip(rows.tolist(), of_batch(source, target).numpy().tolist(), strict=True)
    return [found[row] for row in range(len(sources))]
