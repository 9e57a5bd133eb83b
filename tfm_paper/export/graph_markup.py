"""Takes a sentence's markup out and puts it into the translation, with TensorFlow's own ops.

This is a simpler form of `inference/markup/`, for a SavedModel that has no Python round it. Spans
that are read as words get the same stand-ins. Tags and emoji keep their order, and each goes beside
the translation of the word that it touched.

Each method takes a single sentence, and each tensor has one entry for each of its tokens. A token
here is a span, a word, a number, a punctuation mark or a run of spaces.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfm_paper.config import Config
from tfm_paper.inference.markup.masking import FIRST_STAND_IN, STAND_IN_STEP, SYNTAX_CHARACTERS
from tfm_paper.text import span_patterns as patterns
from tfm_paper.text.graph_tokenizer import GraphTokenizer
from tfm_paper.text.languages import SIGN_BEFORE_PERCENTAGE, UNSPACED_SCRIPTS, language_code
from tfm_paper.text.punctuation import ASCII_MARKS
from tfm_paper.text.span_patterns import any_of
from tfm_paper.text.tensorflow_ops import select, split_keeping
from tfm_paper.text.tokenizer import Tokenizer

_CODE_ELEMENT = r"(?is:<!--.*?-->|<script\W.*?</script>|<style\W.*?</style>)"
_MARKUP = any_of(_CODE_ELEMENT, patterns.TAG, patterns.SPACER, patterns.EMOJI)
SPAN = any_of(_CODE_ELEMENT, patterns.CODE, patterns.EMOJI)

_WORD = rf"(?:[^\P{{L}}{UNSPACED_SCRIPTS[1:-1]}]|\p{{M}})+"
_PLAIN_TOKEN = any_of(_WORD, "[0-9]+", " +", "(?s:.)")
_WHOLE_TOKEN = any_of(SPAN, f"[0-9]*{patterns.PERCENTAGE}", "[0-9]+(?:[.,][0-9]+)+")
HALF_A_PLACEHOLDER = r"%\("
_QUOTE_ENTITY = "&(?:quot|apos|[lr][sd]quo|#3[49]|#x2[27]);"

_BROKEN = 1 << 20  # The number of faults of a translation whose markup would not work.
_BEFORE, _AT, _AFTER = range(3)  # Places relative to a token of the translation.

matches = tf.strings.regex_full_match


def contains(texts: tf.Tensor, pattern: str) -> tf.Tensor:
    return matches(texts, f"(?s:.*)(?:{pattern})(?s:.*)")


def with_percent_doubled(lines: tf.Tensor, translations: tf.Tensor) -> tf.Tensor:
    """Doubles the percent signs in the translations `[batch, n]` of lines that are format strings.

    Such a line has a placeholder like `%s`, and no plain `%`.
    """
    texts = tf.concat([lines[:, None], translations], axis=1)
    split = split_keeping(tf.reshape(texts, [-1]), _WHOLE_TOKEN)
    tokens, text_of_token = split.values, split.value_rowids()
    is_plain = ~matches(tokens, SPAN)

    def line_has(flags: tf.Tensor) -> tf.Tensor:
        counts = tf.math.unsorted_segment_sum(
            tf.cast(flags, tf.int32), text_of_token, tf.size(texts)
        )
        return tf.reshape(counts, tf.shape(texts))[:, :1] > 0

    is_format = line_has(matches(tokens, patterns.PRINTF)) & ~line_has(
        is_plain & contains(tokens, "%")
    )
    doubled = tf.where(is_plain, tf.strings.regex_replace(tokens, "%", "%%"), tokens)
    joined = tf.strings.unsorted_segment_join(doubled, text_of_token, tf.size(texts))
    return tf.where(is_format, tf.reshape(joined, tf.shape(texts))[:, 1:], translations)


class _Masked(NamedTuple):
    tokens: tf.Tensor
    shown: tf.Tensor  # What the model sees of each token.
    is_stand_in: tf.Tensor
    is_markup: tf.Tensor  # A tag, an emoji or the like, which the model does not see.


class GraphMarkup:
    """Masks sentences and restores their markup, inside a graph.

    Args:
        attend: Returns the attention for padded ids. `cross_attention` makes such a function.
    """

    def __init__(
        self,
        vocabulary: Tokenizer,
        tokenizer: GraphTokenizer,
        config: Config,
        attend: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    ) -> None:
        self._vocabulary = vocabulary
        self._tokenizer = tokenizer
        self._config = config
        self._attend = attend
        self._lacking_marks = {
            mark: plain
            for mark, plain in ASCII_MARKS.items()
            if Tokenizer.UNK in vocabulary.encode_bare(mark)
        }

    def may_have_spans(self, texts: tf.Tensor) -> tf.Tensor:
        """Returns for each of many sources whether it has anything to hide from the model."""
        return contains(texts, SPAN) | self._would_be_lost(texts)

    def mask(self, sentence: tf.Tensor) -> tf.Tensor:
        """Returns the text that the model is to translate."""
        text = tf.strings.strip(tf.strings.reduce_join(self._masked(sentence).shown))
        return tf.strings.regex_replace(text, " {2,}([.,!?])", r"\1")  # Where an emoji was.

    def restore(self, sentence: tf.Tensor, translation: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns a translation with its source's spans, and the number of stand-ins it had lost.

        If the spans would not work, the result is the source itself, and the number is very large.
        """
        source = self._masked(sentence)
        target = _split(self._cleaned(translation, source), _PLAIN_TOKEN)
        spans = select(source.tokens, source.is_stand_in)
        stand_ins = tf.strings.strip(select(source.shown, source.is_stand_in))
        is_copy = stand_ins[:, None] == target  # `[stand-ins, target tokens]`
        was_copied = tf.reduce_any(is_copy, axis=1)

        # A span replaces the first copy of its stand-in, or else goes where the attention says.
        links = self._links(source, target)
        copied_at = tf.argmax(tf.cast(is_copy, tf.int32), axis=1, output_type=tf.int32)
        at = tf.where(was_copied, copied_at, select(links, source.is_stand_in))
        span_places = _place(at, tf.where(was_copied, _AT, _BEFORE))
        links = tf.tensor_scatter_nd_update(links, tf.where(source.is_stand_in), at)
        markup, markup_places = _place_markup(source, links, tf.size(target))

        indices = tf.range(tf.size(target))
        escape_places = select(markup_places, matches(markup, r"\\."))
        precedes_escape = tf.reduce_any(_place(indices + 1, _BEFORE) == escape_places[:, None], 0)
        is_replaced = tf.reduce_any(is_copy, axis=0) | (precedes_escape & (target == " "))
        words = tf.where(is_replaced, "", target)
        places = tf.concat([markup_places, span_places, _place(indices, _AT)], 0)
        order = tf.argsort(places, stable=True)

        def joined(spans: tf.Tensor) -> tf.Tensor:
            parts = tf.gather(tf.concat([markup, spans, words], 0), order)
            return tf.strings.strip(tf.strings.reduce_join(parts))

        tight = joined(tf.where(was_copied, spans, spans + " "))
        spaced = joined(" " + spans + " ")  # So that no link runs into a word.
        restored = tf.where(self._has_same_spans(sentence, tight), tight, spaced)

        positional_places = select(span_places, contains(spans, patterns.POSITIONAL))
        is_in_order = tf.reduce_all(positional_places[:-1] <= positional_places[1:])
        works = is_in_order & self._has_same_spans(sentence, restored) & (tf.size(target) > 1)
        lost = tf.reduce_sum(tf.cast(~was_copied, tf.int32))
        return tf.where(works, restored, sentence), tf.where(works, lost, _BROKEN)

    def _masked(self, sentence: tf.Tensor) -> _Masked:
        tokens = _tokenize(sentence)
        is_markup = matches(tokens, _MARKUP) & ~_are_metavariables(tokens)
        is_hidden = _are_spans(tokens, self._config.source_lang) | self._would_be_lost(tokens)
        is_stand_in = is_hidden & ~is_markup

        # Neighbours such as `%d%%` become one token, so that a translation cannot part them.
        starts_token = ~(is_stand_in & _previous(is_stand_in))
        merged = tf.cumsum(tf.cast(starts_token, tf.int32)) - 1
        tokens = tf.strings.unsorted_segment_join(tokens, merged, merged[-1] + 1)
        is_markup, is_stand_in = select(is_markup, starts_token), select(is_stand_in, starts_token)

        taken = _split(sentence, "[0-9]+")
        numbers = FIRST_STAND_IN + STAND_IN_STEP * tf.range(tf.size(tokens) + tf.size(taken))
        unused = _without(tf.strings.as_string(numbers), taken)
        stand_ins = tf.gather(unused, tf.cumsum(tf.cast(is_stand_in, tf.int32), exclusive=True))
        shown = tf.where(is_stand_in, stand_ins, self._with_known_marks(tokens))
        is_tag = matches(tokens, "(?s)[<{].*")
        shown = tf.where(is_markup, tf.where(is_tag, "", " "), shown)
        return _Masked(tokens, _with_numbers_apart(shown, is_stand_in), is_stand_in, is_markup)

    def _with_known_marks(self, texts: tf.Tensor) -> tf.Tensor:
        for mark, plain in self._lacking_marks.items():
            texts = tf.strings.regex_replace(texts, mark, plain)
        return texts

    def _would_be_lost(self, texts: tf.Tensor) -> tf.Tensor:
        """Whether each text has something that is no span, but that this model cannot copy.

        For a pretrained model, that is a character which its vocabulary lacks. One that is trained
        here reads everything, but has seen few decimals, and would write `19.99` as `1999`.
        """
        if not (self._vocabulary.marian or self._vocabulary.t5):
            return contains(texts, "[0-9][.,](?:[0-9]{1,2}(?:[^0-9]|$)|[0-9]{4})")
        _, ids = self._tokenizer.encode(self._with_known_marks(texts))
        return tf.reduce_any(ids == Tokenizer.UNK, axis=1)

    def _cleaned(self, translation: tf.Tensor, source: _Masked) -> tf.Tensor:
        """Removes markup that the model has made up, and a stray `{` or `<` beside real markup."""
        tokens = _split(translation, _WHOLE_TOKEN)
        is_invented = _are_spans(tokens, self._config.target_lang)
        is_invented &= ~matches(tokens, patterns.LITERAL)
        # The model has only copied the `<37>` that stands for `<ann@example.org>`.
        shown = _split(tf.strings.reduce_join(source.shown), "[<{][0-9]+[>}]")
        is_invented &= ~tf.reduce_any(tokens[:, None] == shown, axis=1)
        text = tf.strings.reduce_join(tf.where(is_invented, " ", tokens))
        has_percent = tf.reduce_any(contains(source.shown, "%"))
        text = tf.where(has_percent, text, tf.strings.regex_replace(text, HALF_A_PLACEHOLDER, "("))
        has_syntax = tf.reduce_any(
            (source.is_stand_in | source.is_markup) & matches(source.tokens, "(?s)[%{<].*")
        )
        for character in SYNTAX_CHARACTERS:
            is_in_prose = tf.reduce_any(contains(source.shown, f"[{character}]"))
            without = tf.strings.regex_replace(text, f"[{character}]", " ")
            text = tf.where(has_syntax & ~is_in_prose, without, text)
        # The space at the end makes sure that there is a token.
        return tf.strings.strip(tf.strings.regex_replace(text, " +", " ")) + " "

    def _links(self, source: _Masked, target: tf.Tensor) -> tf.Tensor:
        """Returns for each source token the index of the target token that attends to it most."""
        prefix = tf.constant(self._vocabulary.prefix, tf.int32)
        room = self._config.max_length - prefix.shape[0] - 1
        source_ids, source_ends = self._encode(source.shown, room, target=False)
        target_ids, target_ends = self._encode(target, room, target=True)
        ids = tf.concat([prefix, source_ids], 0)[None], target_ids[None]
        attention = self._attend(*ids)[0, :, prefix.shape[0] :]
        best_pieces = tf.argmax(tf.pad(attention, [[0, 1], [0, 0]]), axis=0)  # A row for EOS.

        starts = tf.cumsum(tf.strings.length(source.shown), exclusive=True)
        first_pieces = tf.searchsorted(source_ends[:-1], starts, side="right")
        ends_in_target = tf.gather(target_ends, tf.gather(best_pieces, first_pieces))
        token_ends = tf.cumsum(tf.strings.length(target))
        links = tf.searchsorted(token_ends[:-1], ends_in_target)
        return links + tf.cast(matches(tf.gather(target, links), " +"), tf.int32)

    def _encode(self, tokens: tf.Tensor, room: int, target: bool) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the ids of a text's first pieces and of EOS, and the byte at which each ends."""
        text = tf.strings.reduce_join(tokens)
        ids, ends = self._tokenizer.encode_with_ends(text, target)
        last = tf.strings.length(text)[None]
        return tf.concat([ids[:room], [Tokenizer.EOS]], 0), tf.concat([ends[:room], last], 0)

    def _has_same_spans(self, sentence: tf.Tensor, translation: tf.Tensor) -> tf.Tensor:
        """Whether a translation has just its source's spans, with its tags and `%s` in order."""
        wanted, found = (_split(text, _WHOLE_TOKEN) for text in (sentence, translation))
        wanted = select(wanted, _are_spans(wanted, self._config.source_lang))
        is_harmless = matches(found, any_of(patterns.LITERAL, "%[0-9]+"))
        is_wanted = tf.reduce_any(found[:, None] == wanted, axis=1)
        found = select(found, is_wanted | (_are_spans(found, "") & ~is_harmless))

        def positional(spans: tf.Tensor) -> tf.Tensor:
            is_positional = contains(spans, f"<|{patterns.POSITIONAL}")
            return tf.strings.reduce_join(select(spans, is_positional))

        has_no_other = tf.size(_without(found, wanted)) == 0
        is_complete = tf.size(found) == tf.size(wanted)
        return has_no_other & is_complete & (positional(found) == positional(wanted))


