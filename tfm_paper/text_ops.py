"""The ops of tensorflow-text, which load only beside the TensorFlow that they were built for."""

import tensorflow as tf

from tfm_paper.errors import UserError

try:
    from tensorflow_text import SentencepieceTokenizer, normalize_utf8, regex_split
except tf.errors.NotFoundError as error:  # All that it names is an undefined symbol.
    series = ".".join(tf.__version__.split(".")[:2])
    raise UserError(
        f"The installed tensorflow-text was not built for TensorFlow {tf.__version__}. Install a "
        f"pair that matches: pip install 'tensorflow=={series}.*' 'tensorflow-text=={series}.*'"
    ) from error

__all__ = ["SentencepieceTokenizer", "normalize_utf8", "regex_split"]
