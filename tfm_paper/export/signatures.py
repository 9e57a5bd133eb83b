"""Defines the entry points of an exported SavedModel, which TensorFlow calls signatures."""

from collections.abc import Callable

import tensorflow as tf

from tfm_paper.export.graph_lines import GraphLines
from tfm_paper.export.graph_markup import GraphMarkup
from tfm_paper.inference.cross_attention import cross_attention
from tfm_paper.inference.engines import Budget
from tfm_paper.inference.engines.saved_model import ATTENTION, LINES, SENTENCES
from tfm_paper.inference.engines.tensorflow import TranslationGraph
from tfm_paper.runs.trained_run import TrainedRun

_TEXT = tf.TensorSpec([None], tf.string, name="text")
_SEARCH_INPUTS = (
    _TEXT,
    tf.TensorSpec([], tf.int32, name="n_best"),
    tf.TensorSpec([], tf.bool, name="plain_search"),
)

Outputs = dict[str, tf.Tensor]
Signatures = dict[str, Callable[..., Outputs]]


def for_serve(graph: TranslationGraph, run: TrainedRun) -> Signatures:
    """Returns the signatures that this package's own server calls.

    They are the bare search, the attention that aligns words, and the translation of whole lines.
    TensorFlow takes seconds to optimise each signature, so the search's options are inputs.
    """
    config, tokenizer = graph.config, graph.tokenizer
    budget = Budget.of(None, config.beam_size, on_gpu=False)  # It may be served on any device.
    attend = cross_attention(graph.models[0], run.alignment_rule)
    rules = GraphLines(GraphMarkup(run.tokenizer, tokenizer, config, attend), tokenizer, config)

    def search(text: tf.Tensor, n: tf.Tensor, is_plain: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        stop_loops = ~is_plain & config.stop_loops
        return graph.translate(text, n, stop_loops, tf.nest.map_structure(tf.constant, budget))

    @tf.function(input_signature=_SEARCH_INPUTS, autograph=False)
    def sentences(text: tf.Tensor, n_best: tf.Tensor, plain_search: tf.Tensor) -> Outputs:
        translations, scores = search(text, n_best, plain_search)
        return {"translation": translations, "score": scores}

    @tf.function(input_signature=_SEARCH_INPUTS, autograph=False)
    def lines(text: tf.Tensor, n_best: tf.Tensor, plain_search: tf.Tensor) -> Outputs:
        translations, scores = rules.translate(
            text, n_best, lambda masked, n: search(masked, n, plain_search)
        )
        return {"translation": translations, "score": scores}

    @tf.function(input_signature=attend.input_signature, autograph=False)
    def attention(source: tf.Tensor, target: tf.Tensor) -> Outputs:
        return {"attention": attend(source, target)}

    return {SENTENCES: sentences, LINES: lines, ATTENTION: attention}


def for_clients(lines: Callable[..., Outputs], beam_size: int) -> Signatures:
    """Returns the documented signatures, which take only `text`. Each calls `lines`."""

    def translate(text: tf.Tensor, n: int, is_plain: bool) -> Outputs:
        outputs = lines(text, tf.constant(n), tf.constant(is_plain))
        return {name: tf.ensure_shape(x, [None, n]) for name, x in outputs.items()}

    @tf.function(input_signature=[_TEXT], autograph=False)
    def best(text: tf.Tensor) -> Outputs:
        return {name: x[:, 0] for name, x in translate(text, 1, is_plain=False).items()}

    @tf.function(input_signature=[_TEXT], autograph=False)
    def n_best(text: tf.Tensor) -> Outputs:
        return translate(text, beam_size, is_plain=False)

    @tf.function(input_signature=[_TEXT], autograph=False)
    def plain_search(text: tf.Tensor) -> Outputs:
        return translate(text, beam_size, is_plain=True)

    return {"serving_default": best, "n_best": n_best, "plain_search": plain_search}
