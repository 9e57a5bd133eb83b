"""`TranslationGraph` with sampling in place of its beam search."""

import dataclasses
import functools
import threading
from collections.abc import Sequence

import tensorflow as tf

from tfm_paper.inference.engines import Engine, Hypothesis
from tfm_paper.inference.engines.tensorflow import TranslationGraph, load_for_decoding
from tfm_paper.inference.options import Sampling
from tfm_paper.inference.sampling import sample, uniforms_of
from tfm_paper.inference.search import Hypotheses, State, Step
from tfm_paper.runs.trained_run import TrainedRun


class SampledGraph(TranslationGraph):
    """An `Engine` whose `n_best` are so many samples, best first."""

    def __init__(
        self, runs: Sequence[TrainedRun], batch_size: int | None, sampling: Sampling
    ) -> None:
        models, tokenizer, config = load_for_decoding(runs)
        super().__init__(models, tokenizer, dataclasses.replace(config, beam_size=1), batch_size)
        self._sampling, self._key = sampling, tf.Variable("")
        self._key_in_use = threading.Lock()  # Another thread's key would change these samples.

    def __call__(
        self, texts: Sequence[str], n_best: int = 1, turn: int = 0
    ) -> list[list[Hypothesis]]:
        """A text gets other samples at each `turn`, and the same whatever comes with it."""
        samples = []
        for number in range(n_best):
            with self._key_in_use:
                self._key.assign(f"{self._sampling.seed} {turn} {number}")
                samples.append([only for (only,) in super().__call__(texts)])
        return [sorted(own, key=lambda one: -one.score) for own in zip(*samples, strict=True)]

    def at_turn(self, turn: int) -> Engine:
        return functools.partial(self, turn=turn)

    def _decode(
        self, step: Step, state: State, source: tf.Tensor, limits: tf.Tensor, n_best: tf.Tensor
    ) -> Hypotheses:
        uniforms = uniforms_of(source, self._key.read_value(), tf.reduce_max(limits))
        top_k, temperature = self._sampling.top_k or 1, self._sampling.temperature
        return sample(step, state, limits, uniforms, top_k, temperature, self.config.alpha)
