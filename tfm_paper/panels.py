"""A matrix stored as narrow panels of columns, for compiled products with a few rows.

Such a product is as fast as its matrix can be read. XLA reads one down its columns, in strides
that no cache foresees. In panels, that same order is the order in memory.
"""

import numpy as np
import tensorflow as tf

_FEATURES = np.show_config("dicts")["SIMD Extensions"].get("found", ())
# The columns that XLA's kernel takes at once: four registers with AVX-512, and two with AVX2.
WIDTH = 64 if {"AVX512F", "X86_V4"} & {*_FEATURES} else 16
PAYS_FROM = 2**17  # Numbers in a matrix. A smaller one is read faster than its rows are copied.


def of(matrix: tf.Tensor) -> tf.Tensor:
    """Maps `[inputs, outputs]` to `[panels, inputs, WIDTH]`, with zeros to fill the last."""
    padded = tf.pad(matrix, [[0, 0], [0, -matrix.shape[1] % WIDTH]])
    return tf.transpose(tf.reshape(padded, [matrix.shape[0], -1, WIDTH]), (1, 0, 2))


def product(x: tf.Tensor, panels: tf.Tensor, outputs: int) -> tf.Tensor:
    """Returns `x @ matrix` as `[rows, outputs]`."""
    by_panel = tf.matmul(tf.broadcast_to(x, [panels.shape[0], *x.shape]), panels)
    return tf.reshape(tf.transpose(by_panel, (1, 0, 2)), [x.shape[0], -1])[:, :outputs]
