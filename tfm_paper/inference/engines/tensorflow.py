"""Translates in TensorFlow, with a single graph that takes text and returns its translation.

An exported SavedModel contains this same graph.
"""

import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from tfm_paper.config import Config
from tfm_paper.inference import chunks, decoder_step, engines
from tfm_paper.inference.aligner import Aligner, in_padded_batches
from tfm_paper.inference.cross_attention import cross_attention
from tfm_paper.inference.engines import Budget, Hypothesis
from tfm_paper.inference.engines.threads import in_threads, tune_for_decoding
from tfm_paper.inference.repetition import Allowance, GraphRepetition
from tfm_paper.inference.scoring import Scorer
from tfm_paper.inference.search import LogitsProcessor, beam_search
from tfm_paper.layers import kernels
from tfm_paper.model import Transformer
from tfm_paper.runs.alignment_rule import AlignmentRule
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.text import case
from tfm_paper.text.languages import joiner
from tfm_paper.text.missing_letters import MISSING
from tfm_paper.text.normalization import normalize_in_graph, one_line_in_graph
from tfm_paper.text.tokenizer import Tokenizer

_COUNT = tf.TensorSpec([], tf.int32)
_INPUTS = (
    tf.TensorSpec([None], tf.string),
    _COUNT,
    tf.TensorSpec([], tf.bool),
    Budget(_COUNT, _COUNT),
)


