"""The tokenizer as TensorFlow ops, so that a SavedModel can take text and return text."""

from collections.abc import Iterable, Mapping

import tensorflow as tf

from tfm_paper.text.tensorflow_ops import sentencepiece


class GraphTokenizer(tf.Module):
    """Converts between strings and token ids inside a TensorFlow graph.

    Args:
        vocabulary: The SentencePiece model that defines the ids.
        source: A separate SentencePiece model that splits the source text into tokens, as converted
            Marian models have. If it is empty, `vocabulary` splits the text.
        target: Likewise for the target text.
        tag_pattern: A regular expression for the tags, such as `>>fra<<`, with which a source text
            may start in order to choose the target language.
        marks: Punctuation marks that the vocabulary lacks, and the ASCII to read in place of each.
        letter_rules: Patterns and replacements that turn a decoded UNK into a letter.
    """

    def __init__(
        self,
        vocabulary: bytes,
        source: bytes = b"",
        target: bytes = b"",
        tag_pattern: str = "",
        marks: Mapping[str, str] | None = None,
        letter_rules: Iterable[tuple[str, str]] = (),
    ) -> None:
        super().__init__()
        self._marks = dict(marks or {})
        self._letter_rules = dict(letter_rules)
        self._vocabulary, self._tag_pattern = sentencepiece(vocabulary), tag_pattern
        self._source = sentencepiece(source, tf.string) if source else None
        self._target = sentencepiece(target, tf.string) if target else None

    def encode(self, text: tf.Tensor) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
        """Tokenizes a batch of strings, and returns two ragged tensors with a row for each string.

        The first has the id of the string's target-language tag, such as `>>fra<<`, or an empty row
        if there is no tag. The second has the ids of the rest of the string.
        """
        tags, text = self.split_tag(text)
        for mark, plain in self._marks.items():
            text = tf.strings.regex_replace(text, mark, plain)
        if self._source:
            ids = self._vocabulary.string_to_id(self._source.tokenize(text))
        else:
            ids = self._vocabulary.tokenize(text)
        tag_ids = self._vocabulary.string_to_id(tags[tags != ""])
        return tf.RaggedTensor.from_row_lengths(
            tag_ids, tf.cast(tags != "", tf.int64), validate=False
        ), ids

    def split_tag(self, text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the target-language tag that starts each string, or "", and the rest of it."""
        if not self._tag_pattern:
            return tf.zeros_like(text), text
        tags = tf.strings.regex_replace(text, f"(?s)^({self._tag_pattern})?.*", r"\1")
        return tags, tf.strings.regex_replace(text, f"^({self._tag_pattern})", "")

    def encode_with_ends(self, text: tf.Tensor, target: bool) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the ids of a single string, and the byte at which each of its pieces ends."""
        splitter = self._target if target else self._source
        pieces, _, ends = (splitter or self._vocabulary).tokenize_with_offsets(text[None])
        ids = self._vocabulary.string_to_id(pieces.values) if splitter else pieces.values
        return ids, tf.cast(ends.values, tf.int32)

    def decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
        text = self._vocabulary.detokenize(ids)
        for pattern, replacement in self._letter_rules.items():
            text = tf.strings.regex_replace(text, pattern, replacement)
        return text

    def to_pieces(self, ids: tf.Tensor) -> tf.Tensor:
        return self._vocabulary.id_to_string(ids)
