"""Translates lines of real text inside a graph, for a SavedModel that has no Python round it.

This is a simpler form of `inference/lines.py`. A line is cut into segments, each of which is a
sentence or a block-level tag. A segment without words is copied, as are the spaces at its edges.
"""

from collections.abc import Callable

import tensorflow as tf

from tfm_paper.config import Config
from tfm_paper.export.graph_markup import (
    HALF_A_PLACEHOLDER,
    SPAN,
    GraphMarkup,
    contains,
    matches,
    with_percent_doubled,
)
from tfm_paper.text import span_patterns as patterns
from tfm_paper.text.characters import BLANKS
from tfm_paper.text.graph_tokenizer import GraphTokenizer
from tfm_paper.text.languages import (
    ORDINAL,
    TITLE_OF_A_PERSON,
    WITH_ORDINAL_DOTS,
    joiner,
    language_code,
)
from tfm_paper.text.span_patterns import any_of
from tfm_paper.text.tensorflow_ops import select, split_keeping

# Maps sentences `[batch]` and a number n to translations and their scores, each `[batch, n]`.
Search = Callable[[tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]

_CLOSING = r"""(?:["'”’“»«)\]」』）]|</\w+>)*"""
_SENTENCE_END = any_of(
    rf"[.!?…؟।]+{_CLOSING}(?:{BLANKS}|\\[nN])+", rf"[。！？]+{_CLOSING}{BLANKS}*"
)
_ABBREVIATION = any_of(
    rf"\b{TITLE_OF_A_PERSON}\.",
    r"\b(?:[A-Z]|Nr?|No|Jr|Sr|Inc|Ltd|Co|Corp|Fig|Abb|vs|bzw|ca|ggf|vgl|inkl)\.",
    r"[ .][a-z]\.",  # As in `5 a.m.` and `z. B.`
)
_BLOCK_TAG = rf"(?is:</?(?:{'|'.join(sorted(patterns.BLOCK_TAG_NAMES))})[\s/>].*)"


class GraphLines:
    """Translates lines: splits them into sentences, and keeps their markup and edge spaces."""

    def __init__(self, markup: GraphMarkup, tokenizer: GraphTokenizer, config: Config) -> None:
        self._markup = markup
        self._tokenizer = tokenizer
        self._config = config

    def translate(
        self, text: tf.Tensor, n_best: tf.Tensor, search: Search
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Maps strings `[batch]` to translations and their scores, each `[batch, n_best]`.

        A line's k-th translation is made of the k-th translation of each of its sentences.
        """
        text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8")
        language_tags, text = self._tokenizer.split_tag(text)
        text = tf.where(language_tags == "", text, tf.strings.strip(text))
        text = tf.strings.regex_replace(text, f"^{BLANKS}+$", "")
        segments, lines, is_followed = self._segments(text)

        leading = tf.strings.regex_replace(segments, f"(?s)^({BLANKS}*).*", r"\1")
        content = tf.strings.regex_replace(segments, f"^{BLANKS}+|{BLANKS}+$", "")
        after_content = tf.strings.length(leading) + tf.strings.length(content)
        trailing = tf.strings.substr(segments, after_content, tf.strings.length(segments))
        has_words = contains(tf.strings.regex_replace(content, SPAN, ""), r"\p{L}")

        tags = select(tf.gather(language_tags, lines), has_words)
        translations, scores = self._sentences(select(content, has_words), tags, n_best, search)
        copies = tf.repeat(content[:, None], n_best, axis=1)
        translations = tf.tensor_scatter_nd_update(copies, tf.where(has_words), translations)

        # Chinese needs no space between sentences, unless a link or the like would run on.
        has_full_stop = matches(translations, "(?s).*[。！？][”」』]?")
        space = tf.where(has_full_stop, joiner(self._config.target_lang), " ")
        is_followed &= ~matches(content, r"(?s).*\\[nN]")
        trailing = tf.where(is_followed[:, None], space, trailing[:, None])
        leading = tf.broadcast_to(leading[:, None], tf.shape(translations))
        texts = tf.strings.join([leading, translations, trailing])
        return (
            with_percent_doubled(
                text, tf.strings.unsorted_segment_join(texts, lines, tf.size(text))
            ),
            tf.math.unsorted_segment_sum(scores, select(lines, has_words), tf.size(text)),
        )

    def _segments(self, text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Cuts lines `[batch]` into segments.

        Returns:
            The segments, the index of each one's line, and whether each is a sentence that another
            follows directly.
        """
        no_end = [SPAN, _ABBREVIATION]
        if language_code(self._config.source_lang) in WITH_ORDINAL_DOTS:
            no_end.append(rf"\b{ORDINAL}")
        split = split_keeping(text, any_of(*no_end, _SENTENCE_END))
        parts, lines = split.values, split.value_rowids()

        def of_next(values: tf.Tensor) -> tf.Tensor:
            return tf.roll(values, -1, axis=0)

        ends_line = tf.range(tf.size(parts, tf.int64)) + 1 == tf.gather(split.row_limits(), lines)
        is_block_tag = matches(parts, _BLOCK_TAG)
        ends_block = ends_line | is_block_tag | of_next(is_block_tag)
        starts_sentence = ~matches(parts, r"(?s)\p{Ll}.*")
        ends_sentence = matches(parts, _SENTENCE_END) & of_next(starts_sentence) & ~ends_block

        is_last = ends_block | ends_sentence
        segment = tf.cumsum(tf.cast(is_last, tf.int32), exclusive=True)
        count = tf.reduce_sum(tf.cast(is_last, tf.int32))
        segments = tf.strings.unsorted_segment_join(parts, segment, count)
        return segments, select(lines, is_last), select(ends_sentence, is_last)

    def _sentences(
        self, sentences: tf.Tensor, language_tags: tf.Tensor, n_best: tf.Tensor, search: Search
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns `n_best` translations of each sentence, with its markup, and their scores."""
        has_spans = self._markup.may_have_spans(sentences)
        masked = tf.map_fn(self._markup.mask, select(sentences, has_spans))
        masked = tf.tensor_scatter_nd_update(sentences, tf.where(has_spans), masked)
        # With the whole beam, a translation that keeps its stand-ins can be preferred.
        n = tf.where(tf.reduce_any(has_spans), self._config.beam_size, n_best)
        translations, scores = search(language_tags + masked, n)

        is_due = has_spans[:, None] | contains(translations, any_of(SPAN, HALF_A_PLACEHOLDER))
        due = tf.where(is_due)
        restored, faults = tf.map_fn(
            lambda pair: self._markup.restore(*pair),
            (tf.gather(sentences, due[:, 0]), tf.gather_nd(translations, due)),
            fn_output_signature=(tf.TensorSpec([], tf.string), tf.TensorSpec([], tf.int32)),
        )
        translations = tf.tensor_scatter_nd_update(translations, due, restored)
        faults = tf.tensor_scatter_nd_update(tf.zeros_like(is_due, tf.int32), due, faults)

        # Only the translations with the fewest faults are kept, and the last of them is repeated.
        is_best = faults == tf.reduce_min(faults, axis=1, keepdims=True)
        last = tf.reduce_sum(tf.cast(is_best, tf.int32), axis=1, keepdims=True) - 1
        ranks = tf.minimum(tf.range(n_best), last)
        chosen = tf.gather(tf.argsort(faults, stable=True), ranks, batch_dims=1)
        return tuple(tf.gather(x, chosen, batch_dims=1) for x in (translations, scores))
