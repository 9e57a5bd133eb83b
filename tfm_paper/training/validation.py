"""Judges weights on held-out pairs, with a float32 model of its own outside the strategy.

Strings and search then stay on the host, and every pair counts once whatever the replicas.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfm_paper import checkpoints
from tfm_paper.config import Config
from tfm_paper.data.pipeline import plan_batches
from tfm_paper.data.vocabulary import load_vocabulary
from tfm_paper.inference.graph import TranslationGraph
from tfm_paper.inference.loading import new_model
from tfm_paper.model import Transformer
from tfm_paper.run_dir import RunDir
from tfm_paper.tokens import EOS, PAD
from tfm_paper.training import loss
from tfm_paper.training.progress import per_token

Pairs = Sequence[tuple[str, str]]

_BATCH_TOKENS = 1_024
_SENTENCES_BETWEEN_CHECKS = 128


class Validator:
    def __init__(self, config: Config, pairs: Pairs) -> None:
        self.config, self.pairs = config, pairs
        self.vocabulary = load_vocabulary(RunDir(config.model_dir))
        self._graphs: dict[int, TranslationGraph] = {}

    @functools.cached_property
    def model(self) -> Transformer:
        return new_model(self.config)

    def load(self, weights: checkpoints.Arrays) -> None:
        checkpoints.assign(checkpoints.by_name(self.model.weights), weights)

    def graph(self, beam_size: int) -> TranslationGraph:
        if beam_size not in self._graphs:
            config = dataclasses.replace(self.config, beam_size=beam_size)
            vocabulary = self.vocabulary.serialized_model_proto()
            self._graphs[beam_size] = TranslationGraph([self.model], vocabulary, config)
        return self._graphs[beam_size]

    def measure(self) -> dict[str, float | None]:
        """Returns the loss, perplexity and accuracy on the pairs, and how much was counted."""
        totals = np.array([self._totals(*batch) for batch in self._batches], np.float64).sum(axis=0)
        sums = dict(zip(loss.Totals._fields, totals.tolist(), strict=True))
        sentences = sum(len(source) for source, _ in self._batches)
        return per_token(sums) | {"tokens": int(sums["tokens"]), "sentences": sentences}

    def translate(
        self, pairs: Pairs, beam_size: int, should_stop: Callable[[], bool]
    ) -> list[str] | None:
        """Returns a translation of each source, or None if it had to stop first."""
        order = sorted(range(len(pairs)), key=lambda i: len(pairs[i][0]))
        translations = [""] * len(pairs)
        for start in range(0, len(order), _SENTENCES_BETWEEN_CHECKS):
            if should_stop():
                return None
            rows = order[start : start + _SENTENCES_BETWEEN_CHECKS]
            found = self.graph(beam_size)([pairs[i][0] for i in rows])
            for row, (best,) in zip(rows, found, strict=True):
                translations[row] = best.text
        return translations

    @functools.cached_property
    def _batches(self) -> list[list[np.ndarray]]:
        longest = self.config.max_length
        sides = [
            [[*ids[: longest - 1], EOS] for ids in self.vocabulary.encode(list(side))]
            for side in zip(*self.pairs, strict=True)
        ]
        source, target = (np.array([len(ids) for ids in side]) for side in sides)
        return [
            [_padded([side[i] for i in rows]) for side in sides]
            for rows in plan_batches(source, target, max(_BATCH_TOKENS, longest))
        ]

    @functools.cached_property
    def _totals(self) -> Callable[[np.ndarray, np.ndarray], loss.Totals]:
        states_of = self.model.without_projection()

        def totals(source: tf.Tensor, target: tf.Tensor) -> loss.Totals:
            states = states_of([source, loss.shifted_right(target)])
            matrix = tf.convert_to_tensor(self.model.embedding.embeddings)
            return loss.cross_entropy(states, matrix, target, self.config.label_smoothing)

        ids = tf.TensorSpec([None, None], tf.int32)
        return tf.function(totals, input_signature=[ids, ids], autograph=False)


def _padded(sentences: list[list[int]]) -> np.ndarray:
    length = max(map(len, sentences))
    return np.array([ids + [PAD] * (length - len(ids)) for ids in sentences], np.int32)
