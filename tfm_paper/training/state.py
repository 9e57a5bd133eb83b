"""A run's step and running metrics, as a checkpoint holds them, and a finished run's result."""

import collections
import dataclasses
import math
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, Self

from msgspec import Meta

from tfm_paper.config import Config
from tfm_paper.errors import UserError
from tfm_paper.metrics import Scores
from tfm_paper.runs import provenance
from tfm_paper.runs.provenance import Origin, Provenance, Stage, Values
from tfm_paper.storage import records
from tfm_paper.storage.records import Count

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

    data: str  # Says what the corpus is, for the model card.
    fingerprint: str  # Of the training ids.
    step: Count
    position: Annotated[list[Count], Meta(min_length=2, max_length=2)]  # Of the next batch.
    target_tokens: Count = 0
    learning_rate: float = 0.0
    window: dict[str, float] = field(default_factory=dict)  # Sums since metrics were last logged.
    skips_in_a_row: Count = 0
    valid_losses: dict[Count, float] = field(default_factory=dict)  # By step, all on one basis.
    # Seconds an update, until the end is set.
    timings: list[Annotated[float, Meta(gt=0)]] = field(default_factory=list)
    log_sizes: dict[str, Count] = field(default_factory=dict)  # Bytes, by path within the run.
    history: list[Stage] = field(default_factory=list)
    basis: Values = field(default_factory=dict)
    origin: Origin | None = None
    packs: bool = False  # Whether its fixed shapes are packed. Format 1's never were.

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return records.convert(state | {"log_sizes": state.get(_LOG_SIZES, {})}, cls)

    def to_state(self) -> dict[str, Any]:
        state = dataclasses.asdict(self)
        state["history"] = [stage for stage in state["history"] if stage["updates"]]
        state[_LOG_SIZES] = state.pop("log_sizes")
        return state

    def go_on_with(self, config: Config, basis: Values, loss: str = "") -> None:
        """Notes the recipe of the updates to come, and drops losses that are not comparable."""
        if provenance.differ(self.basis, basis, *provenance.MODEL, "validation", "label_smoothing"):
            self.valid_losses = {}
        self.basis, stage = basis, Stage.of(config, self.data, loss=loss)
        if not (self.step and self.history and self.history[-1].has_the_recipe_of(stage)):
            self.history.append(stage)

    def add(self, update: Update) -> None:
        self.step += 1
        self.history[-1].updates += 1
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
        sums, self.window = collections.defaultdict(int, self.window), {}
        updates = sums["updates"]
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
    """What `train` returns."""

    step: int
    data: str  # What the corpus was.
    weights: str  # Which weights were kept: the last, the best, or an average.
    valid_loss: float | None  # Each of these is None if `max_minutes` left no time for it.
    valid: Scores | None
    test: Scores | None  # Or if there is no test set.


def result_of(final: Provenance) -> TrainingResult:
    return TrainingResult(*(getattr(final, own.name) for own in dataclasses.fields(TrainingResult)))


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
