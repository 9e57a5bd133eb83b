"""Says which of a model's cross-attention weights show which word translates which."""

import dataclasses
from typing import Any, Self, TypeVar

import numpy as np

from tfm_paper.config.settings import ModelConfig
from tfm_paper.storage.records import Count

Weights = TypeVar("Weights", np.ndarray, Any)  # An array or a tensor.


@dataclasses.dataclass(frozen=True)
class AlignmentRule:
    """The decoder layer, and the moment, whose cross-attention is read as a word alignment.

    A layer can look at a piece's source in the step that writes the piece. Or it can do so one step
    later, when the decoder reads the piece back as its input (Chen et al. 2020).
    """

    layer: Count  # From 0.
    read_back: bool

    @classmethod
    def default(cls, config: ModelConfig) -> Self:
        """Returns the rule for weights that have none stored with them.

        It is seldom the best, but every model must look at a word's source before it writes it.
        """
        return cls(layer=2 * config.depths[1] // 3, read_back=False)

    def rows_by_piece(self, weights: Weights) -> Weights:
        """Maps attention `[..., steps, source]` to one row for each piece of the target but EOS."""
        return weights[..., 1:, :] if self.read_back else weights[..., :-1, :]
