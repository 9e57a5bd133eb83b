"""`case.py` inside a graph."""

import tensorflow as tf

from tfm_paper.text.case import CAPITALISED, CAPITALS, MOST_PIECES, SMALL_WORD, WORD
from tfm_paper.text.graph_tokenizer import GraphTokenizer
from tfm_paper.text.spans import CODE
from tfm_paper.text.tensorflow_ops import regex_split

_like = tf.strings.regex_full_match


def recase(text: tf.Tensor, tokenizer: GraphTokenizer) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps strings `[batch]` to those in their usual case, and to whether they were in capitals."""
    parts, is_word = _split(text)
    words = tf.ragged.boolean_mask(parts, is_word)
    capitals = _like(tf.strings.reduce_join(words, axis=1), CAPITALS)
    small = tf.ragged.boolean_mask(words, ~_like(words, r"\p{Lu}.*"))
    title = 2 * small.row_lengths() <= words.row_lengths()
    title &= tf.reduce_all(_like(small, SMALL_WORD), axis=1)

    line, word = words.value_rowids(), words.values
    in_capitals, first = tf.gather(capitals, line), tf.ragged.range(words.row_lengths()).values == 0
    changes = in_capitals | (tf.gather(title, line) & _like(word, CAPITALISED))
    usual = _usual(word[changes], in_capitals[changes], first[changes], tokenizer)
    return _joined(parts, tf.where(is_word.values)[changes], usual), capitals


def in_capitals(text: tf.Tensor) -> tf.Tensor:
    """Maps strings `[batch]` to those with their words in capitals."""
    parts, is_word = _split(text)
    words = tf.strings.regex_replace(parts.values[is_word.values], "ß", "ẞ")
    return _joined(parts, tf.where(is_word.values), tf.strings.upper(words, "utf-8"))


def _usual(
    word: tf.Tensor, capitals: tf.Tensor, first: tf.Tensor, tokenizer: GraphTokenizer
) -> tf.Tensor:
    initial, rest = (tf.strings.regex_replace(word, "^(.)(.*)", part) for part in (r"\1", r"\2"))
    lower, lower_rest = (tf.strings.lower(text, "utf-8") for text in (word, rest))
    forms = tf.stack([lower, initial + lower_rest, word])
    pieces = tf.reshape(tokenizer.encode(tf.reshape(forms, [-1]))[1].row_lengths(), [3, -1])
    may_be_lower = ~first & (capitals | (pieces[0] <= MOST_PIECES))
    is_lower = may_be_lower & (pieces[0] <= tf.minimum(pieces[1], pieces[2]))
    return tf.where(is_lower, forms[0], tf.where(pieces[1] <= pieces[2], forms[1], word))


def _split(text: tf.Tensor) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
    """Returns each text's words and all that lies between them, and which are the words."""
    pattern = f"{CODE}|{WORD}"
    parts = regex_split(text, pattern, keep_delim_regex_pattern=pattern)
    return parts, _like(parts, WORD)


def _joined(parts: tf.RaggedTensor, places: tf.Tensor, words: tf.Tensor) -> tf.Tensor:
    changed = parts.with_values(tf.tensor_scatter_nd_update(parts.values, places, words))
    return tf.strings.reduce_join(changed, axis=1)
