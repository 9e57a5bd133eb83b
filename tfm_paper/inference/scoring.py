"""Computes the log-probability of given translations, in TensorFlow."""

from collections.abc import Sequence

import tensorflow as tf

from tfm_paper.data.batching import padded_batches
from tfm_paper.inference.decoder_step import ensemble
from tfm_paper.inference.engines import SCORED_TOKENS, Ids
from tfm_paper.model import Transformer, shifted_right
from tfm_paper.text.tokenizer import Tokenizer


class Scorer:
    """Returns the log-probability of each target given its source, under a model or an ensemble."""

    def __init__(self, models: Sequence[Transformer]) -> None:
        self._models = models
        ids = tf.TensorSpec([None, None], tf.int32)
        self._traced = tf.function(self._score_batch, input_signature=[ids, ids], autograph=False)

    def __call__(self, sources: Sequence[Ids], targets: Sequence[Ids]) -> list[float]:
        found: dict[int, float] = {}
        for rows, source, target in padded_batches(sources, targets, SCORED_TOKENS):
            found |= zip(rows.tolist(), self._traced(source, target).numpy().tolist(), strict=True)
        return [found[row] for row in range(len(sources))]

    def _score_batch(self, source: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        """Maps source and target ids, each `[batch, length]`, to log-probabilities `[batch]`."""
        by_model = []
        for model in self._models:
            log_probs = tf.nn.log_softmax(model([source, shifted_right(target)]))
            by_model.append(tf.gather(log_probs, target, batch_dims=2))
        return tf.reduce_sum(tf.where(target != Tokenizer.PAD, ensemble(by_model), 0.0), axis=1)
