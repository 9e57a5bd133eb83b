"""The ops of tensorflow-text, which load only beside the TensorFlow that they were built for."""

import hashlib

import tensorflow as tf

from tfm_paper.errors import UserError

try:
    from tensorflow_text import SentencepieceTokenizer, normalize_utf8, regex_split
    from tensorflow_text.python.ops.sentencepiece_tokenizer import gen_sentencepiece_tokenizer
except tf.errors.NotFoundError as error:  # All that it names is an undefined symbol.
    series = ".".join(tf.__version__.split(".")[:2])
    raise UserError(
        f"The installed tensorflow-text was not built for TensorFlow {tf.__version__}. Install a "
        f"pair that matches: pip install 'tensorflow=={series}.*' 'tensorflow-text=={series}.*'"
    ) from error

__all__ = ["normalize_utf8", "regex_split", "sentencepiece"]


def sentencepiece(model: bytes, out_type: tf.DType = tf.int32) -> SentencepieceTokenizer:
    """Returns a tokenizer whose model has a name, and so lasts as long as the process.

    Before version 2.22, any later `tf.random.set_seed` frees a model that has none.
    """
    tokenizer, name = SentencepieceTokenizer(model, out_type), hashlib.sha256(model).hexdigest()
    handle = gen_sentencepiece_tokenizer.sentencepiece_op(model=model, shared_name=name)
    tokenizer._model_resource._resource_handle = handle
    return tokenizer
