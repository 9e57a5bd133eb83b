"""`TranslationGraph` with sampling in place of its beam search."""

import dataclasses
import functools
from collections.abc import Sequence

import tensorflow as tf

from tfm_paper.inference import engines
from tfm_paper.inference.engines import Engine, Hypothesis
from tfm_paper.inference.engines.tensorflow import TranslationGraph
from tfm_paper.inference.engines.threads import tune_for_decoding
from tfm_paper.inference.options import Sampling
from tfm_paper.inference.sampling import sample, uniforms_of
from tfm_paper.inference.search import Hypotheses, State, Step
from tfm_paper.trained_run import TrainedRun


class SampledGraph(TranslationGraph):
    """An `Engine` whose `n_best` are so many samples, best first."""

    def __init__(
        self, runs: Sequence[TrainedRun], batch_size: int | None, sampling: Sampling
    ) -> None:
        tune_for_decoding(max(run.config.d_model for run in runs))
        config = dataclasses.replace(engines.ensemble_config([r.config for r in runs]), beam_size=1)
        super().__init__([run.load_model() for run in runs], runs[0].tokenizer, config, batch_size)
        self._sampling, self._key = sampling, tf.Variable("")

    def __call__(
        self, texts: Sequence[str], n_best: int = 1, turn: int = 0
    ) -> list[list[Hypothesis]]:
        """A text gets other samples at each `turn`, and the same whatever comes with it."""
        samples = []
        for number in range(n_best):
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
