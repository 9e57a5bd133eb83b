"""Writes the warm-up requests that TensorFlow Serving runs before it accepts real ones.

Each is a `PredictionLog` protocol buffer. The package that defines it would pin TensorFlow's
version, so its few fields are encoded here by hand.
"""

import os
from collections.abc import Iterable

import tensorflow as tf

from tfm_paper.inference.engines import WARM_UP_TEXTS


def write_requests(assets: str, signatures: Iterable[str]) -> None:
    """Writes one warm-up request for each signature, since each is optimised at its first call."""
    texts = tf.make_tensor_proto(WARM_UP_TEXTS, tf.string).SerializeToString()
    with tf.io.TFRecordWriter(os.path.join(assets, "tf_serving_warmup_requests")) as file:
        for name in signatures:
            model_spec = _field(3, name.encode())  # signature_name
            inputs = _field(1, b"text") + _field(2, texts)  # A map's key and value.
            request = _field(1, model_spec) + _field(2, inputs)
            file.write(_field(6, _field(1, request)))  # predict_log.request


def _field(number: int, content: bytes) -> bytes:
    """Encodes a string or a nested message as the protocol buffer field of this number."""
    assert len(content) < 128, "A longer length takes several bytes."
    return bytes([number << 3 | 2, len(content)]) + content
