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
from tfm_paper.text.spans import CODE
from tfm_paper.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from tfm_paper.text.graph_tokenizer import GraphTokenizer

_WORD = r"\p{L}[\p{L}\p{M}]*"
_CAPITALISED = r"\p{Lu}[\p{Ll}\p{M}]*"
_CAPITALS = r"(?:\p{Lu}[\p{M}ß]*){4,}"  # All of a line's letters. Fewer are an abbreviation.
_SMALL_WORD = r"\p{Ll}{1,3}"  # Titles leave words such as "of" and "the" in lower case.
_MOST_PIECES = 3  # A word of a title that takes more in lower case is probably a name.

_WORDS_OUTSIDE_MARKUP = regex.compile(f"(?:{CODE})(*SKIP)(*FAIL)|{_WORD}")
_ALL_CAPITALS = regex.compile(_CAPITALS)


def in_capitals(text: str) -> str:
    """Returns the text in upper case, except for its placeholders, tags and links."""
    return with_words(text, lambda word: word.replace("ß", "ẞ").upper())


def is_in_capitals(text: str) -> bool:
    return _are_capitals(_WORDS_OUTSIDE_MARKUP.findall(text))


class Recaser:
    """A callable that restores ordinary letter case to a line in capitals or in Title Case.

    "THE CAT IS IN PARIS" might become "The cat is in Paris". Any other line is returned unchanged.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._pieces = functools.lru_cache(1 << 16)(lambda word: len(tokenizer.encode_bare(word)))

    def __call__(self, text: str) -> str:
        words = _WORDS_OUTSIDE_MARKUP.findall(text)
        capitals = _are_capitals(words)
        if not (capitals or _are_a_title(words)):
            return text
        usual = (self._usual(word, capitals, first=place == 0) for place, word in enumerate(words))
        return with_words(text, lambda _: next(usual))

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
    parts, is_word = _split_in_graph(text)
    words = tf.strings.regex_replace(parts.values[is_word.values], "ß", "ẞ")
    return _join_in_graph(parts, tf.where(is_word.values), tf.strings.upper(words, "utf-8"))


def recase_in_graph(text: tf.Tensor, tokenizer: GraphTokenizer) -> tuple[tf.Tensor, tf.Tensor]:
    """Restores ordinary letter case to strings in capitals or Title Case, with TensorFlow ops.

    Returns the new strings, and whether each string was all in capitals. Both have the shape of
    `text`, which is `[batch]`.
    """
    matches = tf.strings.regex_full_match
    parts, is_word = _split_in_graph(text)
    words = tf.ragged.boolean_mask(parts, is_word)
    is_capitals = matches(tf.strings.reduce_join(words, axis=1), _CAPITALS)
    small = tf.ragged.boolean_mask(words, ~matches(words, r"\p{Lu}.*"))
    is_title = 2 * small.row_lengths() <= words.row_lengths()
    is_title &= tf.reduce_all(matches(small, _SMALL_WORD), axis=1)

    # From here on, each tensor has an entry for each word of all the lines.
    line, word = words.value_rowids(), words.values
    capitals = tf.gather(is_capitals, line)
    first = tf.ragged.range(words.row_lengths()).values == 0
    changes = capitals | (tf.gather(is_title, line) & matches(word, _CAPITALISED))
    usual = _usual_in_graph(word[changes], capitals[changes], first[changes], tokenizer)
    return _join_in_graph(parts, tf.where(is_word.values)[changes], usual), is_capitals


def _usual_in_graph(
    word: tf.Tensor, capitals: tf.Tensor, first: tf.Tensor, tokenizer: GraphTokenizer
) -> tf.Tensor:
    initial = tf.strings.regex_replace(word, "^(.)(.*)", r"\1")
    rest = tf.strings.regex_replace(word, "^(.)(.*)", r"\2")
    lower = tf.strings.lower(word, "utf-8")
    capitalised = initial + tf.strings.lower(rest, "utf-8")
    _, ids = tokenizer.encode(tf.concat([lower, capitalised, word], axis=0))
    pieces = tf.reshape(ids.row_lengths(), [3, -1])
    may_be_lower = ~first & (capitals | (pieces[0] <= _MOST_PIECES))
    is_lower = may_be_lower & (pieces[0] <= tf.minimum(pieces[1], pieces[2]))
    return tf.where(is_lower, lower, tf.where(pieces[1] <= pieces[2], capitalised, word))


def _split_in_graph(text: tf.Tensor) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
    """Splits each string into words and the text between them, and marks which parts are words."""
    from tfm_paper.text.tensorflow_ops import regex_split

    pattern = f"{CODE}|{_WORD}"
    parts = regex_split(text, pattern, keep_delim_regex_pattern=pattern)
    return parts, tf.strings.regex_full_match(parts, _WORD)


def _join_in_graph(parts: tf.RaggedTensor, places: tf.Tensor, words: tf.Tensor) -> tf.Tensor:
    """Replaces some words in a batch of split strings, and joins each string's parts again.

    `words` are the new words, and `places` are their indices in the flattened `parts`.
    """
    changed = parts.with_values(tf.tensor_scatter_nd_update(parts.values, places, words))
    return tf.strings.reduce_join(changed, axis=1)
