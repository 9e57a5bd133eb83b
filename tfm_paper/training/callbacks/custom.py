"""A user's callbacks. They see the step, the metrics and the model, and not the trainer."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from tfm_paper.errors import UserError
from tfm_paper.training.callbacks import TrainerCallback
from tfm_paper.training.state import Metrics

if TYPE_CHECKING:
    from tfm_paper.model import Transformer
    from tfm_paper.training.trainer import Trainer


class Callback:
    """Override either method. One that returns True stops the run, which is saved and exported.

    `model` is the one that is being trained. In a cluster, only the chief's callbacks are called.
    """

    def on_log(self, step: int, metrics: Metrics, model: "Transformer") -> bool | None:
        """Every `log_every` updates, with `loss`, `accuracy` and more since the last time."""

    def on_validation(self, step: int, metrics: Metrics, model: "Transformer") -> bool | None:
        """Every `checkpoint_every` updates, with the validation set's `loss`, `bleu` and more."""


class CustomCallbacks(TrainerCallback):
    def __init__(self, callbacks: Iterable[Callback]) -> None:
        self._callbacks, self.have_stopped = list(callbacks), False
        for callback in self._callbacks:
            if not isinstance(callback, Callback):
                raise UserError(
                    f"{callback!r} is not an instance of a subclass of tfm_paper.Callback."
                )

    def on_log(self, trainer: "Trainer", metrics: Metrics) -> None:
        for callback in self._callbacks:
            if callback.on_log(trainer.state.step, {**metrics}, trainer.train_step.model):
                self.have_stopped = True

    def on_validation(self, trainer: "Trainer", metrics: Metrics) -> None:
        for callback in self._callbacks:
            if callback.on_validation(trainer.state.step, {**metrics}, trainer.train_step.model):
                self.have_stopped = True

    def should_stop(self, trainer: "Trainer") -> bool:
        return self.have_stopped
