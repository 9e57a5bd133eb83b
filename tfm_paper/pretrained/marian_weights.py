"""Converts weights between Hugging Face's Marian models and this package's model.

Both are the paper's Transformer, with different names and layouts for the weights. The `convert`
command maps from Marian, and the Hugging Face export maps back. In this file, "their" refers to
Marian and "our" to this package.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfm_paper.config.settings import ModelConfig
from tfm_paper.pretrained.checks import UnsupportedModelError, check_none_left, take, take_tied
from tfm_paper.pretrained.marian_config import MarianConfig
from tfm_paper.storage.arrays import Arrays
from tfm_paper.storage.checkpoints import EMBEDDINGS, OUTPUT_BIAS
from tfm_paper.text.tokenizer import Tokenizer

SHARED = "model.shared.weight"
LOGITS_BIAS = "final_logits_bias"
# The output bias of a piece that must never be predicted. A lower value would inflate the loss,
# because label smoothing counts every piece.
_MASKED = -100.0

_EMBEDDINGS = [SHARED, "model.encoder.embed_tokens.weight", "model.decoder.embed_tokens.weight"]
_OUTPUT_MATRIX = "lm_head.weight"
_POSITIONS = re.compile(r".*\.embed_positions\.weight")


def from_marian_weights(
    theirs: Arrays, marian: MarianConfig, config: ModelConfig, original_ids: list[int]
) -> Arrays:
    """Converts a Marian model's weights to this package's names and layout.

    Args:
        theirs: The Marian weights, by their PyTorch names. This dict is emptied to save memory.
        marian: The Marian model's configuration.
        config: The same architecture as this package's settings.
        original_ids: For each of this package's token ids, the id in the Marian vocabulary.

    Raises:
        UnsupportedModelError: If a weight is missing, unexpected, or of a wrong shape or value.
    """
    d_model = config.d_model
    order = _column_order(d_model)
    ours = {}
    for weight in _layer_weights(config):
        array = take(theirs, weight.theirs, weight.their_shape)
        ours[weight.ours] = weight.reorder(array, order).T.reshape(weight.our_shape).copy()

    if theirs.keys() & _EMBEDDINGS:
        # Models that were ported in 2022 hold a wrong copy here. They were trained with tied ones.
        theirs.pop(_OUTPUT_MATRIX, None)
    shared = take_tied(theirs, [*_EMBEDDINGS, _OUTPUT_MATRIX], (marian.vocab_size, d_model))
    rows = np.array(original_ids)
    rows[Tokenizer.BOS] = marian.decoder_start_token_id
    ours[EMBEDDINGS] = shared[np.ix_(rows, order)]
    if LOGITS_BIAS not in theirs:
        raise UnsupportedModelError(
            f"its weights lack {LOGITS_BIAS}, as a tf_model.h5 from before September 2022 does, "
            "and it would translate worse without it. Use the model's pytorch_model.bin"
        )
    ours[OUTPUT_BIAS] = take(theirs, LOGITS_BIAS, (1, marian.vocab_size))[0, rows]
    ours[OUTPUT_BIAS][[Tokenizer.PAD, Tokenizer.BOS]] = _MASKED  # Marian never predicts these.

    if not marian.scale_embedding:
        # Our model always multiplies its embeddings by √d_model, so they are divided by it here.
        # They also produce the logits, so the last layer norm is scaled up to compensate.
        last_norm = f"decoder{marian.decoder_layers - 1}/feed_forward_norm/norm"
        ours[EMBEDDINGS] *= d_model**-0.5
        ours[f"{last_norm}/gamma"] *= d_model**0.5
        ours[f"{last_norm}/beta"] *= d_model**0.5
    for name in list(filter(_POSITIONS.fullmatch, theirs)):
        table = take(theirs, name, (*theirs[name].shape[:1], d_model))
        if not np.allclose(table, _sinusoids(*table.shape), atol=0.01):  # It may have been rounded.
            raise UnsupportedModelError(f"its {name} is not the paper's sines and cosines")
    check_none_left(theirs, "Marian")
    return ours


def to_marian_weights(ours: Arrays, config: ModelConfig, our_ids: list[int]) -> Arrays:
    """Converts this package's weights to the names and layout of a Hugging Face Marian model.

    Args:
        ours: The weights of a run, by name.
        config: The run's architecture.
        our_ids: For each id in the Marian vocabulary, this package's token id.
    """
    order = np.argsort(_column_order(config.d_model))
    theirs = {}
    for weight in _layer_weights(config):
        array = ours[weight.ours].reshape(weight.their_shape[::-1]).T
        theirs[weight.theirs] = np.ascontiguousarray(weight.reorder(array, order))
    theirs[SHARED] = ours[EMBEDDINGS][np.ix_(np.array(our_ids), order)]
    bias = ours.get(OUTPUT_BIAS, np.zeros(len(ours[EMBEDDINGS]), np.float32))
    return theirs | {LOGITS_BIAS: bias[None, our_ids]}


class _Weight(NamedTuple):
    """The name and shape of one weight, both in this package's model and in Marian."""

    ours: str
    our_shape: tuple[int, ...]
    theirs: str
    their_shape: tuple[int, ...]  # A matrix is [outputs, inputs].
    width_axis: int | None  # Which of their axes has the size d_model, if any.

    def reorder(self, array: np.ndarray, order: np.ndarray) -> np.ndarray:
        """Returns a weight array with its axis of size d_model rearranged into the given order.

        The array must have the shape that Marian uses. If it has no such axis, it is unchanged.
        """
        return array if self.width_axis is None else array.take(order, self.width_axis)


