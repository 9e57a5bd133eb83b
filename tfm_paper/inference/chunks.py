"""Cuts a text that has more than `max_length` tokens into chunks that fit the model.

Cuts fall between words, except that a word of more than four tokens may be cut inside. This is
implemented twice: in Python for CTranslate2, and as TensorFlow ops for the SavedModel.
"""

from __future__ import annotations

from tfm_paper.text import lazy_tensorflow as tf

_LONGEST_WORD = 4  # In pieces.


def cut(pieces: list[str], max_length: int) -> list[list[str]]:
    """Cuts a list of subword tokens into chunks of fewer than `max_length` tokens each.

    That leaves room to add the end-of-sentence token to each chunk. An empty list gives no chunks.
    """
    if len(pieces) < max_length:
        return [pieces] if pieces else []
    chunks: dict[int, list[str]] = {}
    word_start = 0
    for place, piece in enumerate(pieces):
        if piece.startswith("▁") or place - word_start == _LONGEST_WORD:
            word_start = place
        # Each word goes to the chunk in which it starts.
        chunks.setdefault(word_start // (max_length - _LONGEST_WORD), []).append(piece)
    return list(chunks.values())


def cut_in_graph(
    ids: tf.RaggedTensor, pieces: tf.Tensor, max_length: int
) -> tuple[tf.RaggedTensor, tf.Tensor]:
    """Cuts tokenized texts between words into chunks that fit `max_length`, with TensorFlow ops.

    Returns the chunks' token ids, and for each chunk the index of the text that it came from.

    Args:
        ids: A ragged tensor of token ids with one row for each text, without EOS.
        pieces: The same tokens as strings, in one flat tensor. They show where words start.
    """
    text, lengths = ids.value_rowids(), ids.row_lengths()
    place = tf.ragged.range(lengths).values
    starts_word = (place == 0) | tf.strings.regex_full_match(pieces, "▁.*")
    word = tf.cumsum(tf.cast(starts_word, tf.int64)) - 1
    place_in_word = place - tf.gather(tf.boolean_mask(place, starts_word), word)
    chunk = (place - place_in_word % _LONGEST_WORD) // (max_length - _LONGEST_WORD)
    chunk = tf.where(tf.gather(lengths, text) < max_length, tf.zeros_like(chunk), chunk)
    starts = tf.where((place == 0) | (chunk != tf.roll(chunk, 1, axis=0)))[:, 0]
    chunks = tf.RaggedTensor.from_row_starts(ids.values, starts, validate=False)
    return chunks, tf.gather(text, starts)
