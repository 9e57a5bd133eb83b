"""Estimates how many tokens fit on a device. A larger batch is split into micro-batches."""

import tensorflow as tf

from tfm_paper.config import Config

_FLOAT = 4  # Bytes.
_COPIES = 6  # Of each weight: itself, two moments, its gradient, and the sums of that.
_MARGIN = 2  # For the logits, the attention weights of long sentences, and fragmentation.


def gpu_memory() -> int | None:
    """Returns the bytes that TensorFlow may use on the smallest GPU, or None if it has none."""
    if not tf.config.list_logical_devices("GPU"):
        return None
    with tf.compat.v1.Session(graph=tf.Graph()) as session:  # `tf.config` tells only what is used.
        return min(d.memory_limit_bytes for d in session.list_devices() if d.device_type == "GPU")


def device_tokens(config: Config, parameters: int = 0, memory: int | None = None) -> int:
    """Returns how many tokens one device can train on at once without running out of memory.

    That is `--device_tokens` if it was given, and otherwise an estimate.

    Args:
        parameters: The number of the model's parameters.
        memory: The bytes that are free on the GPU, or None for any other device.
    """
    layers = sum(config.depths) * (2 if config.r_drop else 1)  # Passes through a layer, per token.
    if config.device_tokens:
        return config.device_tokens
    if memory is None:  # `base` takes 4,096, in about 2 GB.
        return max(4_096 * 12 * 512 // (layers * config.d_model), 1)
    # What a layer keeps of each token for the backward pass.
    a_token = _FLOAT * layers * (12 * config.d_model + 2 * config.d_ff)
    free = memory - _FLOAT * _COPIES * parameters
    return max(free // (_MARGIN * a_token), config.max_length)
