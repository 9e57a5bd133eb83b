"""Records the activations inside a Transformer, through temporary hooks on its layers.

Nothing is recomputed here, so the recorded values are right for custom layers too.
"""

import contextlib
import inspect
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfm_paper.errors import UserError
from tfm_paper.explain.trace import AttentionTrace, StackTrace, Trace
from tfm_paper.layers import Attention
from tfm_paper.model import Transformer

_ADD_NORMS = ("self_attention_norm", "cross_attention_norm", "feed_forward_norm")


class _Call(NamedTuple):
    """One recorded call of a layer's method, with its arguments and its result."""

    arguments: list[Any]  # In the order in which the method declares them.
    result: Any
    bias: tf.Tensor | None  # The argument of that name, if the method was given one.


_Calls = list[_Call]  # All the calls of one method of one layer.


def record(model: Transformer, source: Sequence[int], decoder_input: Sequence[int]) -> Trace:
    """Runs a model eagerly on one sentence pair, and returns its attention and hidden states.

    Args:
        model: The Transformer to run. It is unchanged afterwards.
        source: The ids that the encoder reads.
        decoder_input: The ids of the target, shifted right behind BOS.
    """
    attention_layers = {
        "encoder": [layer.self_attention for layer in model.encoder],
        "decoder": [layer.self_attention for layer in model.decoder],
        "cross": [layer.cross_attention for layer in model.decoder],
    }
    with contextlib.ExitStack() as hooks:

        def hook(layers: Sequence[keras.Layer], method: str = "call") -> list[_Calls]:
            return [hooks.enter_context(_record_calls(layer, method)) for layer in layers]

        weight_calls = {}
        value_calls = {}
        for kind, layers in attention_layers.items():
            weight_calls[kind] = hook(layers, "attention_weights")
            value_calls[kind] = hook(layers, "keys_and_values")
        (embedding_calls,) = hook([model.embedding])
        encoder_calls = [hook(_add_norms(layer)) for layer in model.encoder]
        decoder_calls = [hook(_add_norms(layer)) for layer in model.decoder]
        encoder_reads = [hook(_add_norms(layer), "before") for layer in model.encoder]
        decoder_reads = [hook(_add_norms(layer), "before") for layer in model.decoder]

        memory, source_mask = model.encode(tf.constant([source]))
        output = model.decode(tf.constant([decoder_input]), memory, source_mask)

    attention = {
        kind: _attention_trace(layers[0], weight_calls[kind], value_calls[kind])
        for kind, layers in attention_layers.items()
    }
    source_embedding, target_embedding = embedding_calls
    pre_norm = _add_norms(model.encoder[0])[0].pre_norm
    encoder = _stack_trace(source_embedding.result, encoder_calls, encoder_reads, pre_norm)
    decoder = _stack_trace(target_embedding.result, decoder_calls, decoder_reads, pre_norm)
    return Trace(attention, encoder, decoder, np.array(output)[0])


def _add_norms(layer: keras.Layer) -> list[keras.Layer]:
    """Returns the Add & Norm blocks of an encoder or decoder layer, in the order that they run."""
    return [getattr(layer, name) for name in _ADD_NORMS if hasattr(layer, name)]


@contextlib.contextmanager
def _record_calls(layer: keras.Layer, name: str) -> Iterator[_Calls]:
    """Records every call of one of a layer's methods, until the `with` block ends."""
    method = getattr(layer, name)
    calls: _Calls = []

    def hook(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        bound = inspect.signature(method).bind(*args, **kwargs)
        bound.apply_defaults()
        calls.append(_Call(list(bound.args), result, kwargs.get("bias")))
        return result

    vars(layer)[name] = hook  # This bypasses `setattr`, so that Keras does not track the hook.
    try:
        yield calls
    finally:
        del vars(layer)[name]


def _attention_trace(
    layer: Attention, weight_calls: list[_Calls], value_calls: list[_Calls]
) -> AttentionTrace:
    """Stacks the attention that was recorded in each layer into arrays with a layer axis.

    Args:
        layer: One of the attention layers. It is used only to name its class in the `UserError`
            that is raised if a layer never called one of the two methods below.
        weight_calls: For each layer, the recorded calls of `attention_weights`.
        value_calls: For each layer, the recorded calls of `keys_and_values`.
    """
    if not all(weight_calls + value_calls):
        raise UserError(
            f"{type(layer).__name__} does not call `attention_weights` and `keys_and_values`, "
            "so its attention cannot be shown. Override those, and leave `call` as it is."
        )
    last_calls = [calls[-1] for calls in weight_calls]
    keys_and_values = [calls[-1].result for calls in value_calls]
    first_layer = last_calls[0]
    _, _, mask, *_ = first_layer.arguments
    bias = first_layer.bias  # The layers of a stack share it.
    # Each tensor has a batch axis of size 1, which concatenation turns into the layer axis.
    return AttentionTrace(
        weights=np.concatenate([call.result for call in last_calls]),
        queries=np.concatenate([call.arguments[0] for call in last_calls]),
        keys=np.concatenate([call.arguments[1] for call in last_calls]),
        values=np.concatenate([values for _, values in keys_and_values]),
        mask=np.broadcast_to(True if mask is None else mask, first_layer.result.shape)[0, 0],
        bias=None if bias is None else np.array(bias)[0],
    )


def _stack_trace(
    embeddings: tf.Tensor,
    add_norm_calls: list[list[_Calls]],
    before_calls: list[list[_Calls]],
    pre_norm: bool,
) -> StackTrace:
    """Collects the hidden states that were recorded in the encoder or the decoder.

    Args:
        embeddings: `[1, length, d_model]`, the output of the embedding layer.
        add_norm_calls: For each layer and each of its sub-layers, a list that holds the single
            call `add_norm(x, update)`.
        before_calls: The same for `add_norm.before(x)`, which gives the sub-layer its input.
        pre_norm: Whether that input is normalised. If not, it is one of the other arrays.
    """
    layers = [[call for (call,) in sub_layers] for sub_layers in add_norm_calls]
    reads = [[call.result for (call,) in sub_layers] for sub_layers in before_calls]

    def without_batch_axis(tensors: Any) -> np.ndarray:
        return np.array(tensors)[..., 0, :, :]

    return StackTrace(
        embeddings=without_batch_axis(embeddings),
        inputs=without_batch_axis(layers[0][0].arguments[0]),
        updates=without_batch_axis([[call.arguments[1] for call in layer] for layer in layers]),
        states=without_batch_axis([[call.result for call in layer] for layer in layers]),
        normalised=without_batch_axis(reads) if pre_norm else None,
    )
