"""The limit on any trainer: the products that it must do, and how fast the machine does them."""

import timeit

from tfm_paper.config.settings import ModelConfig

_ROWS, _INNER, _COLUMNS = 4096, 512, 2048  # A batch through the base model's feed-forward layer.


def training_flops(config: ModelConfig, source_tokens: int, target_tokens: int) -> int:
    """Counts the products with weights. Those inside attention, a few per cent, are left out."""
    projection, feed_forward = config.d_model**2, 2 * config.d_model * config.d_ff
    # A source token also passes the key and value projections of each decoder layer, and a target
    # token the query and output ones: with self-attention's four, that makes six on either side.
    layers = config.num_layers * (6 * projection + feed_forward)
    logits = config.d_model * config.vocab_size
    # A multiplication and an addition for each weight, once forwards and twice backwards.
    return 6 * (source_tokens * layers + target_tokens * (layers + logits))


def flops_per_second() -> float:
    """Returns the best rate of TensorFlow's float32 product over about a second."""
    import tensorflow as tf

    a, b = tf.random.normal([_ROWS, _INNER]), tf.random.normal([_INNER, _COLUMNS])
    products = 100 if tf.config.list_physical_devices("GPU") else 1

    def multiply() -> None:
        for _ in range(products):
            product = tf.matmul(a, b)
        float(product[0, 0])  # Waits for the device.

    seconds: list[float] = []
    while sum(seconds[1:]) < 1:  # The first call may load kernels.
        seconds.append(timeit.timeit(multiply, number=1))
    return products * 2 * _ROWS * _INNER * _COLUMNS / min(seconds)
