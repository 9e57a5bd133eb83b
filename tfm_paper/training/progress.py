"""Where a run stands: all that a checkpoint holds beside the arrays."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from tfm_paper.config import TrainingConfig
from tfm_paper.errors import UserError

if TYPE_CHECKING:
    from tfm_paper.training.step import Update

# In float16 the loss scale may have to halve 15 times before an update goes through.
_MOST_SKIPS_IN_A_ROW = 25


@dataclass
class Progress:
    data: str = ""  # Says what the corpus is, for the model card.
    fingerprint: str = ""  # Of the training ids.
    step: int = 0
    position: list[int] = field(default_factory=lambda: [0, 0])  # Of the next batch.
    target_tokens: int = 0
    learning_rate: float = 0.0
    window: dict[str, float] = field(default_factory=dict)  # Sums since the last logged row.
    skips_in_a_row: int = 0
    valid_losses: dict[int, float] = field(default_factory=dict)  # By step.
    timings: list[float] = field(default_factory=list)  # Seconds an update, until the end is set.
    journal: dict[str, int] = field(default_factory=dict)  # See `Journal.mark`.

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        progress = cls(**state)
        progress.valid_losses = {int(step): loss for step, loss in state["valid_losses"].items()}
        return progress

    def add(self, update: "Update") -> None:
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

    def take_row(self) -> dict[str, float | None]:
        """Returns the means since the last row, and starts the next."""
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

    def is_finished(self, config: TrainingConfig) -> bool:
        """Whether the steps or the patience have run out."""
        best = self.best_step or 0
        since_best = sum(step > best for step in self.valid_losses)
        return 0 < config.train_steps <= self.step or 0 < config.patience <= since_best


def per_token(sums: dict[str, float]) -> dict[str, float | None]:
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
