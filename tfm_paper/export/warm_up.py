"""Writes the warm-up requests that TensorFlow Serving runs before it accepts real ones.

Each is a `PredictionLog` protocol buffer. The package that defines it would pin TensorFlow's
version, so its few fields are encoded here by hand.
"""

import os
from collections.abc import Iterable

import tensorflow as tf

from tfm_paper.inference.engines import WARM_UP_TEXTS


def write_requests(assets: str, signatures: Iterable[str]) -> None:
    """Writes the file of sample requests that TensorFlow Serving runs when it loads a model.

    There is one request for each signature (entry point) of the SavedModel. A signature's first
    call is slow, because TensorFlow then optimises its graph, and no client should wait for that.
    """
    texts = tf.make_tensor_proto(WARM_UP_TEXTS, tf.string).SerializeToString()
    with tf.io.TFRecordWriter(os.path.join(assets, "tf_serving_warmup_requests")) as file:
        for name in signatures:
            model_spec = _field(3, name.encode())  # signature_name
            inputs = _field(1, b"text") + _field(2, texts)  # A map's key and value.
            request = _field(1, model_spec) + _field(2, inputs)
            file.write(_field(6, _field(1, request)))  # predict_log.request


def _field(number: int, content: bytes) -> bytes:
    """Encodes one protocol buffer field, given its field number and the bytes that it holds.

    The bytes are a string or an encoded message, and there must be fewer than 128 of them.
    """
    assert len(content) < 128, "A longer length takes several bytes."
    return bytes([number << 3 | 2, len(content)]) + content
