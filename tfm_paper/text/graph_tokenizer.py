"""The tokenizer as TensorFlow ops, so that a SavedModel can take text and return text."""

import tensorflow as tf

from tfm_paper.text.tensorflow_ops import sentencepiece


class GraphTokenizer(tf.Module):
    """Converts between strings and token ids inside a graph.

    Args:
        vocabulary: The SentencePiece model that defines the ids.
        source: A second model that splits source text into pieces, if the first does not.
        tag_pattern: Matches the target-language tags that a source may start with.
    """

    def __init__(self, vocabulary: bytes, source: bytes = b"", tag_pattern: str = "") -> None:
        super().__init__()
        self._vocabulary, self._tag_pattern = sentencepiece(vocabulary), tag_pattern
        self._source = sentencepiece(source, tf.string) if source else None

    def encode(self, text: tf.Tensor) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
        """Tokenizes strings `[batch]`. Returns the id of any language tag, and the other ids."""
        tags = tf.zeros_like(text)
        if self._tag_pattern:
            tags = tf.strings.regex_replace(text, f"(?s)^({self._tag_pattern})?.*", r"\1")
            text = tf.strings.regex_replace(text, f"^({self._tag_pattern})", "")
        if self._source:
            ids = self._vocabulary.string_to_id(self._source.tokenize(text))
        else:
            ids = self._vocabulary.tokenize(text)
        tag_ids = self._vocabulary.string_to_id(tags[tags != ""])
        return tf.RaggedTensor.from_row_lengths(
            tag_ids, tf.cast(tags != "", tf.int64), validate=False
        ), ids

    def decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
        return self._vocabulary.detokenize(ids)

    def to_pieces(self, ids: tf.Tensor) -> tf.Tensor:
        return self._vocabulary.id_to_string(ids)
