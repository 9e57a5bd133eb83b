"""Loads trained runs into the engine that suits them."""

from collections.abc import Sequence
from typing import NamedTuple

from tfm_paper import cpu, log_filter
from tfm_paper.config import Config
from tfm_paper.errors import UserError
from tfm_paper.inference.engines import ScoringEngine, ctranslate2_model
from tfm_paper.inference.engines.choice import choose_engine
from tfm_paper.inference.options import Sampling
from tfm_paper.inference.sample_counter import SampleCounter
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.text.languages import language_code
from tfm_paper.text.tokenizer import Tokenizer


class LoadedEngine(NamedTuple):
    """An engine, with the tokenizer and the settings of its first run."""

    engine: ScoringEngine
    tokenizer: Tokenizer
    config: Config
    sample_counter: SampleCounter | None  # Only for an engine that samples.


def load_engine(
    runs: Sequence[TrainedRun], engine: str, batch_size: int | None, sampling: Sampling
) -> LoadedEngine:
    """Loads one run, or several as an ensemble. `Translator.load` describes the arguments."""
    run = runs[0]
    obstacles = ctranslate2_model.obstacles(run.config)
    if len(runs) > 1:
        obstacles.append("it takes one run, and no ensemble")
    if sampling.top_k:
        obstacles.append("it has no --top_k")

    if choose_engine(engine, obstacles) == "ctranslate2":
        from tfm_paper.inference.engines import ctranslate2_loading as loading

        # Only on request is an export used, since it may be in int8.
        use_export = engine == "ctranslate2" and loading.has_current_export(run)
        load = loading.load_export if use_export else loading.load_weights
        return LoadedEngine(load(run, batch_size), run.tokenizer, run.config, None)

    with log_filter.hide_native_logs():
        _check_ensemble(runs)
        cpu.choose_kernels_for_decoding(max(run.config.d_model for run in runs))
        from tfm_paper.inference.engines.sampled import SampledGraph
        from tfm_paper.inference.engines.tensorflow import TranslationGraph, load_for_decoding

        models, tokenizer, config = load_for_decoding(runs)
        rule = run.alignment_rule
        graph: TranslationGraph
        counter = None
        if sampling.top_k:
            graph = SampledGraph(models, tokenizer, config, batch_size, sampling, rule)
            counter = SampleCounter(graph.for_occurrence)
        else:
            graph = TranslationGraph(models, tokenizer, config, batch_size, rule)
        graph([""])  # TensorFlow logs more at a graph's first call.
        return LoadedEngine(graph, tokenizer, config, counter)


def _check_ensemble(runs: Sequence[TrainedRun]) -> None:
    """Raises `UserError` if trained runs cannot translate together as an ensemble.

    That is so if they have different vocabularies, or translate in opposite directions.
    """
    first, *others = runs
    for other in others:
        names = other.config.target_lang, first.config.source_lang, first.config.target_lang
        its_target, source, target = (language_code(name) or name for name in names)
        both = f"{first.folder.path} and {other.folder.path}"
        # Both languages share the vocabulary, so a run in the other direction can have the same.
        if its_target == source != target:
            raise UserError(f"{both} translate in opposite directions, and cannot decode together.")
        if other.tokenizer != first.tokenizer:
            raise UserError(
                f"{both} have different vocabularies, so they cannot decode together. "
                "Train an ensemble's runs on the same data, with other seeds."
            )
