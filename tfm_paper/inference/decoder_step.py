"""Wraps a Transformer, or an ensemble, as the function that beam search calls for each token."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfm_paper.inference.search import State, Step
from tfm_paper.layers import KeyValueCache
from tfm_paper.layers.stacks import DecoderCache
from tfm_paper.model import Transformer


def begin(
    models: Sequence[Transformer], source: tf.Tensor, writable: int | None = None
) -> tuple[Step, State]:
    """Runs the encoder on a batch, and returns the decoding function and state for beam search.

    The function takes each hypothesis's latest token and the state. It returns the next token's
    log-probabilities and the new state.

    Args:
        source: Token ids, `[sentences, length]`.
        writable: If given, the search gets the log-probabilities of only the first so many ids.
    """
    outputs = [model.embedding.output_layer().for_few_rows() for model in models]

    def step(ids: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        caches, mask = _unpack(state)
        # In the first step all of a sentence's beams hold just BOS, so one row is decoded for them.
        alike = tf.size(ids) // tf.shape(caches[0][0].target.keys)[0]
        ids = tf.reshape(ids, [-1, alike])[:, 0]
        log_probs = []
        for model, model_caches, output in zip(models, caches, outputs, strict=True):
            states = model.decode(ids[:, None], None, mask, model_caches)
            log_probs.append(tf.nn.log_softmax(output(tf.squeeze(states, 1))))
        per_beam, per_sentence = _pack(caches, mask)
        found = ensemble(log_probs)[:, :writable], per_beam
        of_all, per_beam = tf.cond(alike > 1, lambda: _repeat(found, alike), lambda: found)
        return of_all, State(per_beam, per_sentence)

    return step, first_state(models, source)


def first_state(models: Sequence[Transformer], source: tf.Tensor) -> State:
    """Runs each model's encoder, and returns the attention caches that decoding starts from.

    `source` holds token ids, `[sentences, length]`. The result also holds its padding mask.
    """
    memories, masks = zip(*(model.encode(source) for model in models), strict=True)
    caches = [m.start_caches(memory) for m, memory in zip(models, memories, strict=True)]
    return _pack(caches, masks[0])


def ensemble(log_probs: list[tf.Tensor]) -> tf.Tensor:
    """Averages the probabilities of several models, and returns the logarithm of the mean."""
    if len(log_probs) == 1:
        return log_probs[0]
    return tf.reduce_logsumexp(log_probs, axis=0) - math.log(len(log_probs))


def _repeat(nest: Any, times: tf.Tensor) -> Any:
    rows = tf.range(tf.shape(tf.nest.flatten(nest)[0])[0] * times) // times
    return tf.nest.map_structure(lambda x: tf.gather(x, rows), nest)


def _pack(caches: list[list[DecoderCache]], mask: tf.Tensor) -> State:
    """Converts the decoders' attention caches from objects to nested lists and tuples of tensors.

    `tf.while_loop` can pass such tensors from one step to the next, but not the cache objects.
    """
    target = [[(c.target.keys, c.target.values) for c in layers] for layers in caches]
    memory = [[(c.memory.keys, c.memory.values) for c in layers] for layers in caches]
    return State(per_beam=target, per_sentence=(memory, mask))


def _unpack(state: State) -> tuple[list[list[DecoderCache]], tf.Tensor]:
    memory, mask = state.per_sentence
    caches = [
        [DecoderCache(KeyValueCache(*t), KeyValueCache(*m)) for t, m in zip(*layers, strict=True)]
        for layers in zip(state.per_beam, memory, strict=True)
    ]
    return caches, mask
