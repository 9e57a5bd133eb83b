"""Truecasing: turns a line in capitals or in Title Case into the case that its words usually have.

A word's usual case is taken to be the spelling that needs the fewest subword tokens. The same logic
is written twice: in Python, and as TensorFlow ops for the exported SavedModel.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import regex

from tfm_paper.text import lazy_tensorflow as tf
from tfm_paper.text.languages import TITLE_OF_A_PERSON
from tfm_paper.text.span_patterns import CODE
from tfm_paper.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from tfm_paper.text.graph_tokenizer import GraphTokenizer

_WORD = r"\p{L}[\p{L}\p{M}]*"
_CAPITALISED = r"\p{Lu}[\p{Ll}\p{M}]*"
_CAPITALS = r"(?:\p{Lu}[\p{M}ß]*){4,}"  # All of a line's letters. Fewer are an abbreviation.
_SMALL_WORD = r"\p{Ll}{1,3}"  # Titles leave words such as "of" and "the" in lower case.
_MOST_PIECES = 3  # A word of a title that takes more in lower case is probably a name.
_SHORT_LINE = 3  # Words. Such a line may be nothing but acronyms, or a name.
_LETTERS_A_PIECE = 3  # An ordinary word has at least so many, and an acronym is spelt out.
_PERSON = rf"{TITLE_OF_A_PERSON}\.? .*"
# TensorFlow's splitting cannot see what came before a match, so Python's must not look either.
_MARKUP = CODE.replace(r"\b", "").replace(r"\B", "")

_WORDS_OUTSIDE_MARKUP = regex.compile(f"{_MARKUP}(*SKIP)(*FAIL)|{_WORD}")
_ALL_CAPITALS = regex.compile(_CAPITALS)


def in_capitals(text: str) -> str:
    """Returns the text in upper case, except for its placeholders, tags and links."""
    return with_words(text, lambda word: word.replace("ß", "ẞ").upper())


def is_in_capitals(text: str) -> bool:
    return _are_capitals(_WORDS_OUTSIDE_MARKUP.findall(text))


class Recaser:
    """A callable that restores ordinary letter case to a line in capitals or in Title Case.

    "THE CAT IS IN PARIS" might become "The cat is in Paris". Any other line is returned unchanged,
    and so is a short one of acronyms or names, such as "IBM PC" or "Mr. Brown".
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._pieces = functools.lru_cache(1 << 16)(lambda word: len(tokenizer.encode_bare(word)))

    def __call__(self, text: str) -> str:
        words = _WORDS_OUTSIDE_MARKUP.findall(text)
        capitals = self._are_shouted(words)
        if not (capitals or (_are_a_title(words) and not self._is_a_name(text, words))):
            return text
        usual = (self._usual(word, capitals, first=place == 0) for place, word in enumerate(words))
        return with_words(text, lambda _: next(usual))

    def is_shouted(self, text: str) -> bool:
        """Whether a line has ordinary words in capitals, so that its translation should too."""
        return self._are_shouted(_WORDS_OUTSIDE_MARKUP.findall(text))

    def _are_shouted(self, words: list[str]) -> bool:
        long_words = (word for word in words if len(word) >= _LETTERS_A_PIECE)
        is_short = len(words) <= _SHORT_LINE
        return _are_capitals(words) and (not is_short or any(map(self._is_ordinary, long_words)))

    def _is_a_name(self, text: str, words: list[str]) -> bool:
        if len(words) > _SHORT_LINE:
            return False
        is_mostly_ordinary = 2 * sum(map(self._is_ordinary, words)) > len(words)
        return bool(regex.fullmatch(_PERSON, text)) or not is_mostly_ordinary

    def _is_ordinary(self, word: str) -> bool:
        pieces = min(self._pieces(word.lower()), self._pieces(word[0] + word[1:].lower()))
        return pieces <= max(len(word) // _LETTERS_A_PIECE, 1)

    def _usual(self, word: str, capitals: bool, first: bool) -> str:
        if not (capitals or regex.fullmatch(_CAPITALISED, word)):
            return word
        forms = [word[0] + word[1:].lower(), word]
        if not first and (capitals or self._pieces(word.lower()) <= _MOST_PIECES):
            forms.insert(0, word.lower())
        return min(forms, key=self._pieces)


def with_words(text: str, change: Callable[[str], str]) -> str:
    """Applies `change` to each word, and leaves placeholders, tags and links as they are."""
    return _WORDS_OUTSIDE_MARKUP.sub(lambda word: change(word[0]), text)


def _are_capitals(words: list[str]) -> bool:
    return bool(_ALL_CAPITALS.fullmatch("".join(words)))


def _are_a_title(words: list[str]) -> bool:
    small = [word for word in words if not word[0].isupper()]
    return 2 * len(small) <= len(words) and all(regex.fullmatch(_SMALL_WORD, w) for w in small)


def in_capitals_in_graph(text: tf.Tensor) -> tf.Tensor:
    """Applies `in_capitals` to each string of a tensor `[batch]`."""
    words = _GraphWords(text)
    upper = tf.strings.upper(tf.strings.regex_replace(words.texts, "ß", "ẞ"), "utf-8")
    return words.replaced_with(upper)


def recase_in_graph(text: tf.Tensor, tokenizer: GraphTokenizer) -> tuple[tf.Tensor, tf.Tensor]:
    """Restores ordinary letter case to strings in capitals or Title Case, with TensorFlow ops.

    Returns the new strings, and whether each was shouted, as `Recaser.is_shouted` says. Both have
    the shape of `text`, which is `[batch]`.
    """
    matches = tf.strings.regex_full_match
    words = _GraphWords(text)
    word, line = words.texts, words.lines  # These have an entry for each word of all the lines.
    word_counts = words.count(tf.ones_like(word, tf.bool))
    letters = tf.strings.unsorted_segment_join(word, line, tf.size(text))
    is_capitals = matches(letters, _CAPITALS)
    is_small = ~matches(word, r"\p{Lu}.*")
    is_title = 2 * words.count(is_small) <= word_counts
    is_title &= words.count(is_small & ~matches(word, _SMALL_WORD)) == 0

    # Blanking the words of all other lines spares the work of tokenizing them.
    lower, capitalised, pieces = _forms(
        tf.where(tf.gather(is_capitals | is_title, line), word, ""), tokenizer
    )
    most_pieces = tf.strings.length(word, "UTF8_CHAR") // _LETTERS_A_PIECE
    is_ordinary = tf.minimum(pieces[0], pieces[1]) <= tf.maximum(most_pieces, 1)
    is_long = word_counts > _SHORT_LINE
    is_capitals &= is_long | (words.count(is_ordinary & (most_pieces > 0)) > 0)
    is_title &= is_long | ((2 * words.count(is_ordinary) > word_counts) & ~matches(text, _PERSON))

    capitals = tf.gather(is_capitals, line)
    is_first = tf.range(tf.size(word)) == tf.gather(tf.cumsum(word_counts, exclusive=True), line)
    may_be_lower = ~is_first & (capitals | (pieces[0] <= _MOST_PIECES))
    is_lower = may_be_lower & (pieces[0] <= tf.minimum(pieces[1], pieces[2]))
    usual = tf.where(is_lower, lower, tf.where(pieces[1] <= pieces[2], capitalised, word))
    changes = capitals | (tf.gather(is_title, line) & matches(word, _CAPITALISED))
    return words.replaced_with(tf.where(changes, usual, word)), is_capitals


def _forms(
    word: tf.Tensor, tokenizer: GraphTokenizer
) -> tuple[tf.Tensor, tf.Tensor, list[tf.Tensor]]:
    """Returns words in lower case and capitalised, and three counts of each one's pieces.

    The counts are for those two forms, and for the word as it is.
    """
    initial = tf.strings.regex_replace(word, "^(.)(.*)", r"\1")
    rest = tf.strings.regex_replace(word, "^(.)(.*)", r"\2")
    lower, capitalised = tf.strings.lower(word, "utf-8"), initial + tf.strings.lower(rest, "utf-8")
    _, ids = tokenizer.encode(tf.concat([lower, capitalised, word], axis=0))
    return lower, capitalised, tf.split(tf.cast(ids.row_lengths(), tf.int32), 3)


class _GraphWords:
    """The words of a batch of strings, outside their markup, as flat tensors."""

    def __init__(self, text: tf.Tensor) -> None:
        from tfm_paper.text.tensorflow_ops import split_keeping

        parts = split_keeping(text, f"{_MARKUP}|{_WORD}")
        self._parts, self._lines_of_parts = parts.values, parts.value_rowids()
        self._places = tf.where(tf.strings.regex_full_match(parts.values, _WORD))
        self._batch_size = tf.size(text)
        self.texts = tf.gather_nd(self._parts, self._places)
        self.lines = tf.gather_nd(self._lines_of_parts, self._places)

    def count(self, is_counted: tf.Tensor) -> tf.Tensor:
        """Counts the words of each string for which `is_counted` is true."""
        ones = tf.cast(is_counted, tf.int32)
        return tf.math.unsorted_segment_sum(ones, self.lines, self._batch_size)

    def replaced_with(self, words: tf.Tensor) -> tf.Tensor:
        """Returns the strings with other words in place of theirs."""
        parts = tf.tensor_scatter_nd_update(self._parts, self._places, words)
        return tf.strings.unsorted_segment_join(parts, self._lines_of_parts, self._batch_size)
