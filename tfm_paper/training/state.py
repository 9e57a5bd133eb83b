"""What `state.json` holds: a run's step and running metrics, or a finished run's result."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from tfm_paper.errors import UserError
from tfm_paper.metrics import Scores
from tfm_paper.run_dir import from_stored

Metrics = dict[str, float | None]

# In float16 the loss scale may have to halve 15 times before an update goes through.
_MOST_SKIPS_IN_A_ROW = 25
_LOG_SIZES = "journal"  # The name under which format 1 stores them.


class Update(NamedTuple):
    """What one step reports. The first four are the batch's `Totals`."""

    loss: float
    nll: float
    correct: float
    tokens: float
    gradient_norm: float  # Not finite if the update was skipped.
    learning_rate: float


@dataclass
class TrainerState:
    """All that a checkpoint holds beside the arrays."""

    data: str = ""  # Says what the corpus is, for the model card.
    fingerprint: str = ""  # Of the training ids.
    step: int = 0
    position: list[int] = field(default_factory=lambda: [0, 0])  # Of the next batch.
    target_tokens: int = 0
    learning_rate: float = 0.0
    window: dict[str, float] = field(default_factory=dict)  # Sums since metrics were last logged.
    skips_in_a_row: int = 0
    valid_losses: dict[int, float] = field(default_factory=dict)  # By step.
    timings: list[float] = field(default_factory=list)  # Seconds an update, until the end is set.
    log_sizes: dict[str, int] = field(default_factory=dict)  # Bytes, by path within the run.

    @classmethod
    def from_state(cls, stored: dict[str, Any]) -> Self:
        state = from_stored(cls, stored | {"log_sizes": stored.get(_LOG_SIZES, {})})
        state.valid_losses = {int(step): loss for step, loss in state.valid_losses.items()}
        return state

    def to_state(self) -> dict[str, Any]:
        stored = dataclasses.asdict(self)
        stored[_LOG_SIZES] = stored.pop("log_sizes")
        return stored

    def add(self, update: Update) -> None:
        self.step += 1
        self.target_tokens += int(update.tokens)
        self.learning_rate = update.learning_rate
        made = math.isfinite(update.gradient_norm)
        self.skips_in_a_row = 0 if made else self.skips_in_a_row + 1
        if self.skips_in_a_row >= _MOST_SKIPS_IN_A_ROW:
            raise diverged(self.step)
        sums: dict[str, float] = {"steps": 1}
        if made:
            sums |= {"updates": 1, "gradient_norm": update.gradient_norm}
        if math.isfinite(update.loss):
            sums |= {name: getattr(update, name) for name in ("loss", "nll", "correct", "tokens")}
        for name, value in sums.items():
            self.window[name] = self.window.get(name, 0) + value

    def take_metrics(self) -> Metrics:
        """Returns the means over the window, and starts the next."""
        sums, self.window = self.window, {}
        updates = sums.get("updates", 0)
        return {
            **per_token(sums),
            "learning_rate": self.learning_rate,
            "gradient_norm": sums["gradient_norm"] / updates if updates else None,
            "skipped_updates": sums["steps"] - updates,
            "target_tokens": self.target_tokens,
        }

    @property
    def best_step(self) -> int | None:
        return min(self.valid_losses, key=self.valid_losses.__getitem__, default=None)


@dataclass(frozen=True)
class TrainingResult:
    """What `train` returns, and `final/` stores."""

    step: int
    data: str  # What the corpus was.
    weights: str  # Which weights were kept: the last, the best, or an average.
    valid_loss: float | None  # Each of these is None if `max_minutes` left no time for it.
    valid: Scores | None
    test: Scores | None  # Or if there is no test set.

    @classmethod
    def from_state(cls, stored: dict[str, Any]) -> Self:
        scores = {name: from_stored(Scores, s) for name in ("valid", "test") if (s := stored[name])}
        return from_stored(cls, stored | scores)


def per_token(sums: dict[str, float]) -> Metrics:
    """Turns the fields of `Totals` into loss, perplexity and accuracy."""
    if not (tokens := sums.get("tokens")):
        return dict.fromkeys(("loss", "perplexity", "accuracy"))
    return {
        "loss": sums["loss"] / tokens,
        "perplexity": math.exp(min(sums["nll"] / tokens, 80)),
        "accuracy": sums["correct"] / tokens,
    }


def diverged(step: int) -> UserError:
    return UserError(
        f"Training has diverged: at step {step:,} the loss or its gradient is no longer finite. "
        "Lower --learning_rate_scale, raise --warmup_steps, or use --precision=float32; "
        "the command then continues from the last checkpoint. In a new run, try --norm=pre."
    )