def _place(token: tf.Tensor, side: int | tf.Tensor) -> tf.Tensor:
    """Returns a number for a place before, at or after a token. Sorting these orders a text."""
    return 3 * token + side


def _place_markup(
    source: _Masked, links: tf.Tensor, length: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns a sentence's tags and emoji, and a place in its translation for each.

    Markup that is outside the source's words stays outside, with the spaces that it has there.
    """
    is_word = ~(source.is_markup | matches(source.tokens, " +"))
    words_before = tf.cumsum(tf.cast(is_word, tf.int32), exclusive=True)
    word_links = tf.pad(select(links, is_word), [[1, 1]])
    is_first, is_last = words_before == 0, words_before == tf.size(word_links) - 2

    is_emoji = matches(source.tokens, patterns.EMOJI)
    follows_a_word = is_emoji | matches(source.tokens, r"</.*|\{\\[ibus]0\}")
    after_previous = _place(tf.gather(word_links, words_before), _AFTER)
    before_next = _place(tf.gather(word_links, words_before + 1), _BEFORE)
    places = tf.where(follows_a_word, after_previous, before_next)
    end = _place(length - 1, _BEFORE)  # The last token is the space that `_cleaned` adds.
    places = tf.where(is_first, -1, tf.where(is_last, end + 1, tf.minimum(places, end)))

    is_outside = (is_first | is_last) & ~is_word
    texts = tf.where(is_emoji & ~is_outside, " " + source.tokens, source.tokens)
    is_kept = source.is_markup | is_outside
    # Sorting keeps the source's order, and so the tags nest as they did.
    return select(texts, is_kept), tf.sort(select(places, is_kept))


def _with_numbers_apart(shown: tf.Tensor, is_stand_in: tf.Tensor) -> tf.Tensor:
    """Puts a space between a stand-in and a digit that would touch it."""
    is_visible = shown != ""
    visible, is_stand_in = select(shown, is_visible), select(is_stand_in, is_visible)
    touches = matches(visible, "[0-9].*") & _previous(matches(visible, ".*[0-9]"))
    needs_space = touches & (is_stand_in | _previous(is_stand_in))
    spaced = tf.where(needs_space, " " + visible, visible)
    return tf.tensor_scatter_nd_update(shown, tf.where(is_visible), spaced)


def _are_metavariables(tokens: tf.Tensor) -> tf.Tensor:
    """Marks the tags that are really words, as `<file>` is in `git add <file>`."""
    has_closing_tags = tf.reduce_any(matches(tokens, "</.*"))
    touches_word = tf.roll(matches(tokens, r"(?s)[\p{L}0-9].*"), -1, axis=0)
    touches_word &= tf.range(tf.size(tokens)) < tf.size(tokens) - 1
    return matches(tokens, patterns.METAVARIABLE) & ~(has_closing_tags | touches_word)


def _are_spans(tokens: tf.Tensor, language: str) -> tf.Tensor:
    has_sign_first = language_code(language) in SIGN_BEFORE_PERCENTAGE
    prose = any_of(_QUOTE_ENTITY, "%[0-9]+") if has_sign_first else _QUOTE_ENTITY
    return matches(tokens, SPAN) & ~matches(tokens, prose)


def _tokenize(sentence: tf.Tensor) -> tf.Tensor:
    """Splits a sentence at its spans first, since one can start in the middle of a word."""
    parts = _split(sentence, _WHOLE_TOKEN)
    is_whole = matches(parts, _WHOLE_TOKEN)
    tokens = split_keeping(tf.where(is_whole, "x", parts), _PLAIN_TOKEN)  # An x stays one token.
    part = tokens.value_rowids()
    return tf.where(tf.gather(is_whole, part), tf.gather(parts, part), tokens.values)


def _split(text: tf.Tensor, pattern: str) -> tf.Tensor:
    return split_keeping(text[None], pattern).values


def _without(texts: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.ListDiff(x=texts, y=others).out


def _previous(flags: tf.Tensor) -> tf.Tensor:
    """Returns for each entry the one before it, and false for the first."""
    return tf.concat([[False], flags], 0)[:-1]
