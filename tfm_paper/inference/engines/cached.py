"""`TranslationGraph` for a command. Only the first to use it builds a model and traces it."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from tfm_paper import checkpoints, graphs, text_ops  # noqa: F401  (The graph needs those ops.)
from tfm_paper.inference import engines
from tfm_paper.inference.engines import Budget, Hypothesis, Ids
from tfm_paper.inference.engines.threads import in_threads, tune_for_decoding
from tfm_paper.settings import ModelConfig
from tfm_paper.trained_run import TrainedRun

if TYPE_CHECKING:
    from tfm_paper.model import Transformer

Models = Sequence["Transformer"]


class Weights:
    """The weights of a run or an ensemble as plain variables, over which functions are loaded."""

    def __init__(self, runs: Sequence[TrainedRun]) -> None:
        self._members, self.tokenizer = [run.config for run in runs], runs[0].tokenizer
        self.config = engines.ensemble_config(self._members)
        self.variables = [{name: tf.Variable(x) for name, x in r.weights.items()} for r in runs]

    def load(self, key: object, trace: Callable[[Models], Any]) -> Callable[..., list[tf.Tensor]]:
        """Returns the concrete function that `trace` makes of the models, flattened."""

        def with_models() -> tuple[Any, graphs.Variables]:
            from tfm_paper.model import new_model

            models = [new_model(member, self.tokenizer) for member in self._members]
            weights = [checkpoints.by_name(model.weights) for model in models]
            for own, saved in zip(weights, self.variables, strict=True):
                checkpoints.check_fit(own, saved)
            return trace(models), _together(weights)

        whole_key = key, self.tokenizer.digest, [*map(ModelConfig.of, self._members)]
        return graphs.load(whole_key, self.config, with_models, _together(self.variables)).function


class CachedGraph:
    """A `ScoringEngine` for a CPU."""

    def __init__(self, runs: Sequence[TrainedRun], batch_size: int | None = None) -> None:
        tune_for_decoding(max(run.config.d_model for run in runs))
        self.weights = Weights(runs)
        self._config = config = self.weights.config
        self._budget = Budget.of(batch_size, config.beam_size, on_gpu=False)
        translate = self.weights.load("translate", self._trace_translate)
        self._translate = graphs.quick_to_start(translate)

    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        engines.check_n_best(n_best, self._config.beam_size)
        search = [*map(tf.constant, (n_best, self._config.stop_loops, *self._budget))]
        return in_threads(lambda x: self._translate(tf.constant(x, tf.string), *search), texts)

    def log_probabilities(self, sources: Sequence[Ids], targets: Sequence[Ids]) -> list[float]:
        from tfm_paper.inference.scoring import in_batches

        return in_batches(lambda *ids: self._score(*map(tf.constant, ids))[0], sources, targets)

    @functools.cached_property
    def _score(self) -> Callable[..., list[tf.Tensor]]:
        from tfm_paper.inference.scoring import Scorer

        return self.weights.load("score", lambda own: Scorer(own).traced.get_concrete_function())

    def _trace_translate(self, models: Models) -> Any:
        from tfm_paper.inference.engines.tensorflow import INPUTS, TranslationGraph

        def translate(*inputs: Any) -> tuple[tf.Tensor, tf.Tensor]:
            # Made while tracing, so that its vocabulary and tables become part of the graph.
            return TranslationGraph(models, self.weights.tokenizer, self._config).run(*inputs)

        return tf.function(translate, autograph=False).get_concrete_function(*INPUTS)


def _together(members: Sequence[graphs.Variables]) -> graphs.Variables:
    return {f"{i}/{name}": x for i, own in enumerate(members) for name, x in own.items()}
