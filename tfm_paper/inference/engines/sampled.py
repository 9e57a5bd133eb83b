"""The TensorFlow engine with top-k sampling in place of beam search."""

import dataclasses
import functools
import threading
from collections.abc import Sequence

import tensorflow as tf

from tfm_paper.config import Config
from tfm_paper.inference.engines import Engine, Hypothesis
from tfm_paper.inference.engines.tensorflow import TranslationGraph
from tfm_paper.inference.options import Sampling
from tfm_paper.inference.sampling import top_k_sampler, uniforms_of
from tfm_paper.inference.search import LogitsProcessor
from tfm_paper.model import Transformer
from tfm_paper.runs.alignment_rule import AlignmentRule
from tfm_paper.text.tokenizer import Tokenizer


class SampledGraph(TranslationGraph):
    """Translates by random sampling: returns `n_best` samples of each text, best score first."""

    def __init__(
        self,
        models: Sequence[Transformer],
        tokenizer: Tokenizer,
        config: Config,
        batch_size: int | None,
        sampling: Sampling,
        rule: AlignmentRule | None = None,
    ) -> None:
        greedy = dataclasses.replace(config, beam_size=1)
        super().__init__(models, tokenizer, greedy, batch_size, rule)
        self._sampling = sampling
        self._key = tf.Variable("")  # The random numbers are hashes of it.
        self._key_in_use = threading.Lock()  # Another thread's key would change these samples.

    def __call__(
        self, texts: Sequence[str], n_best: int = 1, occurrence: int = 0
    ) -> list[list[Hypothesis]]:
        """Samples `n_best` random translations of each text, and returns them best score first.

        The samples are reproducible. They depend only on the text, the seed and `occurrence`, which
        is the number of times that the same text has been translated before.
        """
        rounds = []
        for number in range(n_best):
            with self._key_in_use:
                self._key.assign(f"{self._sampling.seed} {occurrence} {number}")
                rounds.append([sample for (sample,) in super().__call__(texts)])
        return [sorted(samples, key=lambda s: -s.score) for samples in zip(*rounds, strict=True)]

    def for_occurrence(self, occurrence: int) -> Engine:
        """Returns a sampler for texts that have already been translated `occurrence` times.

        That count is part of the random seed, so a text that is repeated gets a different sample.
        """
        return functools.partial(self, occurrence=occurrence)

    def _further_processors(self, source: tf.Tensor, limits: tf.Tensor) -> list[LogitsProcessor]:
        uniforms = uniforms_of(source, self._key.read_value(), tf.reduce_max(limits))
        sampling = self._sampling
        return [top_k_sampler(limits, uniforms, sampling.top_k or 1, sampling.temperature)]
