"""Imports the ops of tensorflow-text, and explains the failure if its version does not match."""

import hashlib

import tensorflow as tf

from tfm_paper.errors import UserError

try:
    from tensorflow_text import SentencepieceTokenizer, normalize_utf8
    from tensorflow_text.python.ops.regex_split_ops import gen_regex_split_ops
    from tensorflow_text.python.ops.sentencepiece_tokenizer import gen_sentencepiece_tokenizer
except tf.errors.NotFoundError as error:  # All that it names is an undefined symbol.
    series = ".".join(tf.__version__.split(".")[:2])
    raise UserError(
        f"The installed tensorflow-text was not built for TensorFlow {tf.__version__}. Install a "
        f"pair that matches: pip install 'tensorflow=={series}.*' 'tensorflow-text=={series}.*'"
    ) from error

__all__ = ["normalize_utf8", "select", "sentencepiece", "split_keeping"]


def split_keeping(text: tf.Tensor, pattern: str) -> tf.RaggedTensor:
    """Splits strings `[batch]` into the matches of a pattern and the stretches between them."""
    # The public `regex_split` adds some 200 ops that check its result, and slow down loading.
    parts, _, _, row_splits = gen_regex_split_ops.regex_split_with_offsets(
        text, f"({pattern})", "(?s:.*)"
    )
    return tf.RaggedTensor.from_row_splits(parts, row_splits, validate=False)


def select(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Returns `values[mask]`, with a tenth of the ops."""
    return tf.gather_nd(values, tf.where(mask))


def sentencepiece(model: bytes, out_type: tf.DType = tf.int32) -> SentencepieceTokenizer:
    """Returns a SentencePiece tokenizer whose model is a TensorFlow resource with a unique name.

    The name avoids two faults of an unnamed resource. `tf.saved_model.load` treats two unnamed
    SentencePiece models in one graph as the same model. And before TensorFlow 2.22, a later call of
    `tf.random.set_seed` frees an unnamed model.
    """
    tokenizer = SentencepieceTokenizer(model, out_type)
    tokenizer._model_resource = _NamedModel(model)
    return tokenizer


class _NamedModel(tf.saved_model.experimental.TrackableResource):
    def __init__(self, model: bytes) -> None:
        super().__init__()
        self._model = model
        self._resource_handle = self._create_resource()  # Now, and not inside a graph being traced.

    def _create_resource(self) -> tf.Tensor:
        name = hashlib.sha256(self._model).hexdigest()
        return gen_sentencepiece_tokenizer.sentencepiece_op(model=self._model, shared_name=name)
