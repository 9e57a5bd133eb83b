"""Converts weights between Hugging Face's T5 models and this package's model.

T5 scales three things differently from the paper, and the weights absorb all three:

- It does not divide attention's scores by √d_k. So its query matrices are multiplied by √d_k.
- It does not multiply the embeddings by √d_model, and it divides the logits by √d_model. Dividing
  the shared embedding matrix by √d_model does both.

In this file, "their" refers to T5 and "our" to this package.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfm_paper.config.settings import RELATIVE_BUCKETS, ModelConfig
from tfm_paper.pretrained.checks import check_none_left, take, take_tied
from tfm_paper.storage.arrays import Arrays
from tfm_paper.storage.checkpoints import EMBEDDINGS

_SHARED = "shared.weight"
_TIED = [_SHARED, "encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "lm_head.weight"]
# The published models hold this table, but T5 has no relative positions in cross-attention.
_UNUSED = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"


def from_t5_weights(theirs: Arrays, config: ModelConfig, original_ids: list[int]) -> Arrays:
    """Converts a T5 model's weights to this package's names, layout and scales.

    Args:
        theirs: The T5 weights, by their PyTorch names. This dict is emptied to save memory.
        config: The same architecture as this package's settings.
        original_ids: For each of this package's token ids, the id in T5's vocabulary.

    Raises:
        UnsupportedModelError: If a weight is missing, unexpected, or of a wrong shape or value.
    """
    ours = {}
    for weight in _layer_weights(config):
        array = take(theirs, weight.theirs, weight.their_shape)
        array = array.T if weight.is_transposed else array
        ours[weight.ours] = np.ascontiguousarray(array.reshape(weight.our_shape) * weight.scale)
    shared = take_tied(theirs, _TIED, (max(original_ids) + 1, config.d_model))
    ours[EMBEDDINGS] = shared[original_ids] / math.sqrt(config.d_model)
    theirs.pop(_UNUSED, None)
    check_none_left(theirs, "T5")
    return ours


def to_t5_weights(ours: Arrays, config: ModelConfig, our_ids: list[int]) -> Arrays:
    """Converts this package's weights to the names, layout and scales of a Hugging Face T5 model.

    Args:
        our_ids: For each id in T5's vocabulary, this package's token id.
    """
    theirs = {_SHARED: ours[EMBEDDINGS][our_ids] * math.sqrt(config.d_model)}
    for weight in _layer_weights(config):
        array = ours[weight.ours] / weight.scale
        if weight.is_transposed:
            array = array.reshape(weight.their_shape[::-1]).T
        theirs[weight.theirs] = np.ascontiguousarray(array)
    return theirs


class _Weight(NamedTuple):
    """The name and shape of one weight, both in this package's model and in T5."""

    ours: str
    our_shape: tuple[int, ...]
    theirs: str
    their_shape: tuple[int, ...]
    is_transposed: bool = False  # PyTorch stores a dense layer's matrix as [outputs, inputs].
    scale: float = 1.0  # Ours is theirs times this.


def _layer_weights(config: ModelConfig) -> Iterator[_Weight]:
    """Yields every weight but the embedding matrix, with its counterpart in T5."""
    width = (config.d_model,)
    heads = (config.num_heads, config.key_dim)
    inner = (config.d_ff,)

    def dense(ours: str, theirs: str, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> _Weight:
        matrix = math.prod(outputs), math.prod(inputs)
        return _Weight(f"{ours}/kernel", inputs + outputs, f"{theirs}.weight", matrix, True)

    def norm(ours: str, theirs: str) -> _Weight:
        return _Weight(f"{ours}/gamma", width, f"{theirs}.weight", width)

    def attention(ours: str, sublayer: str, kind: str) -> Iterator[_Weight]:
        theirs = f"{sublayer}.{kind}"
        query = dense(f"{ours}/query", f"{theirs}.q", width, heads)
        yield query._replace(scale=math.sqrt(config.key_dim))
        yield dense(f"{ours}/key", f"{theirs}.k", width, heads)
        yield dense(f"{ours}/value", f"{theirs}.v", width, heads)
        yield dense(f"{ours}/attention_output", f"{theirs}.o", heads, width)
        yield norm(f"{ours}_norm/norm", f"{sublayer}.layer_norm")

    def feed_forward(ours: str, sublayer: str) -> Iterator[_Weight]:
        yield dense(f"{ours}/inner", f"{sublayer}.DenseReluDense.wi", width, inner)
        yield dense(f"{ours}/outer", f"{sublayer}.DenseReluDense.wo", inner, width)
        yield norm(f"{ours}_norm/norm", f"{sublayer}.layer_norm")

    for stack, depth in zip(("encoder", "decoder"), config.depths, strict=True):
        for i in range(depth):
            ours = f"{stack}{i}"
            theirs = f"{stack}.block.{i}.layer"
            yield from attention(f"{ours}/self_attention", f"{theirs}.0", "SelfAttention")
            if stack == "encoder":
                yield from feed_forward(f"{ours}/feed_forward", f"{theirs}.1")
            else:
                yield from attention(f"{ours}/cross_attention", f"{theirs}.1", "EncDecAttention")
                yield from feed_forward(f"{ours}/feed_forward", f"{theirs}.2")
        yield norm(f"{stack}_norm", f"{stack}.final_layer_norm")
        table = RELATIVE_BUCKETS, config.num_heads
        positions = f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
        yield _Weight(f"{stack}_positions/table", table, positions, table)
