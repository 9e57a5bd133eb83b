"""The one text-to-text graph, which validation, `translate` and the SavedModel share."""

from collections.abc import Sequence

import tensorflow as tf

from tfm_paper.config import Config
from tfm_paper.config.settings import EXTRA_LENGTH
from tfm_paper.inference import decoder_step, engines
from tfm_paper.inference.engines import Budget, Hypothesis
from tfm_paper.inference.engines.threads import in_threads, tune_for_decoding
from tfm_paper.inference.graph_loops import GraphLoops
from tfm_paper.inference.scoring import Scorer
from tfm_paper.inference.search import Hypotheses, State, Step, beam_search
from tfm_paper.layers import kernels
from tfm_paper.model import Transformer
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.text import graph_case
from tfm_paper.text.characters import BLANKS, INVISIBLE, LINE_BREAKS, ODD_SPACES
from tfm_paper.text.languages import joiner
from tfm_paper.text.tensorflow_ops import normalize_utf8
from tfm_paper.text.tokenizer import Tokenizer

_COUNT = tf.TensorSpec([], tf.int32)
INPUTS = (
    tf.TensorSpec([None], tf.string),
    _COUNT,
    tf.TensorSpec([], tf.bool),
    Budget(_COUNT, _COUNT),
)


class TranslationGraph:
    """Tokenizer, beam search and detokenizer in one function that is traced once. An `Engine`."""

    def __init__(
        self,
        models: Sequence[Transformer],
        tokenizer: Tokenizer,
        config: Config,
        batch_size: int | None = None,
    ) -> None:
        self.models, self.config = models, config
        self.budget = Budget.of(batch_size, config.beam_size, kernels.accelerator() == "GPU")
        self.tokenizer, self.log_probabilities = tokenizer.in_graph(), Scorer(models)
        self._loops, self._unicode_form = GraphLoops(tokenizer), tokenizer.unicode_form
        self.translate = tf.function(self.run, input_signature=INPUTS, autograph=False)

    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        engines.check_n_best(n_best, self.config.beam_size)
        translate = self.translate.get_concrete_function()
        search = tf.nest.map_structure(tf.constant, (n_best, self.config.stop_loops, self.budget))
        return in_threads(lambda x: translate(tf.constant(x, tf.string), *search), texts)

    def run(
        self, text: tf.Tensor, n_best: tf.Tensor, stop_loops: tf.Tensor, budget: Budget
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Maps strings `[batch]` to translations and their scores, each `[batch, n_best]`."""
        source = text = _one_line(_normalized(text, self._unicode_form))
        if self.config.recase:
            source, capitals = graph_case.recase(text, self.tokenizer)
        parts, owners = self._cut(*self.tokenizer.encode(source))
        translations, scores = self._search_in_batches(parts, n_best, stop_loops, budget)

        count, between = tf.size(text), joiner(self.config.target_lang)
        joined = _one_line(tf.strings.unsorted_segment_join(translations, owners, count, between))
        if self.config.recase:
            upper = graph_case.in_capitals(tf.reshape(joined, [-1]))
            joined = tf.where(capitals[:, None], tf.reshape(upper, [count, n_best]), joined)
        # A model can write nothing but spaces. The source is then more use than an empty line.
        joined = tf.where(joined == "", text[:, None], joined)
        return joined, tf.math.unsorted_segment_sum(scores, owners, count)

    def _cut(
        self, tags: tf.RaggedTensor, ids: tf.RaggedTensor
    ) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """Cuts texts into parts that the model can take: none for a blank text, one for most.

        Returns the parts `[parts, (length)]`, each with its tag and EOS, and its text's index.
        """
        owners, lengths = ids.value_rowids(), ids.row_lengths()
        place = tf.ragged.range(lengths).values
        pieces = self.tokenizer.to_pieces(ids.values)
        opens_word = (place == 0) | tf.strings.regex_full_match(pieces, "▁.*")
        word = tf.cumsum(tf.cast(opens_word, tf.int64)) - 1
        in_word = place - tf.gather(tf.boolean_mask(place, opens_word), word)
        # Each word goes to the part in which it starts.
        max_length, longest_word = self.config.max_length, engines.LONGEST_WORD
        part = (place - in_word % longest_word) // (max_length - longest_word)
        part = tf.where(tf.gather(lengths, owners) < max_length, tf.zeros_like(part), part)
        starts = tf.where((place == 0) | (part != tf.roll(part, 1, axis=0)))[:, 0]
        parts = tf.RaggedTensor.from_row_starts(ids.values, starts, validate=False)
        ends = tf.fill([tf.size(starts), 1], Tokenizer.EOS)
        owners = tf.gather(owners, starts)
        return tf.concat([tf.gather(tags, owners), parts, ends], 1), owners

    def _search_in_batches(
        self, parts: tf.RaggedTensor, n_best: tf.Tensor, stop_loops: tf.Tensor, budget: Budget
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Translates parts of similar length together. Returns `[parts, n_best]` in their order."""
        lengths = tf.cast(parts.row_lengths(), tf.int32)

        def translate_batch(waiting: tf.Tensor, new: tf.Tensor, *results: tf.Tensor) -> tuple:
            """The first `new` of the `waiting` parts have had no search. The others have looped."""
            longest = tf.maximum(lengths[waiting[0]], budget.shortest)
            size, again = tf.maximum(budget.pieces // longest, 1), new <= 0
            size = tf.where(again, size, tf.minimum(size, new))
            rows = waiting[:size]
            *found, loops = self._search(
                tf.gather(parts, rows).to_tensor(), tf.gather(lengths, rows), n_best, again
            )
            filled = map(tf.tensor_scatter_nd_update, results, [rows[:, None]] * 2, found)
            looped = rows[loops & stop_loops & ~again]
            return tf.concat([waiting[size:], looped], 0), new - size, *filled

        order = tf.argsort(lengths, direction="DESCENDING", stable=True)
        shape = [tf.size(order), n_best]
        *_, texts, scores = tf.while_loop(
            lambda waiting, *_: tf.size(waiting) > 0,
            translate_batch,
            (order, tf.size(order), tf.zeros(shape, tf.string), tf.zeros(shape)),
            shape_invariants=tuple(tf.TensorShape([None] * rank) for rank in (1, 0, 2, 2)),
            parallel_iterations=1,
        )
        return texts, scores

    def _search(
        self, source: tf.Tensor, lengths: tf.Tensor, n_best: tf.Tensor, ban_loops: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns translations and scores, and for each sentence whether its best one loops."""
        beam_size, allowed = self.config.beam_size, self._loops.allowed(source)
        step, state = decoder_step.begin(self.models, source)
        step = self._loops.guarded(step, beam_size, ban_loops)
        state = self._loops.remembering(state, allowed, beam_size)
        found = self._decode(step, state, source, lengths + EXTRA_LENGTH, n_best)
        ids = tf.reshape(found.ids[:, :n_best], [-1, tf.shape(found.ids)[2]])
        texts = self.tokenizer.decode(tf.ragged.boolean_mask(ids, ids > Tokenizer.EOS))
        loops = self._loops.found_in(found.ids[:, 0], allowed)
        return tf.reshape(texts, [-1, n_best]), found.scores[:, :n_best], loops

    def _decode(
        self, step: Step, state: State, source: tf.Tensor, limits: tf.Tensor, n_best: tf.Tensor
    ) -> Hypotheses:
        return beam_search(step, state, limits, self.config.beam_size, self.config.alpha, n_best)


def load_graph(runs: Sequence[TrainedRun], batch_size: int | None = None) -> TranslationGraph:
    """Returns the graph of one run, or of an ensemble."""
    return TranslationGraph(*load_for_decoding(runs), batch_size)


def load_for_decoding(runs: Sequence[TrainedRun]) -> tuple[list[Transformer], Tokenizer, Config]:
    tune_for_decoding(max(run.config.d_model for run in runs))
    config = engines.ensemble_config([run.config for run in runs])
    return [run.load_model() for run in runs], runs[0].tokenizer, config


def _normalized(text: tf.Tensor, form: str) -> tf.Tensor:
    """`Tokenizer.normalize` inside the graph, for any bytes."""
    text = tf.strings.regex_replace(
        tf.strings.unicode_transcode(text, "UTF-8", "UTF-8"), INVISIBLE, ""
    )
    return normalize_utf8(tf.strings.regex_replace(text, ODD_SPACES, " "), form)


def _one_line(text: tf.Tensor) -> tf.Tensor:
    """`text.one_line` inside the graph, for any bytes."""
    text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8")
    text = tf.strings.regex_replace(text, LINE_BREAKS, " ")
    return tf.strings.regex_replace(text, f"^{BLANKS}+|{BLANKS}+$", "")
