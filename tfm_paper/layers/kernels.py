"""Faster implementations of dense layers, dropout and layer normalisation.

Tests compare each with the standard implementation that it replaces. The faster of the two is not
the same on every device, so this module also finds out whether there is a GPU or a TPU.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence

import keras
import tensorflow as tf
from keras import ops


@functools.cache
def accelerator() -> str | None:
    """Returns "GPU" or "TPU" if this process has one."""
    return next(filter(tf.config.list_logical_devices, ("GPU", "TPU")), None)


def on_host() -> contextlib.AbstractContextManager[None]:
    """Returns a context manager that keeps ops on the CPU. Without a GPU, it does nothing.

    It is for small computations, such as shapes and random seeds. If they ran on the GPU, the CPU
    would have to stop and wait for their results.
    """
    return tf.device("CPU:0") if accelerator() == "GPU" else contextlib.nullcontext()


def project(x: tf.Tensor, dense: keras.Layer) -> tf.Tensor:
    """Applies a Keras dense layer's weights to `[rows, inputs]`, and returns `[rows, outputs]`.

    It uses one plain matrix product, which is faster than calling the layer on `[batch, length,
    inputs]`. There Keras uses an einsum or a batched product, whose gradient has to transpose and
    sum large tensors.
    """
    y = tf.matmul(x, tf.reshape(ops.convert_to_tensor(dense.kernel), (x.shape[-1], -1)))
    if dense.bias is None:
        return y
    return tf.nn.bias_add(y, tf.reshape(ops.convert_to_tensor(dense.bias), (-1,)))


def fused_projections(x: tf.Tensor, denses: Sequence[keras.Layer]) -> list[tf.Tensor]:
    """Applies several dense layers to the same rows in one matrix product, and returns each result.

    Joining their matrices takes a copy, so this is faster only in training.
    """
    matrices = [ops.reshape(dense.kernel, (x.shape[-1], -1)) for dense in denses]
    y = tf.matmul(x, tf.concat(matrices, axis=1))
    if denses[0].bias is not None:
        y = tf.nn.bias_add(y, tf.concat([ops.reshape(dense.bias, (-1,)) for dense in denses], 0))
    return tf.split(y, [matrix.shape[1] for matrix in matrices], axis=1)


def dropout_mask(like: tf.Tensor, rate: float, seed: tf.Tensor) -> tf.Tensor:
    """Returns a dropout mask with the shape of the tensor `like`.

    Each element is 0 with probability `rate`, and otherwise 1 / (1 - rate).

    A CPU is slow to make random bits, so each element uses one random byte in place of a four-byte
    float. The element is dropped if its byte is below 256 x `rate`. That threshold is rounded up or
    down at random, so that the probability is exactly `rate`.
    """
    size = tf.size(like)
    words = tf.random.stateless_uniform([size // 4 + 2], seed, None, None, tf.int32)
    draws = tf.reshape(tf.reshape(tf.bitcast(words, tf.uint8), [-1])[:size], tf.shape(like))
    rounding = tf.cast(words[-1] % 2**16, tf.float32) / 2**16
    threshold = tf.cast(tf.floor(256 * rate + rounding), tf.uint8)
    return tf.cast(draws >= threshold, like.dtype) * (1 / (1 - rate))


def layer_norm(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, epsilon: float) -> tf.Tensor:
    """Applies layer normalisation, with a hand-written gradient that reads `x` half as often."""
    width = x.shape[-1]

    def mean(rows: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(rows, axis=1, keepdims=True) * (1 / width)

    @tf.custom_gradient
    def normalise(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        centred = x - mean(x)
        scale = tf.math.rsqrt(mean(tf.square(centred)) + epsilon)
        normal = centred * scale

        def gradient(dy: tf.Tensor) -> tuple[tf.Tensor, ...]:
            along = dy * normal
            weights = gamma[:, None] / width
            dx = (dy * gamma - tf.matmul(dy, weights) - normal * tf.matmul(along, weights)) * scale
            return dx, tf.reduce_sum(along, axis=0), tf.reduce_sum(dy, axis=0)

        return tf.nn.bias_add(normal * gamma, beta), gradient

    return tf.reshape(normalise(tf.reshape(x, (-1, width)), gamma, beta), tf.shape(x))