class TranslationGraph:
    """The TensorFlow engine: tokenizer, beam search and detokenizer, traced once as one graph."""

    def __init__(
        self,
        models: Sequence[Transformer],
        tokenizer: Tokenizer,
        config: Config,
        batch_size: int | None = None,
        rule: AlignmentRule | None = None,
    ) -> None:
        self.models = models
        self.config = config
        self.budget = Budget.of(batch_size, config.beam_size, kernels.accelerator() == "GPU")
        self.tokenizer = tokenizer.in_graph()
        self.log_probabilities = Scorer(models)
        # Of an ensemble, the first model aligns.
        attend = cross_attention(models[0], rule or AlignmentRule.default(config))
        self.align = Aligner(in_padded_batches(attend), tokenizer, config.max_length, config.recase)
        self.translate = tf.function(self.run, input_signature=_INPUTS, autograph=False)
        self._repetition = GraphRepetition(tokenizer)
        self._vocabulary = tokenizer

    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        engines.check_n_best(n_best, self.config.beam_size)
        translate = self.translate.get_concrete_function()
        search = tf.nest.map_structure(tf.constant, (n_best, self.config.stop_loops, self.budget))
        return in_threads(lambda x: translate(tf.constant(x, tf.string), *search), texts)

    def run(
        self, text: tf.Tensor, n_best: tf.Tensor, stop_repetition: tf.Tensor, budget: Budget
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Maps strings `[batch]` to translations and their scores, each `[batch, n_best]`."""
        source = text = one_line_in_graph(normalize_in_graph(text, self._vocabulary.unicode_form))
        if self.config.recase:
            source, capitals = case.recase_in_graph(text, self.tokenizer)
        sources, lines = self._encode(source)
        translations, scores = self._search_in_batches(sources, n_best, stop_repetition, budget)

        count, between = tf.size(text), joiner(self.config.target_lang)
        joined = tf.strings.unsorted_segment_join(translations, lines, count, between)
        joined = one_line_in_graph(joined)
        if self.config.recase:
            upper = case.in_capitals_in_graph(tf.reshape(joined, [-1]))
            joined = tf.where(capitals[:, None], tf.reshape(upper, [count, n_best]), joined)
        # A model can write nothing but spaces. The source is then more use than an empty line.
        joined = tf.where(joined == "", text[:, None], joined)
        return joined, tf.math.unsorted_segment_sum(scores, lines, count)

    def _encode(self, text: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """Tokenizes lines, cutting any that is longer than `max_length` into several sequences.

        Returns the sequences' ids, and the index of each one's line. A blank line gives none. Each
        sequence ends in EOS. It starts with any tag of its line, such as `>>fra<<`, or T5's prefix.
        """
        tags, ids = self.tokenizer.encode(text)
        pieces = self.tokenizer.to_pieces(ids.values)
        prefix = tf.constant([self._vocabulary.prefix], tf.int32)
        ids, lines = chunks.cut_in_graph(ids, pieces, self.config.max_length - prefix.shape[1])
        prefixes = tf.tile(prefix, [tf.size(lines), 1])
        ends = tf.fill([tf.size(lines), 1], Tokenizer.EOS)
        return tf.concat([prefixes, tf.gather(tags, lines), ids, ends], 1), lines

    def _search_in_batches(
        self,
        sources: tf.RaggedTensor,
        n_best: tf.Tensor,
        stop_repetition: tf.Tensor,
        budget: Budget,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Translates tokenized sentences, in batches of sentences of similar length.

        Returns the translations and their scores, each `[sentences, n_best]`, in the input's order.
        """
        lengths = tf.cast(sources.row_lengths(), tf.int32)

        def translate_batch(
            queue: tf.Tensor, unsearched: tf.Tensor, texts: tf.Tensor, scores: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            # The queue starts with the sources that are unsearched. Behind them wait those whose
            # translation was faulty, for their second search.
            is_retry = unsearched <= 0
            longest = tf.maximum(lengths[queue[0]], budget.shortest)
            size = tf.maximum(budget.pieces // longest, 1)
            size = tf.where(is_retry, size, tf.minimum(size, unsearched))
            rows = queue[:size]
            may_retry = stop_repetition & ~is_retry
            new_texts, new_scores, is_faulty = self._search(
                tf.gather(sources, rows), n_best, is_retry, may_retry
            )
            retries = rows[is_faulty & may_retry]
            return (
                tf.concat([queue[size:], retries], 0),
                unsearched - size,
                tf.tensor_scatter_nd_update(texts, rows[:, None], new_texts),
                tf.tensor_scatter_nd_update(scores, rows[:, None], new_scores),
            )

        order = tf.argsort(lengths, direction="DESCENDING", stable=True)
        shape = [tf.size(order), n_best]
        *_, texts, scores = tf.while_loop(
            lambda queue, *_: tf.size(queue) > 0,
            translate_batch,
            (order, tf.size(order), tf.zeros(shape, tf.string), tf.zeros(shape)),
            shape_invariants=tuple(tf.TensorShape([None] * rank) for rank in (1, 0, 2, 2)),
            parallel_iterations=1,
        )
        return texts, scores

    def _search(
        self,
        sources: tf.RaggedTensor,
        n_best: tf.Tensor,
        ban_repetition: tf.Tensor,
        may_retry: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Runs beam search on one batch of source sentences.

        Returns the translations and their scores, each `[sentences, n_best]`, and for each sentence
        whether it is faulty: it repeats itself too much, or has a UNK that cannot be filled in.

        Args:
            may_retry: Whether a faulty translation is searched again. Only then may T5 write UNK.
        """
        config, source = self.config, sources.to_tensor()
        lengths = tf.cast(sources.row_lengths(), tf.int32)
        allow_unknown = may_retry if self._vocabulary.letter_rules else False
        max_lengths = self._vocabulary.longest_translation(lengths - 1) + 1  # Both count EOS.
        allowance = self._repetition.allowance(source)
        processors = [
            repetition_ban(self._repetition, allowance, ban_repetition),
            *self._further_processors(source, max_lengths),
        ]
        step, state = decoder_step.begin(self.models, source, self._vocabulary.writable)
        found = beam_search(
            step,
            state,
            max_lengths,
            config.beam_size,
            config.alpha,
            n_best,
            processors,
            allow_unknown,
        )
        ids = tf.reshape(found.ids[:, :n_best], [-1, tf.shape(found.ids)[2]])
        is_text = (ids > Tokenizer.EOS) | (ids == Tokenizer.UNK)
        texts = self.tokenizer.decode(tf.ragged.boolean_mask(ids, is_text))
        texts = tf.reshape(texts, [-1, n_best])
        is_faulty = self._repetition.is_repetitive(allowance, found.ids[:, 0])
        if self._vocabulary.letter_rules:
            is_faulty |= _is_unreadable(texts, found.ids[:, :n_best], source)
        return texts, found.scores[:, :n_best], is_faulty

    def _further_processors(self, source: tf.Tensor, limits: tf.Tensor) -> list[LogitsProcessor]:
        """Returns extra functions that change the log-probabilities at each step of beam search.

        There are none here. The subclass that samples overrides this method.
        """
        return []


def _is_unreadable(texts: tf.Tensor, ids: tf.Tensor, source: tf.Tensor) -> tf.Tensor:
    """Returns for each sentence whether any of its translations fails `Tokenizer.is_readable`.

    Args:
        texts: The decoded translations, `[sentences, n_best]`.
        ids: Their token ids, `[sentences, n_best, length]`.
        source: The sources' token ids, `[sentences, length]`.
    """
    wrote_unknown = tf.reduce_any(ids == Tokenizer.UNK, axis=[1, 2])
    read_unknown = tf.reduce_any(source == Tokenizer.UNK, axis=1)
    has_gap = tf.reduce_any(tf.strings.regex_full_match(texts, f"(?s).*{MISSING}.*"), axis=1)
    return wrote_unknown & (read_unknown | has_gap)


def repetition_ban(
    repetition: GraphRepetition, allowance: Allowance, is_on: tf.Tensor
) -> LogitsProcessor:
    """Returns a function that beam search applies at each step to ban tokens that would repeat.

    The function takes the next token's log-probabilities, and rules out the tokens that would
    exceed the limits in `allowance`. It changes nothing while the scalar tensor `is_on` is false.
    """

    def process(log_probs: tf.Tensor, written: tf.Tensor, sentences: tf.Tensor) -> tf.Tensor:
        def ban() -> tf.Tensor:
            of_rows = Allowance(*(tf.gather(limit, sentences) for limit in allowance))
            return repetition.ban(of_rows, log_probs, written)

        return tf.cond(is_on, ban, lambda: log_probs)

    return process


def load_for_decoding(runs: Sequence[TrainedRun]) -> tuple[list[Transformer], Tokenizer, Config]:
    """Loads the models of one or more runs, and returns them with one tokenizer and one `Config`.

    The tokenizer and the settings are the first run's, except that `max_length` is the smallest
    among the runs, since a source sentence must fit every model of an ensemble.
    """
    tune_for_decoding(max(run.config.d_model for run in runs))
    max_length = min(run.config.max_length for run in runs)
    config = dataclasses.replace(runs[0].config, max_length=max_length)
    return [run.load_model() for run in runs], runs[0].tokenizer, config