def _layer_weights(config: ModelConfig) -> Iterator[_Weight]:
    """Yields every weight of the encoder and decoder layers, with its counterpart in Marian."""
    width = (config.d_model,)
    heads = (config.num_heads, config.key_dim)
    inner = (config.d_ff,)

    def dense(
        ours: str, theirs: str, inputs: tuple[int, ...], outputs: tuple[int, ...]
    ) -> Iterator[_Weight]:
        rows = math.prod(outputs)
        columns = math.prod(inputs)
        writes_width = outputs is width  # `==` would also match where d_ff equals d_model.
        matrix_axis = 0 if writes_width else 1
        bias_axis = 0 if writes_width else None
        yield _Weight(
            f"{ours}/kernel", inputs + outputs, f"{theirs}.weight", (rows, columns), matrix_axis
        )
        yield _Weight(f"{ours}/bias", outputs, f"{theirs}.bias", (rows,), bias_axis)

    def norm(ours: str, theirs: str) -> Iterator[_Weight]:
        for our_part, their_part in (("gamma", "weight"), ("beta", "bias")):
            yield _Weight(f"{ours}_norm/norm/{our_part}", width, f"{theirs}.{their_part}", width, 0)

    def attention(ours: str, theirs: str) -> Iterator[_Weight]:
        for part in ("query", "key", "value"):
            yield from dense(f"{ours}/{part}", f"{theirs}.{part[0]}_proj", width, heads)
        yield from dense(f"{ours}/attention_output", f"{theirs}.out_proj", heads, width)
        yield from norm(ours, f"{theirs}_layer_norm")

    for stack, depth in zip(("encoder", "decoder"), config.depths, strict=True):
        for i in range(depth):
            ours = f"{stack}{i}"
            theirs = f"model.{stack}.layers.{i}"
            yield from attention(f"{ours}/self_attention", f"{theirs}.self_attn")
            if stack == "decoder":
                yield from attention(f"{ours}/cross_attention", f"{theirs}.encoder_attn")
            yield from dense(f"{ours}/feed_forward/inner", f"{theirs}.fc1", width, inner)
            yield from dense(f"{ours}/feed_forward/outer", f"{theirs}.fc2", inner, width)
            yield from norm(f"{ours}/feed_forward", f"{theirs}.final_layer_norm")


def _column_order(d_model: int) -> np.ndarray:
    """Returns, for each of the model's d_model dimensions, the matching dimension in Marian.

    Marian's positional encoding has all the sines first and then all the cosines, whereas the paper
    alternates them. Nothing else depends on the order of the dimensions, so permuting every weight
    in this way makes the two models equivalent.
    """
    columns = np.arange(d_model)
    return columns // 2 + columns % 2 * math.ceil(d_model / 2)


def _sinusoids(positions: int, d_model: int) -> np.ndarray:
    """Returns Marian's positional encodings, `[positions, d_model]`: sines first, then cosines."""
    angles = np.arange(positions)[:, None] / 10_000 ** (np.arange(0, d_model, 2) / d_model)
    return np.hstack([np.sin(angles), np.cos(angles[:, : d_model // 2])])
