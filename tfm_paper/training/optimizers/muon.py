"""Muon (Jordan et al. 2024): momentum, with each matrix's update made orthogonal.

A gradient matrix is dominated by a few directions. Setting all its singular values to about 1 lets
the others learn too, which gets more out of each batch than Adam does.
"""

import collections
import math
from collections.abc import Mapping

import keras
import tensorflow as tf

from tfm_paper.storage.checkpoints import matrix_shape

MOMENTUM = 0.95
_QUINTIC = 3.4445, -4.7750, 2.0315  # Steep at 0, and so never exact: it gives 0.7 to 1.2.
_ITERATIONS = 5
_ADAMS_RMS = 0.2  # Updates of this size let Muon share Adam's rate (Liu et al. 2025).
_MATRICES_AT_ONCE = 16  # Enough to save ops, and few enough that the stacks spread over cores.


class Muon:
    def __init__(self, kernels: Mapping[str, keras.Variable]) -> None:
        self._kernels = kernels
        self._momenta = {
            name: tf.Variable(tf.zeros(matrix_shape(name, kernel.shape)), trainable=False)
            for name, kernel in kernels.items()
        }
        self.variables = {f"momentum/{name}": m for name, m in self._momenta.items()}

    def update(
        self,
        gradients: Mapping[str, tf.Tensor],
        rates: Mapping[str, tf.Tensor],
        is_applied: tf.Tensor,
    ) -> None:
        """Updates each weight matrix by its momentum, after making that momentum nearly orthogonal.

        To skip an update, pass zero gradients, learning rates of 0 and a false `is_applied`. The
        weights and the momentum then stay as they are.
        """
        kept = tf.where(is_applied, MOMENTUM, 1.0)
        by_shape = collections.defaultdict(list)
        for name, momentum in self._momenta.items():
            if self._kernels[name].trainable:
                by_shape[tuple(momentum.shape)].append(name)
        for shape, alike in by_shape.items():
            for start in range(0, len(alike), _MATRICES_AT_ONCE):
                names = alike[start : start + _MATRICES_AT_ONCE]
                stack = tf.stack([self._nesterov(name, gradients[name], kept) for name in names])
                for name, step in zip(names, tf.unstack(orthogonal(stack)), strict=True):
                    rate = rates[name] * _ADAMS_RMS * math.sqrt(max(shape))
                    kernel = self._kernels[name]
                    kernel.value.assign_sub(tf.reshape(rate * step, kernel.shape))

    def _nesterov(self, name: str, gradient: tf.Tensor, kept: tf.Tensor) -> tf.Tensor:
        momentum = self._momenta[name]
        gradient = tf.reshape(gradient, momentum.shape)
        return gradient + MOMENTUM * momentum.assign(kept * momentum + gradient)


def orthogonal(x: tf.Tensor) -> tf.Tensor:
    """Makes each matrix of `[matrices, rows, columns]` nearly orthogonal, by Newton-Schulz steps.

    A matrix whose singular value decomposition is U S Vᵀ becomes about U Vᵀ.
    """
    if x.shape[1] > x.shape[2]:  # The Gram matrix of the shorter side is the cheaper one.
        return tf.linalg.matrix_transpose(orthogonal(tf.linalg.matrix_transpose(x)))
    a, b, c = _QUINTIC
    x = tf.math.l2_normalize(x, axis=[1, 2], epsilon=1e-20)
    for _ in range(_ITERATIONS):
        gram = tf.matmul(x, x, transpose_b=True)
        x = a * x + tf.matmul(b * gram + c * tf.matmul(gram, gram), x)
    return x
