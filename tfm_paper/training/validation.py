"""Measures weights on held-out sentence pairs: their loss, accuracy and BLEU."""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfm_paper import log_filter
from tfm_paper.config import Config
from tfm_paper.data.batching import batches_by_length, held_out_batches
from tfm_paper.inference.engines import GPU_FACTOR
from tfm_paper.inference.engines.tensorflow import TranslationGraph
from tfm_paper.layers import kernels
from tfm_paper.metrics import bleu_metric
from tfm_paper.model import Transformer, new_model, shifted_right
from tfm_paper.runs.trainer_state import Metrics, per_token
from tfm_paper.storage import checkpoints
from tfm_paper.storage.arrays import Arrays
from tfm_paper.text.tokenizer import Tokenizer
from tfm_paper.training import loss

log = logging.getLogger(__name__)

Pairs = Sequence[tuple[str, str]]
ShouldStop = Callable[[], bool]

_BATCH_TOKENS = 1_024
_CHARACTERS_BETWEEN_CHECKS = 12_000  # Of sources, translated before asking whether to stop.
_CHARACTERS_SAMPLED = 75_000  # Of sources. Searching all of a news test set takes most of a minute.


class Validation:
    """Scores weights with a separate float32 model, on the first GPU or else on the CPU.

    That model is outside the distribution strategy, so every pair counts once however many replicas
    train, and a TPU never has to run the search.
    """

    def __init__(self, config: Config, tokenizer: Tokenizer, pairs: Pairs) -> None:
        self.config = config
        self.tokenizer = tokenizer
        self.pairs = self.truncated(pairs)
        if count := sum(ours != given for ours, given in zip(self.pairs, pairs, strict=True)):
            log.warning(
                "Validation cuts %d of its pairs to --max_length=%d.", count, config.max_length
            )
        self.sample = _even_sample(self.pairs)
        self.translations: list[str] = []  # Of `sample`, at the last validation.
        self._batch_factor = GPU_FACTOR if kernels.accelerator() == "GPU" else 1
        self._graphs: dict[int, TranslationGraph] = {}

    def validate(self, weights: Arrays, should_stop: ShouldStop) -> Metrics | None:
        """Returns the validation metrics of `weights`, or None if `should_stop` cut the work short.

        The loss is that of all pairs. BLEU only shows progress, so it comes from greedy search on
        `sample`, at a fraction of the final score's cost.
        """
        self.load(weights)
        translations = self.translate(self.sample, 1, should_stop)
        if translations is None:
            return None
        self.translations = translations
        bleu = bleu_metric([[target for _, target in self.sample]], self.config.target_lang)
        return self.measure() | {"bleu": bleu.corpus_score(translations, None).score}

    @functools.cached_property
    def model(self) -> Transformer:
        return new_model(self.config, self.tokenizer)

    def load(self, weights: Arrays) -> None:
        checkpoints.assign(checkpoints.by_name(self.model.weights), weights)

    def graph(self, beam_size: int) -> TranslationGraph:
        """Returns a `TranslationGraph` that runs beam search with the model used for validation.

        It is built once for each beam size, and then reused.
        """
        if beam_size not in self._graphs:
            config = dataclasses.replace(self.config, beam_size=beam_size)
            self._graphs[beam_size] = TranslationGraph([self.model], self.tokenizer, config)
        return self._graphs[beam_size]

    def measure(self) -> Metrics:
        """Returns the loss, perplexity and accuracy on the validation set.

        It measures the weights that were last passed to `load`. The result also has the set's
        number of target `tokens` and of `sentences`.
        """
        totals = np.array([self._totals(*batch) for batch in self._batches], np.float64).sum(axis=0)
        sums = dict(zip(loss.Totals._fields, totals.tolist(), strict=True))
        sentences = sum(len(source) for source, _ in self._batches)
        return per_token(sums) | {"tokens": int(sums["tokens"]), "sentences": sentences}

    def loss_of(self, weights: Arrays) -> float:
        self.load(weights)
        return self.measure()["loss"] or 0.0

    def translate(self, pairs: Pairs, beam_size: int, should_stop: ShouldStop) -> list[str] | None:
        """Returns a translation of the source of each `(source, target)` sentence pair.

        It calls `should_stop` before each batch, and returns None if that is true.
        """
        sources = [source for source, _ in pairs]
        translations = [""] * len(pairs)
        for rows in self.search_batches(pairs):
            if should_stop():
                return None
            with log_filter.hide_native_logs():  # A graph logs as it first runs.
                found = self.graph(beam_size)([sources[row] for row in rows])
            for row, (best,) in zip(rows, found, strict=True):
                translations[row] = best.text
        return translations

    def search_batches(self, pairs: Pairs) -> list[list[int]]:
        """Returns the indices of the pairs that `translate` takes together, shortest first."""
        budget = self._batch_factor * _CHARACTERS_BETWEEN_CHECKS
        return batches_by_length([len(source) for source, _ in pairs], budget)

    def truncated(self, pairs: Pairs) -> list[tuple[str, str]]:
        """Shortens each sentence to `max_length` pieces, so that no huge one stalls the run."""
        return [(self._truncate(s), self._truncate(t, target=True)) for s, t in pairs]

    def _truncate(self, text: str, target: bool = False) -> str:
        ids = self.tokenizer.encode(text, target)
        longest = self.config.max_length
        return self.tokenizer.decode(ids[: longest - 1]) if len(ids) > longest else text

    @functools.cached_property
    def _batches(self) -> list[tuple[np.ndarray, np.ndarray]]:
        longest = self.config.max_length
        tokens = max(self._batch_factor * _BATCH_TOKENS, longest)
        return held_out_batches(self.pairs, self.tokenizer, longest, tokens)

    @functools.cached_property
    def _totals(self) -> Callable[[np.ndarray, np.ndarray], loss.Totals]:
        decoder_states = self.model.without_projection()

        def totals(source: tf.Tensor, target: tf.Tensor) -> loss.Totals:
            states = decoder_states([source, shifted_right(target)])
            output = self.model.embedding.output_layer()
            return loss.cross_entropy(states, output, target, self.config.label_smoothing)

        ids = tf.TensorSpec([None, None], tf.int32)
        return tf.function(totals, input_signature=[ids, ids], autograph=False)


def _even_sample(pairs: Pairs) -> Pairs:
    """Returns all the pairs of a small set, and every second, third or so of a larger one."""
    characters = sum(len(source) for source, _ in pairs)
    return pairs[:: max(math.ceil(characters / _CHARACTERS_SAMPLED), 1)]
