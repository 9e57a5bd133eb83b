"""Judges weights on held-out pairs, with a float32 model of its own outside the strategy.

Every pair then counts once, whatever the replicas. It runs on the first GPU, or else on the host.
"""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfm_paper.config import Config
from tfm_paper.data.pipeline import padded_batches
from tfm_paper.inference.engines import GPU_FACTOR
from tfm_paper.inference.engines.tensorflow import TranslationGraph
from tfm_paper.layers import kernels
from tfm_paper.metrics import bleu_metric
from tfm_paper.model import Transformer, new_model, shifted_right
from tfm_paper.storage import checkpoints
from tfm_paper.text.tokenizer import Tokenizer
from tfm_paper.training import loss
from tfm_paper.training.callbacks import TrainerCallback
from tfm_paper.training.state import Metrics, diverged, per_token
from tfm_paper.training.trainer import Trainer

log = logging.getLogger(__name__)

Pairs = Sequence[tuple[str, str]]

_BATCH_TOKENS = 1_024
_SENTENCES_BETWEEN_CHECKS = 128


class Validation(TrainerCallback):
    """Validates every `checkpoint_every` steps. Only the chief works, and all hear of it."""

    def __init__(self, config: Config, tokenizer: Tokenizer, pairs: Pairs) -> None:
        self.config, self.tokenizer = config, tokenizer
        self.pairs = [(self._cut(source), self._cut(target, True)) for source, target in pairs]
        if cut := sum(ours != given for ours, given in zip(self.pairs, pairs, strict=True)):
            log.warning(
                "Validation cuts %d of its pairs to --max_length=%d.", cut, config.max_length
            )
        self.translations: list[str] = []  # Of `pairs`, at the last validation.
        self._scale = GPU_FACTOR if kernels.accelerator() == "GPU" else 1  # Of its batches.
        self._graphs: dict[int, TranslationGraph] = {}

    def on_train_begin(self, trainer: Trainer) -> None:
        self.on_step_end(trainer)  # An interruption may have cut a validation short.

    def on_step_end(self, trainer: Trainer) -> None:
        step, losses = trainer.state.step, trainer.state.valid_losses
        # Step 0 is worth validating only in fine-tuning, where it has the parent's weights.
        due = step % trainer.config.checkpoint_every == 0 if step else self.config.init_from
        if not due or step in losses:
            return
        found = self.validate(trainer, trainer.must_stop) if trainer.workers.is_chief else None
        # Every worker keeps count of patience, so all hear what the chief found.
        done, found = trainer.workers.total(found is not None, found or 0.0)
        if done:
            losses[step] = found

    def validate(self, trainer: Trainer, should_stop: Callable[[], bool]) -> float | None:
        """Reports on the trainer's weights, and returns their loss, or None if it had to stop.

        BLEU comes from greedy search, which follows beam search closely at a fraction of its cost.
        """
        self.load(trainer.weights())
        if (translations := self.translate(self.pairs, 1, should_stop)) is None:
            return None
        metrics = self.measure()
        if not math.isfinite(metrics["loss"] or 0):
            raise diverged(trainer.state.step)
        bleu = bleu_metric([[target for _, target in self.pairs]], self.config.target_lang)
        metrics["bleu"] = bleu.corpus_score(translations, None).score
        self.translations = translations
        trainer.report_validation(metrics)
        return metrics["loss"]

    @functools.cached_property
    def model(self) -> Transformer:
        return new_model(self.config, self.tokenizer)

    def load(self, weights: checkpoints.Arrays) -> None:
        checkpoints.assign(checkpoints.by_name(self.model.weights), weights)

    def graph(self, beam_size: int) -> TranslationGraph:
        if beam_size not in self._graphs:
            config = dataclasses.replace(self.config, beam_size=beam_size)
            self._graphs[beam_size] = TranslationGraph([self.model], self.tokenizer, config)
        return self._graphs[beam_size]

    def measure(self) -> Metrics:
        """Returns the loss, perplexity and accuracy on the pairs, and how much was counted."""
        totals = np.array([self._totals(*batch) for batch in self._batches], np.float64).sum(axis=0)
        sums = dict(zip(loss.Totals._fields, totals.tolist(), strict=True))
        sentences = sum(len(source) for source, _ in self._batches)
        return per_token(sums) | {"tokens": int(sums["tokens"]), "sentences": sentences}

    def loss_of(self, weights: checkpoints.Arrays) -> float:
        self.load(weights)
        return self.measure()["loss"] or 0.0

    def translate(
        self, pairs: Pairs, beam_size: int, should_stop: Callable[[], bool]
    ) -> list[str] | None:
        """Returns a translation of each source, or None if it had to stop first."""
        order = sorted(range(len(pairs)), key=lambda i: len(pairs[i][0]))
        translations, size = [""] * len(pairs), self._scale * _SENTENCES_BETWEEN_CHECKS
        for start in range(0, len(order), size):
            if should_stop():
                return None
            rows = order[start : start + size]
            found = self.graph(beam_size)([pairs[i][0] for i in rows])
            for row, (best,) in zip(rows, found, strict=True):
                translations[row] = best.text
        return translations

    def _cut(self, text: str, target: bool = False) -> str:
        """Bounds a sentence as a training pair's is bounded, so that none can stall the run."""
        ids, longest = self.tokenizer.encode(text, target), self.config.max_length
        return self.tokenizer.decode(ids[: longest - 1]) if len(ids) > longest else text

    @functools.cached_property
    def _batches(self) -> list[list[np.ndarray]]:
        longest, (sources, targets) = self.config.max_length, zip(*self.pairs, strict=True)
        sides = [
            [Tokenizer.truncate(ids, longest) for ids in self.tokenizer.encode_batch(texts, target)]
            for texts, target in ((sources, False), (targets, True))
        ]
        tokens = max(self._scale * _BATCH_TOKENS, longest)
        return [batch for _, *batch in padded_batches(sides[0], sides[1], tokens)]

    @functools.cached_property
    def _totals(self) -> Callable[[np.ndarray, np.ndarray], loss.Totals]:
        states_of = self.model.without_projection()

        def totals(source: tf.Tensor, target: tf.Tensor) -> loss.Totals:
            states = states_of([source, shifted_right(target)])
            output = self.model.embedding.output_layer()
            return loss.cross_entropy(states, output, target, self.config.label_smoothing)

        ids = tf.TensorSpec([None, None], tf.int32)
        return tf.function(totals, input_signature=[ids, ids], autograph=False)
