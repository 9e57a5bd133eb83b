"""Normalizes a model's input, so that texts which look the same get the same token ids.

The same logic is written twice: in Python, and as TensorFlow ops for the exported SavedModel.
"""

from __future__ import annotations

import re
import unicodedata
from typing import Literal

from tfm_paper.text import lazy_tensorflow as tf
from tfm_paper.text.characters import (
    BLANKS,
    DIRECTION_MARK,
    INVISIBLE,
    LINE_BREAKS,
    ODD_SPACES,
    plainly_spaced,
)

UnicodeForm = Literal["NFC", "NFD"]


def normalize(text: str, form: UnicodeForm) -> str:
    """Removes invisible characters, replaces unusual spaces, and applies a Unicode normal form."""
    if text.isascii():
        return text
    return unicodedata.normalize(form, plainly_spaced(re.sub(DIRECTION_MARK, "", text)))


def normalize_in_graph(text: tf.Tensor, form: UnicodeForm) -> tf.Tensor:
    """Applies `normalize` to a tensor of strings. Bytes that are not UTF-8 become U+FFFD."""
    from tfm_paper.text.tensorflow_ops import normalize_utf8

    text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8")
    text = tf.strings.regex_replace(text, INVISIBLE, "")
    text = tf.strings.regex_replace(text, ODD_SPACES, " ")
    return normalize_utf8(text, form)


def one_line_in_graph(text: tf.Tensor) -> tf.Tensor:
    """Strips each string of a tensor, and replaces its line breaks with spaces."""
    text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8")
    text = tf.strings.regex_replace(text, LINE_BREAKS, " ")
    return tf.strings.regex_replace(text, f"^{BLANKS}+|{BLANKS}+$", "")
