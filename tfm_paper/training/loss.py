"""The loss that `train` minimises, as sums over a batch, computed from the decoder's output.

It is `TokenCrossentropy`'s loss. `chunked_cross_entropy` gives the same result faster, since it
skips the padding and never holds all the logits.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfm_paper.config import Config
from tfm_paper.errors import UserError
from tfm_paper.layers import kernels
from tfm_paper.layers.output import OutputLayer
from tfm_paper.model import Transformer
from tfm_paper.text.tokenizer import Tokenizer
from tfm_paper.training import r_drop
from tfm_paper.training.token_crossentropy import smoothed_cross_entropy

_LOGITS_AT_ONCE = 2**21  # 8 MB, which stay in the processor's cache between the passes over them.
_LOGITS_AT_ONCE_ON_A_GPU = 2**26

# Maps logits `[batch, length, vocabulary]` and target ids `[batch, length]` to `[batch, length]`.
CustomLoss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


class Totals(NamedTuple):
    """The loss and accuracy of a batch, as sums over its target tokens without the padding.

    They are sums because those can be added up over replicas and micro-batches, and means cannot.
    """

    loss: tf.Tensor  # With label smoothing. This is what training minimises.
    nll: tf.Tensor  # The negative log-likelihood, without smoothing. It gives the perplexity.
    correct: tf.Tensor
    tokens: tf.Tensor


# Maps the decoder's output `[batch, length, d_model]` and target ids `[batch, length]` to `Totals`.
TokenLoss = Callable[[tf.Tensor, tf.Tensor], Totals]


def training_loss(
    model: Transformer, config: Config, custom: CustomLoss | None = None
) -> TokenLoss:
    """Returns the loss function for training: a custom one, or the paper's in its fastest form."""
    smoothing, alpha = config.label_smoothing, config.r_drop

    def of_all_rows(states: tf.Tensor, target: tf.Tensor) -> Totals:
        output = model.embedding.output_layer()
        if custom is not None:
            return custom_loss(states, output, target, custom, alpha)
        if config.fixed_shapes:
            return cross_entropy(states, output, target, smoothing, alpha)
        if alpha:  # Flattened position by position, a token's two passes stay next to each other.
            states, target = tf.transpose(states, [1, 0, 2]), tf.transpose(target)
        states, target = without_padding(states, target)
        is_frozen = not model.embedding.embeddings.trainable
        return chunked_cross_entropy(states, output, target, smoothing, alpha, is_frozen)

    def mean_of_two_passes(states: tf.Tensor, target: tf.Tensor) -> Totals:
        return Totals(*(total / 2 for total in of_all_rows(states, target)))

    return mean_of_two_passes if alpha else of_all_rows


def is_real(target: tf.Tensor) -> tf.Tensor:
    """Returns a mask that is true at each token of the target, and false at its padding."""
    return target != Tokenizer.PAD


def cross_entropy(
    states: tf.Tensor, output: OutputLayer, target: tf.Tensor, smoothing: float, alpha: float = 0.0
) -> Totals:
    """Returns the label-smoothed cross-entropy and the accuracy, as sums over the target tokens.

    This is the simple version, which holds the logits of all tokens in memory at once.

    Args:
        states: `[..., d_model]`, the decoder's output.
        target: `[...]`, the ids to predict. Padding is ignored.
        alpha: The weight of R-Drop, a penalty on the difference between two passes with different
            dropout. If it is not 0, each sentence must be in the batch twice, in adjacent rows.
    """
    logits = tf.cast(output(states), tf.float32)
    return _with_r_drop(_of_logits(logits, target, smoothing), logits, target, alpha)


def custom_loss(
    states: tf.Tensor, output: OutputLayer, target: tf.Tensor, loss: CustomLoss, alpha: float = 0.0
) -> Totals:
    """Returns `Totals` whose `loss` is a user's loss function, summed over the target tokens.

    The other fields hold the usual negative log-likelihood and count of correct tokens. They are
    only logged, and do not affect the gradient.
    """
    logits = tf.cast(output(states), tf.float32)
    values = tf.cast(loss(logits, target), tf.float32)
    if not values.shape.is_compatible_with(target.shape):
        raise UserError(
            f"The loss returned the shape {values.shape}. It must give one value for each token, "
            "as [batch, length]. Training leaves out the padding, and takes the mean."
        )
    total = tf.reduce_sum(tf.where(is_real(target), tf.reshape(values, tf.shape(target)), 0.0))
    return _with_r_drop(_of_logits(logits, target, 0.0)._replace(loss=total), logits, target, alpha)


def _with_r_drop(totals: Totals, logits: tf.Tensor, target: tf.Tensor, alpha: float) -> Totals:
    if not alpha:
        return totals
    return totals._replace(loss=totals.loss + r_drop.term(logits, is_real(target), alpha))


