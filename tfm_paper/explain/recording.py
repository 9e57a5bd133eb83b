"""Listens to a model's own layers while it runs. Nothing here computes what they compute."""

import contextlib
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfm_paper.errors import UserError
from tfm_paper.explain.trace import AttentionTrace, StackTrace, Trace
from tfm_paper.layers import Attention
from tfm_paper.model import Transformer

Calls = list[tuple[list[Any], Any]]  # The arguments, in their declared order, and the result.

_ADD_NORMS = ("self_attention_norm", "cross_attention_norm", "feed_forward_norm")


def record(model: Transformer, source: Sequence[int], decoder_input: Sequence[int]) -> Trace:
    """Runs `model` eagerly on one pair of id sequences, and returns what its layers saw."""
    kinds = {
        "encoder": [layer.self_attention for layer in model.encoder],
        "decoder": [layer.self_attention for layer in model.decoder],
        "cross": [layer.cross_attention for layer in model.decoder],
    }
    with contextlib.ExitStack() as hooks:

        def listen(layers: Sequence[keras.Layer], method: str = "call") -> list[Calls]:
            return [hooks.enter_context(_listening(layer, method)) for layer in layers]

        weights = {kind: listen(layers, "attention_weights") for kind, layers in kinds.items()}
        values = {kind: listen(layers, "keys_and_values") for kind, layers in kinds.items()}
        (embeddings,) = listen([model.embedding])
        add_norms = [
            [listen([getattr(x, name) for name in _ADD_NORMS if hasattr(x, name)]) for x in stack]
            for stack in (model.encoder, model.decoder)
        ]
        memory, source_mask = model.encode(tf.constant([source]))
        model.decode(tf.constant([decoder_input]), memory, source_mask)

    attention = {kind: _attention(kinds[kind][0], weights[kind], values[kind]) for kind in kinds}
    encoder, decoder = (
        _stack(embedded, layers)
        for (_, embedded), layers in zip(embeddings, add_norms, strict=True)
    )
    return Trace(attention, encoder, decoder)


@contextlib.contextmanager
def _listening(layer: keras.Layer, name: str) -> Iterator[Calls]:
    """Notes the calls of one method of one layer. Afterwards the layer is as it was."""
    method, calls = getattr(layer, name), Calls()

    def hook(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        bound = inspect.signature(method).bind(*args, **kwargs)
        bound.apply_defaults()
        calls.append((list(bound.args), result))
        return result

    vars(layer)[name] = hook  # Past `setattr`, so that Keras tracks nothing.
    try:
        yield calls
    finally:
        del vars(layer)[name]


def _attention(layer: Attention, weights: list[Calls], values: list[Calls]) -> AttentionTrace:
    if not all(weights + values):
        raise UserError(
            f"{type(layer).__name__} does not call `attention_weights` and `keys_and_values`, "
            "so its attention cannot be shown. Override those, and leave `call` as it is."
        )
    arguments, results = zip(*(calls[-1] for calls in weights), strict=True)
    mask = arguments[0][2]
    return AttentionTrace(
        weights=np.concatenate(results),
        queries=np.concatenate([own[0] for own in arguments]),
        keys=np.concatenate([own[1] for own in arguments]),
        values=np.concatenate([calls[-1][1][1] for calls in values]),
        mask=np.broadcast_to(True if mask is None else mask, results[0].shape)[0, 0],
    )


def _stack(embeddings: tf.Tensor, layers: list[list[Calls]]) -> StackTrace:
    """`layers` holds the one call `add_norm(x, update)` of each sub-layer of each layer."""
    (inputs, *_), _ = layers[0][0][0]
    updates = [[arguments[1] for ((arguments, _),) in layer] for layer in layers]
    states = [[result for ((_, result),) in layer] for layer in layers]
    return StackTrace(*(np.array(x)[..., 0, :, :] for x in (embeddings, inputs, updates, states)))
