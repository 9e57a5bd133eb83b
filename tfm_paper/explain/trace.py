"""Data classes that hold a model's activations and beam search steps for one sentence."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class AttentionTrace:
    """The attention weights, queries, keys and values for one sentence, in every layer and head.

    It covers one kind of attention: the encoder's, the decoder's, or cross-attention.
    """

    weights: np.ndarray  # [layers, heads, queries, keys], as `attention_weights` returned them.
    queries: np.ndarray  # [layers, heads, queries, d_k]
    keys: np.ndarray  # [layers, heads, keys, d_k]
    values: np.ndarray  # [layers, heads, keys, d_v]
    mask: np.ndarray  # [queries, keys], true where a query may see a key.
    bias: np.ndarray | None = None  # [heads, queries, keys], added to scores by relative positions.


@dataclass(frozen=True)
class StackTrace:
    """The hidden states of the encoder or the decoder for one sentence, from input to last layer.

    A layer's sub-layers are self-attention, cross-attention (in the decoder) and feed-forward.
    """

    embeddings: np.ndarray  # [length, d_model], scaled by √d_model.
    inputs: np.ndarray  # [length, d_model], with the positions added.
    updates: np.ndarray  # [layers, sub-layers, length, d_model]: Sublayer(x).
    states: np.ndarray  # [layers, sub-layers, length, d_model]: x after Add & Norm.
    normalised: np.ndarray | None = None  # As `states`. With pre-norm, what each sub-layer reads.

    @property
    def positions(self) -> np.ndarray:
        """The positional encodings that the model added to the embeddings, `[length, d_model]`."""
        return self.inputs - self.embeddings


@dataclass(frozen=True)
class Trace:
    """The attention and hidden states that one forward pass of the Transformer produces."""

    attention: dict[str, AttentionTrace]  # By kind: "encoder", "decoder" and "cross".
    encoder: StackTrace
    decoder: StackTrace
    output: np.ndarray  # [length, d_model]: what the decoder gives to the linear layer.


@dataclass(frozen=True)
class Prediction:
    """A token that could come next, with its logit and the softmax of that."""

    piece: str
    logit: float
    probability: float


Fate = Literal["kept", "finished", "outscored", "abandoned", "banned", "dropped"]


@dataclass(frozen=True)
class Candidate:
    """A token that could extend a hypothesis, and its fate: what beam search did with it.

    - "kept": It is in the next step's beam.
    - "finished": It ends a hypothesis, which is one of the best so far.
    - "outscored": It ends a hypothesis, but a whole beam of finished ones score higher.
    - "abandoned": It would be kept, but the search stops here.
    - "banned": Its total is high enough, but a rule forbids it, as one does an empty translation.
    - "dropped": Its total is too low.
    """

    piece: str
    probability: float
    fate: Fate


@dataclass(frozen=True)
class Beam:
    """A partial translation at one step of beam search, with the tokens that could come next."""

    pieces: list[str]  # The decoder's input: BOS, and what has been written so far.
    log_probability: float
    candidates: list[Candidate]  # The likeliest next pieces, and any other that was chosen.


@dataclass(frozen=True)
class Finished:
    """A complete translation that beam search found, with its score."""

    pieces: list[str]
    text: str
    score: float  # Log-probability / length penalty.
