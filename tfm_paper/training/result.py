"""What a finished run came to. It is also the `state.json` of the run's final weights."""

from dataclasses import dataclass
from typing import Any, Self

from tfm_paper.inference.scoring import Scores


@dataclass(frozen=True)
class TrainingResult:
    step: int
    data: str  # What the corpus was.
    weights: str  # Which weights were kept: the last, the best, or an average.
    valid_loss: float | None  # Each of these is None if `max_minutes` left no time for it.
    valid: Scores | None
    test: Scores | None  # Or if there is no test set.

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        scores: dict[str, Any] = {
            name: state[name] and Scores(**state[name]) for name in ("valid", "test")
        }
        return cls(**(state | scores))
