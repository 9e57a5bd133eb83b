"""Marian's Transformer as Hugging Face stores it, and how its settings and weights map to ours.

It is the paper's model. `convert` reads this map one way, and the export the other.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tfm_paper.config.settings import DROPOUTS, ModelConfig
from tfm_paper.storage.checkpoints import EMBEDDINGS, OUTPUT_BIAS
from tfm_paper.storage.records import Arrays
from tfm_paper.text.characters import truncate
from tfm_paper.text.tokenizer import Tokenizer

EPSILON = 1e-5  # Of its layer normalisation. No setting changes it.
SHARED, LOGITS_BIAS = "model.shared.weight", "final_logits_bias"
# The bias of a piece that must have no probability. Label smoothing counts it, so it is no lower.
_MASKED = -100.0

_ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "swish": "swish", "silu": "swish"}
_COPY_OF_SHARED = re.compile(r"model\.shared\.weight|lm_head\.weight|.*\.embed_tokens\.weight")
_POSITIONS = re.compile(r".*\.embed_positions\.weight")


class Inexpressible(ValueError):
    """A variant that our model has no settings for. The message is the reason."""


@dataclass(frozen=True, kw_only=True)
class MarianConfig:
    """What `config.json` says of the network. The defaults are those of transformers."""

    vocab_size: int
    d_model: int
    encoder_layers: int
    decoder_layers: int
    encoder_attention_heads: int
    decoder_attention_heads: int
    encoder_ffn_dim: int
    decoder_ffn_dim: int
    pad_token_id: int
    eos_token_id: int
    decoder_start_token_id: int
    activation_function: str = "gelu"
    dropout: float = 0.1
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    max_position_embeddings: int = 1_024
    scale_embedding: bool = False
    share_encoder_decoder_embeddings: bool = True
    tie_word_embeddings: bool = True
    # Old files have these four. transformers overlooks them, and would run another model.
    normalize_before: bool = False
    normalize_embedding: bool = False
    add_final_layer_norm: bool = False
    static_position_embeddings: bool = True

    @classmethod
    def of(cls, config: ModelConfig, **ids: int) -> Self:
        encoder_layers, decoder_layers = config.depths
        return cls(
            d_model=config.d_model,
            encoder_layers=encoder_layers,
            decoder_layers=decoder_layers,
            encoder_attention_heads=config.num_heads,
            decoder_attention_heads=config.num_heads,
            encoder_ffn_dim=config.d_ff,
            decoder_ffn_dim=config.d_ff,
            activation_function=config.activation,
            max_position_embeddings=max(config.max_length, 512),
            scale_embedding=True,
            **{name: getattr(config, name) for name in DROPOUTS},
            **ids,  # type: ignore[arg-type]
        )

    def settings(self) -> dict[str, Any]:
        """Returns the same network as our settings, but for the size of its vocabulary."""
        faults = {
            "its embeddings are not tied three ways": not (
                self.share_encoder_decoder_embeddings and self.tie_word_embeddings
            ),
            "its two stacks differ in their heads or their feed-forward widths": (
                self.encoder_attention_heads != self.decoder_attention_heads
                or self.encoder_ffn_dim != self.decoder_ffn_dim
            ),
            f"its activation is {truncate(self.activation_function)}, not relu, gelu or swish": (
                self.activation_function not in _ACTIVATIONS
            ),
            "its positions are learnt": not self.static_position_embeddings,
            "it sets normalize_before, normalize_embedding or add_final_layer_norm": (
                self.normalize_before or self.normalize_embedding or self.add_final_layer_norm
            ),
        }
        if reasons := [reason for reason, found in faults.items() if found]:
            raise Inexpressible("; ".join(reasons))
        even = self.decoder_layers == self.encoder_layers
        return {
            "num_layers": self.encoder_layers,
            "decoder_layers": None if even else self.decoder_layers,
            "d_model": self.d_model,
            "d_ff": self.encoder_ffn_dim,
            "num_heads": self.encoder_attention_heads,
            **{name: getattr(self, name) for name in DROPOUTS},
            "activation": _ACTIVATIONS[self.activation_function],
            "norm_epsilon": EPSILON,
            "output_bias": True,
            "max_length": min(self.max_position_embeddings, 1_024),
        }


def to_our_weights(
    theirs: Arrays, marian: MarianConfig, config: ModelConfig, original_ids: list[int]
) -> Arrays:
    """Empties `theirs`, to save memory. `original_ids` has their id for each of ours."""
    order, d_model, ours = _width_order(config.d_model), config.d_model, {}
    for weight in _layer_weights(config):
        array = _take(theirs, weight.theirs, weight.their_shape)
        ours[weight.ours] = weight.reordered(array, order).T.reshape(weight.our_shape).copy()

    names = list(filter(_COPY_OF_SHARED.fullmatch, theirs)) or [SHARED]
    shared, *copies = (_take(theirs, name, (marian.vocab_size, d_model)) for name in names)
    if not all(np.array_equal(copy, shared) for copy in copies):
        raise Inexpressible(f"its weights {' and '.join(names)} are not all one matrix")
    rows = np.array(original_ids)
    rows[Tokenizer.BOS] = marian.decoder_start_token_id
    ours[EMBEDDINGS] = shared[np.ix_(rows, order)]
    theirs.setdefault(LOGITS_BIAS, np.zeros((1, marian.vocab_size)))
    ours[OUTPUT_BIAS] = _take(theirs, LOGITS_BIAS, (1, marian.vocab_size))[0, rows]
    ours[OUTPUT_BIAS][[Tokenizer.PAD, Tokenizer.BOS]] = _MASKED  # Marian has neither column.

    if not marian.scale_embedding:  # We always scale. The last norm makes up for it in the logits.
        last_norm = f"decoder{marian.decoder_layers - 1}/feed_forward_norm/norm"
        for name, power in (
            (EMBEDDINGS, -0.5),
            (f"{last_norm}/gamma", 0.5),
            (f"{last_norm}/beta", 0.5),
        ):
            ours[name] *= d_model**power
    for name in list(filter(_POSITIONS.fullmatch, theirs)):
        table = _take(theirs, name, (*theirs[name].shape[:1], d_model))
        if not np.allclose(table, _sinusoids(*table.shape), atol=0.01):  # It may have been rounded.
            raise Inexpressible(f"its {name} is not the paper's sines and cosines")
    if theirs:
        raise Inexpressible(f"it has a weight that Marian has not, {truncate(min(theirs))}")
    return ours


def to_their_weights(ours: Arrays, config: ModelConfig, our_ids: list[int]) -> Arrays:
    """The way back. `our_ids` has our id for each of theirs."""
    order, theirs = np.argsort(_width_order(config.d_model)), {}
    for weight in _layer_weights(config):
        array = ours[weight.ours].reshape(weight.their_shape[::-1]).T
        theirs[weight.theirs] = np.ascontiguousarray(weight.reordered(array, order))
    theirs[SHARED] = ours[EMBEDDINGS][np.ix_(np.array(our_ids), order)]
    bias = ours.get(OUTPUT_BIAS, np.zeros(len(ours[EMBEDDINGS]), np.float32))
    return theirs | {LOGITS_BIAS: bias[None, our_ids]}


class _Weight(NamedTuple):
    ours: str
    our_shape: tuple[int, ...]
    theirs: str
    their_shape: tuple[int, ...]  # A matrix is [outputs, inputs].
    width_axis: int | None  # The one of their axes that runs along d_model.

    def reordered(self, array: np.ndarray, order: np.ndarray) -> np.ndarray:
        return array if self.width_axis is None else array.take(order, self.width_axis)


def _layer_weights(config: ModelConfig) -> Iterator[_Weight]:
    width, heads, inner = (config.d_model,), (config.num_heads, config.key_dim), (config.d_ff,)

    def dense(
        ours: str, theirs: str, inputs: tuple[int, ...], outputs: tuple[int, ...]
    ) -> Iterator[_Weight]:
        rows, columns = math.prod(outputs), math.prod(inputs)
        matrix_axis, bias_axis = (0, 0) if outputs is width else (1, None)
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
        for ours, theirs in ((f"{stack}{i}", f"model.{stack}.layers.{i}") for i in range(depth)):
            yield from attention(f"{ours}/self_attention", f"{theirs}.self_attn")
            if stack == "decoder":
                yield from attention(f"{ours}/cross_attention", f"{theirs}.encoder_attn")
            yield from dense(f"{ours}/feed_forward/inner", f"{theirs}.fc1", width, inner)
            yield from dense(f"{ours}/feed_forward/outer", f"{theirs}.fc2", inner, width)
            yield from norm(f"{ours}/feed_forward", f"{theirs}.final_layer_norm")


def _width_order(d_model: int) -> np.ndarray:
    """Returns their column for each of ours.

    Their positions have all the sines and then all the cosines, where the paper takes them in turn.
    Nothing else tells one column from another, so reordering every weight makes the two the same.
    """
    columns = np.arange(d_model)
    return columns // 2 + columns % 2 * math.ceil(d_model / 2)


def _sinusoids(positions: int, d_model: int) -> np.ndarray:
    """Their table, `[positions, d_model]`."""
    angles = np.arange(positions)[:, None] / 10_000 ** (np.arange(0, d_model, 2) / d_model)
    return np.hstack([np.sin(angles), np.cos(angles[:, : d_model // 2])])


def _take(weights: Arrays, name: str, shape: tuple[int, ...]) -> np.ndarray:
    if name not in weights:
        raise Inexpressible(f"its weights lack {name}")
    if (array := weights.pop(name).astype(np.float32, copy=False)).shape != shape:
        raise Inexpressible(f"its {name} is {array.shape}, where config.json implies {shape}")
    if not np.isfinite(array).all():
        raise Inexpressible(f"its {name} holds numbers that are not finite")
    return array