def _of_logits(logits: tf.Tensor, target: tf.Tensor, smoothing: float) -> Totals:
    loss = smoothed_cross_entropy(logits, target, smoothing)
    of_target = tf.gather(logits, target, batch_dims=target.shape.rank)
    nll = tf.reduce_logsumexp(logits, axis=-1) - of_target
    correct = tf.cast(of_target >= tf.reduce_max(logits, axis=-1), tf.float32)
    real = tf.cast(is_real(target), tf.float32)
    return Totals(*(tf.reduce_sum(real * value) for value in (loss, nll, correct, 1.0)))


def without_padding(states: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Drops the padding, and returns flat states `[tokens, d_model]` and target ids `[tokens]`."""
    with kernels.on_host():
        real = tf.where(is_real(target))
        ids = tf.gather_nd(target, real)
    return tf.gather_nd(states, real), ids


def chunked_cross_entropy(
    states: tf.Tensor,
    output: OutputLayer,
    target: tf.Tensor,
    smoothing: float,
    alpha: float = 0.0,
    matrix_is_frozen: bool = False,
) -> Totals:
    """Sums the label-smoothed cross-entropy over unpadded tokens, a chunk of logits at a time.

    With logits z, the loss is log Σ exp(z) - (1 - ε) z[target] - ε mean(z).
    Only its first term needs every logit. The result is that of `cross_entropy`, in less memory.
    With `matrix_is_frozen`, it saves the product that gives the output matrix's gradient.
    """
    weights = [tf.cast(weight, states.dtype) for weight in output.weights]
    frozen, learnt = (weights[:1], weights[1:]) if matrix_is_frozen else ([], weights)
    with_gradient = tf.custom_gradient(lambda *tensors: _log_partition(alpha, frozen, *tensors))
    log_partition, correct = with_gradient(target, states, *learnt)
    of_target, of_mean = output.sums(tf.cast(states, tf.float32), target)
    loss = log_partition - (1 - smoothing) * of_target - smoothing * of_mean
    return Totals(loss, log_partition - of_target, correct, tf.cast(tf.size(target), tf.float32))


def _log_partition(
    alpha: float, frozen: list[tf.Tensor], target: tf.Tensor, states: tf.Tensor, *weights: tf.Tensor
) -> tuple[tuple[tf.Tensor, tf.Tensor], Callable]:
    """Computes the softmax's normaliser, log Σ exp(z) for logits z, a chunk of tokens at a time.

    The gradient with respect to z is softmax(z). It is computed in the forward pass, while each
    chunk is still in the processor's cache. `frozen` and `weights` together are the output layer's
    matrix and any bias, and only `weights` get a gradient.

    Returns:
        `((total, correct), gradient_function)`, as `tf.custom_gradient` expects. `total` is the
        normaliser summed over all tokens, and `correct` counts the tokens at which the target has
        the highest logit.
    """
    output = OutputLayer(*frozen, *weights)
    vocabulary, d_model = output.matrix.shape
    at_once = _LOGITS_AT_ONCE_ON_A_GPU if kernels.accelerator() else _LOGITS_AT_ONCE
    # Below some hundred rows the products slow down by more than the cache saves.
    rows = 2 * max(at_once // vocabulary // 2, d_model)  # Even, for R-Drop's two passes.
    chunks = (tf.shape(states)[0] + rows - 1) // rows

    def add_chunk(i: tf.Tensor, *sums: tf.Tensor) -> tuple[tf.Tensor, ...]:
        total, correct, d_states, *d_weights = sums
        x, ids = states[i * rows : (i + 1) * rows], target[i * rows : (i + 1) * rows]
        with tf.GradientTape() as tape:
            tape.watch([x, *weights])
            logits = output(x)
        highest = tf.reduce_max(logits, axis=1)
        hits = tf.gather(logits, ids, batch_dims=1) >= highest
        probs = tf.nn.softmax(logits)
        d_logits = probs + r_drop.gradient(probs, alpha) if alpha else probs
        d_x, *d_of_chunk = tape.gradient(logits, [x, *weights], output_gradients=d_logits)
        # log p = z - log Σ exp(z) for every piece. The likeliest one cannot underflow.
        likeliest = tf.cast(tf.reduce_max(probs, axis=1), tf.float32)
        return (
            i + 1,
            total + tf.reduce_sum(tf.cast(highest, tf.float32) - tf.math.log(likeliest)),
            correct + tf.reduce_sum(tf.cast(hits, tf.float32)),
            tf.concat([d_states, d_x], axis=0),
            *(d + tf.cast(more, tf.float32) for d, more in zip(d_weights, d_of_chunk, strict=True)),
        )

    shapes = [[], [], [], [None, d_model], *(weight.shape for weight in weights)]
    _, total, correct, d_states, *d_weights = tf.while_loop(
        lambda i, *_: i < chunks,
        add_chunk,
        (0, 0.0, 0.0, states[:0], *(tf.zeros(weight.shape) for weight in weights)),
        shape_invariants=tuple(map(tf.TensorShape, shapes)),
        parallel_iterations=1,
    )

    def gradient(d_total: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor | None, ...]:
        d_output = (tf.cast(d_total * d, states.dtype) for d in d_weights)
        return None, tf.cast(d_total, states.dtype) * d_states, *d_output

    return (total, correct), gradient
