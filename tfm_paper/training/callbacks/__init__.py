"""All that happens round the updates. A callback reads the trainer's state at these moments."""

from typing import TYPE_CHECKING

from tfm_paper.training.state import Metrics

if TYPE_CHECKING:
    from tfm_paper.training.trainer import Trainer


class TrainerCallback:
    """Override what you need. Callbacks are called in the order in which the trainer got them."""

    def on_train_begin(self, trainer: "Trainer") -> None:
        """Before this process's first update. Give `trainer.exits` what must be closed after it."""

    def on_step_begin(self, trainer: "Trainer") -> None:
        """Before each call of the training step."""

    def on_step_end(self, trainer: "Trainer") -> None:
        """After it. On a GPU or under XLA, a call makes several updates, up to the next logged."""

    def on_log(self, trainer: "Trainer", metrics: Metrics) -> None:
        """Every `log_every` updates, with the means since the last time."""

    def on_validation(self, trainer: "Trainer", metrics: Metrics) -> None:
        """After each validation, on the chief worker."""

    def on_flush(self, trainer: "Trainer") -> None:
        """When logs should reach their files: at once on a disk, and less often on a bucket."""

    def on_train_end(self, trainer: "Trainer") -> None:
        """After the last update of this process, unless an error ended it."""

    def should_stop(self, trainer: "Trainer") -> bool:
        """Whether to end training now. The run is saved, and can be resumed."""
        return False
