"""XLA for sentences that come one at a time, as they do to a server or through a pipe.

A step of their search is several hundred small ops, which cost more to start than to run. Compiling
takes seconds, so it waits until it is likely to pay, and has a thread of its own.
"""

import functools
import itertools
import logging
import os
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfm_paper import checkpoints, cpu, graphs, panels
from tfm_paper.errors import UserError
from tfm_paper.inference import engines
from tfm_paper.inference.engines import Engine, Hypothesis
from tfm_paper.inference.engines.cached import Models, Weights
from tfm_paper.inference.engines.parts import Parts, Pieces
from tfm_paper.inference.loops import Loops
from tfm_paper.run_dir import ASSETS
from tfm_paper.settings import ModelConfig, SearchConfig
from tfm_paper.tokenizer import Tokenizer
from tfm_paper.trained_run import TrainedRun

log = logging.getLogger(__name__)

LENGTHS = (16, 32, 64)  # Of a source with its EOS and padding. Each has a program.
COMPILE_AFTER = 20  # Lone sentences.


class CompiledSearch:
    """Searches as `TranslationGraph` does, in the cases that its programs cover."""

    def __init__(self, weights: Weights) -> None:
        self._weights, self._tokenizer, self._config = weights, weights.tokenizer, weights.config
        self._parts, self._loops = Parts(self._tokenizer, self._config), Loops(self._tokenizer)
        (variables,) = weights.variables
        self._panels = {
            name: panels.of(tf.reshape(x, checkpoints.matrix_shape(name, x.shape)))
            for name, x in variables.items()
            if name.endswith("/kernel") and x.shape.num_elements() >= panels.PAYS_FROM
        } | {checkpoints.EMBEDDINGS: panels.of(tf.transpose(variables[checkpoints.EMBEDDINGS]))}
        self._programs: dict[int, Any] = {}

    def compile(self, length: int) -> None:
        inputs = tf.fill([1, length], Tokenizer.EOS), tf.constant(1)
        specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, (*inputs, self._panels))

        def trace(models: Models) -> Any:
            from tfm_paper.inference.fixed_search import fixed_search

            search = functools.partial(fixed_search, models[0], self._config)
            return tf.function(search, autograph=False).get_concrete_function(*specs)

        search = self._weights.load(("fixed_search", length, panels.WIDTH), trace)
        program = tf.function(
            lambda *x: search(*x, *tf.nest.flatten(self._panels)), autograph=False, jit_compile=True
        ).get_concrete_function(*inputs)
        program(*inputs)
        self._programs[length] = program

    def __call__(self, text: str, n_best: int) -> list[Hypothesis] | None:
        """Returns None for a text that is blank or too long, or whose translation loops."""
        engines.check_n_best(n_best, self._config.beam_size)
        parts = self._parts.of(line := self._parts.line(text))
        if len(parts) != 1 or not (found := self._search(parts[0], n_best)):
            return None
        source, (targets, scores) = self._tokenizer.to_ids(parts[0]), found
        if self._config.stop_loops and self._loops.first(source, targets[0]):
            return None
        best = [*map(Hypothesis, map(self._tokenizer.decode, targets), scores)]
        return self._parts.join(line, [best], n_best)

    def _search(self, pieces: Pieces, n_best: int) -> tuple[list[list[int]], list[float]] | None:
        """Takes the smallest program that has room for both the source and its translations."""
        source = [*self._tokenizer.to_ids(pieces), Tokenizer.EOS]
        for length, program in [*self._programs.items()]:
            if len(source) <= length:
                padded = [source + [Tokenizer.PAD] * (length - len(source))]
                ids, scores, final = map(np.asarray, program(*map(tf.constant, (padded, n_best))))
                if final:
                    targets = [own[own > Tokenizer.EOS].tolist() for own in ids[0, :n_best]]
                    return targets, scores[0, :n_best].tolist()
        return None


class Compiling:
    """An `Engine` that answers with `plain`, until it has a compiled search for the text."""

    def __init__(self, plain: Engine, weights: Callable[[], Weights | None]) -> None:
        """`weights` returns those of `plain`, if they can be had."""
        self._plain, self._weights = plain, weights
        self._lone = itertools.count(1)
        self._search: CompiledSearch | None = None

    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        if len(texts) == 1:
            if self._search and (found := self._search(texts[0], n_best)):
                return [found]
            if next(self._lone) == COMPILE_AFTER:
                cpu.in_spare_time(self._compile)
        return self._plain(texts, n_best)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plain, name)

    def _compile(self) -> None:
        try:
            if weights := self._weights():
                self._search = CompiledSearch(weights)
                for length in LENGTHS:
                    self._search.compile(length)
        except Exception as error:  # Whatever it was, `plain` goes on answering.
            log.warning("The search stays as it is, since compiling it failed: %s", error)


def weights_of_export(path: str, model_dir: str, card: dict[str, Any]) -> Weights | None:
    """Returns a run's weights if the SavedModel holds the very same, and searches as the run would.

    `card` is the SavedModel's, with the search as it is served.
    """
    try:
        run = TrainedRun.open(model_dir, stop_loops=card["stop_loops"])
        settings = ModelConfig.of(run.config) | SearchConfig.of(run.config)
        settings["target_lang"] = run.config.target_lang
        vocabulary = Tokenizer.load(os.path.join(path, ASSETS))
        if not graphs.can_keep(run.config) or vocabulary.digest != run.tokenizer.digest:
            return None
        own = sorted(zlib.crc32(x.tobytes()) for x in run.weights.values())
    except UserError:  # A SavedModel needs nothing of its run.
        return None
    reader = tf.train.load_checkpoint(os.path.join(path, "variables", "variables"))
    names = (name for name in reader.get_variable_to_shape_map() if name.startswith("weights/"))
    exported = sorted(zlib.crc32(reader.get_tensor(name).tobytes()) for name in names)
    return Weights([run]) if exported == own and settings.items() <= card.items() else None
