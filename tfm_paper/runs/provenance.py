"""Records how a set of weights was trained, and what its scores were measured on.

A score, such as BLEU, is stored with everything that it depends on: hashes of the weights and of
the validation and test sets, and the model and search settings. If any of these changes, the score
is no longer reported.
"""

import contextlib
import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from tfm_paper.config import Config
from tfm_paper.config.settings import DROPOUTS, LearningConfig, ModelConfig, SearchConfig
from tfm_paper.data import splits
from tfm_paper.errors import CorruptFileError
from tfm_paper.metrics import Scores
from tfm_paper.runs.alignment_rule import AlignmentRule
from tfm_paper.storage import records
from tfm_paper.storage.records import Count, Json
from tfm_paper.storage.run_dir import RunDir

Values = dict[str, str | bool | int | float | None]

# The settings that decide how weights are trained, and those that decide what they compute.
RECIPE = (*DROPOUTS, "batch_tokens", *LearningConfig.names(), "seed", "precision")
MODEL = tuple(name for name in ModelConfig.names() if name not in (*DROPOUTS, "vocab_size"))
_SEARCH = (*SearchConfig.names(), "target_lang")

EDITED = "weights that were changed after training"


@dataclass
class Stage:
    """One entry of a training history: a number of updates on one corpus, with fixed settings.

    `data` describes the corpus, and `recipe` holds the hyperparameters by name.
    """

    data: str
    updates: Count
    recipe: Values

    @classmethod
    def of(cls, config: Config, data: str, updates: int = 0, loss: str = "") -> Self:
        """Returns the history entry for training on a corpus with the hyperparameters of `config`.

        Args:
            data: A description of the corpus.
            updates: The number of updates that have been made with these hyperparameters.
            loss: The name of a custom loss function, if one is used.
        """
        recipe = {name: getattr(config, name) for name in RECIPE}
        if config.schedule == "linear":  # Its rates depend on the run's length.
            recipe["train_steps"] = config.train_steps
        if config.corpus_weights:
            recipe["corpus_weights"] = config.corpus_weights
        if loss:
            recipe["loss"] = loss
        return cls(data, updates, recipe)

    @property
    def loss(self) -> str:
        """The name of the custom loss that this stage trained with, or "" for the paper's."""
        return str(self.recipe.get("loss", ""))

    @property
    def full_recipe(self) -> Values:
        """This stage's hyperparameters, with the default filled in for any that were not stored."""
        defaults = Config.defaults()
        return {name: defaults[name] for name in RECIPE} | self.recipe


@dataclass(frozen=True)
class Origin:
    """The pretrained model that a run's weights descend from. Its licence applies to them too."""

    name: str
    license: str
    credit: str
    card: str  # The pretrained model's own card, unchanged.


@dataclass(frozen=True)
class Evaluation:
    """A model's validation loss, and its scores on the validation and test sets.

    A field is None if there is no such set, or if the time limit left no time to compute it.
    """

    valid_loss: float | None
    valid: Scores | None
    test: Scores | None
    parent_valid: Scores | None = None  # In fine-tuning, on the parent's validation set.


@dataclass(frozen=True)
class Provenance:
    """The record that is saved with a set of weights: their step, training history and scores.

    Scores are recorded only for the weights that a run ends with, and not for its checkpoints.
    """

    step: Count
    data: str = ""  # Describes the corpus.
    history: list[Stage] = field(default_factory=list)  # It includes the parent run's stages.
    inputs: Values = field(default_factory=dict)
    weights: str | None = None  # Which weights were kept: the last, the best, or an average.
    valid_loss: float | None = None
    valid: Scores | None = None
    test: Scores | None = None
    parent_valid: Scores | None = None  # In fine-tuning, on the parent's validation set.
    overlap: dict[str, Count] = field(default_factory=dict)  # By set: sources also in training.
    parent: Evaluation | None = None  # Of the weights that a fine-tuning started from.
    origin: Origin | None = None
    alignment: AlignmentRule | None = None  # It is chosen only for final weights.

    @classmethod
    def from_state(cls, state: Json) -> Self:
        return records.convert(state, cls)

    def without_stale_metrics(self, inputs: Values) -> Self:
        """Returns a copy without the metrics whose weights, settings or data have since changed.

        Args:
            inputs: The current settings, and hashes of the current weights and held-out sets.
        """
        result = self
        model_changed = changed(self.inputs, inputs, ["weights", *MODEL, *_SEARCH])
        if model_changed or changed(self.inputs, inputs, ["validation"]):
            result = dataclasses.replace(result, valid_loss=None, valid=None)
        if model_changed or changed(self.inputs, inputs, ["test"]):
            result = dataclasses.replace(result, test=None)
        if model_changed:
            result = dataclasses.replace(result, parent_valid=None)
        if changed(self.inputs, inputs, ["weights"]):
            result = dataclasses.replace(result, weights=EDITED)
        return result


def current_inputs(run: RunDir, config: Config) -> Values:
    """Returns what a BLEU score or a validation loss would depend on if it were measured now.

    That is the model and search settings, and hashes of the validation and test sets.
    """
    names = (*MODEL, *_SEARCH, "label_smoothing", "average_checkpoints")
    inputs = {name: getattr(config, name) for name in names}
    for name in splits.NAMES:
        with contextlib.suppress(CorruptFileError):  # A run may be copied without its data.
            inputs[name] = records.pairs_digest(splits.read_stored(run.data, name))
    return inputs


def changed(before: Values, now: Values, names: Iterable[str]) -> bool:
    """Whether `before` and `now` have different values for any key in `names`.

    A key that is missing from either dictionary is ignored.
    """
    return any(before[name] != now[name] for name in names if name in before and name in now)


def loss_name(loss: object) -> str:
    """Returns the name that a run stores for a custom loss, or "" for none."""
    return "" if loss is None else getattr(loss, "__name__", type(loss).__name__)


def history_before(history: list[Stage], updates: int) -> list[Stage]:
    """Returns the training history as it stood `updates` training steps ago.

    For example, stages of 100 and 50 updates become one stage of 90 if `updates` is 60.
    """
    remaining = sum(stage.updates for stage in history) - updates
    stages = []
    for stage in history:
        if remaining > 0 and stage.updates:
            stages.append(dataclasses.replace(stage, updates=min(stage.updates, remaining)))
        remaining -= stage.updates
    return stages
