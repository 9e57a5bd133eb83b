"""What one sentence leaves in each layer and at each step of the search, as plain data."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class AttentionTrace:
    """One kind of attention, in every layer and head."""

    weights: np.ndarray  # [layers, heads, queries, keys], as `attention_weights` returned them.
    queries: np.ndarray  # [layers, heads, queries, d_k]
    keys: np.ndarray  # [layers, heads, keys, d_k]
    values: np.ndarray  # [layers, heads, keys, d_v]
    mask: np.ndarray  # [queries, keys], true where a query may see a key.


@dataclass(frozen=True)
class StackTrace:
    """The vectors of the encoder or the decoder, from the bottom of Figure 1 to the top.

    A layer's sub-layers are self-attention, cross-attention (in the decoder) and feed-forward.
    """

    embeddings: np.ndarray  # [length, d_model], scaled by √d_model.
    inputs: np.ndarray  # [length, d_model], with the positions added.
    updates: np.ndarray  # [layers, sub-layers, length, d_model]: Sublayer(x).
    states: np.ndarray  # [layers, sub-layers, length, d_model]: x after Add & Norm.

    @property
    def positions(self) -> np.ndarray:
        """`[length, d_model]`: what the model added to the embeddings."""
        return self.inputs - self.embeddings


@dataclass(frozen=True)
class Trace:
    """One pass through Figure 1."""

    attention: dict[str, AttentionTrace]  # By kind: "encoder", "decoder" and "cross".
    encoder: StackTrace
    decoder: StackTrace


@dataclass(frozen=True)
class Candidate:
    """A piece that could come next, and what the search did with it."""

    piece: str
    probability: float
    fate: Literal["kept", "finished", "dropped"]


@dataclass(frozen=True)
class Beam:
    """One hypothesis at one step of the search."""

    pieces: list[str]  # The decoder's input: BOS, and what has been written so far.
    log_probability: float
    candidates: list[Candidate]  # The likeliest next pieces, and any other that was taken.


@dataclass(frozen=True)
class Finished:
    """A hypothesis that reached EOS."""

    pieces: list[str]
    text: str
    score: float  # Log-probability / length penalty.
