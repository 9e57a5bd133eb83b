"""Logging: to `metrics.jsonl`, and to the terminal."""

import json
import logging
import math

from tfm_paper.progress_bar import progress_bar
from tfm_paper.storage import files
from tfm_paper.training.callbacks import TrainerCallback
from tfm_paper.training.callbacks.stopping import TimeLimit
from tfm_paper.training.state import Metrics
from tfm_paper.training.trainer import Trainer

log = logging.getLogger(__name__)


class MetricsLog(TrainerCallback):
    """Appends a row for each logged step, and for each validation."""

    def __init__(self, path: str) -> None:
        self._path, self._waiting = path, ""

    def on_log(self, trainer: Trainer, metrics: Metrics) -> None:
        self._append({"step": trainer.state.step} | metrics)

    def on_validation(self, trainer: Trainer, metrics: Metrics) -> None:
        self._append({"step": trainer.state.step} | {f"valid_{k}": v for k, v in metrics.items()})

    def on_flush(self, trainer: Trainer) -> None:
        if self._waiting:
            with files.open_file(self._path, "a") as file:
                file.write(self._waiting.encode())
            self._waiting = ""

    def _append(self, row: Metrics) -> None:
        self._waiting += f"{json.dumps(row)}\n"


class Console(TrainerCallback):
    """Shows a progress bar, and a line for each validation."""

    def __init__(self, time_limit: TimeLimit) -> None:
        self._time_limit = time_limit

    def on_train_begin(self, trainer: Trainer) -> None:
        bar = progress_bar("Training", "steps", total=1, done=trainer.state.step)
        self._bar = trainer.exits.enter_context(bar)

    def on_step_end(self, trainer: Trainer) -> None:
        """The bar ends at the last step that the time allows, so its estimate holds."""
        bar, step = self._bar, trainer.state.step
        if self._time_limit.lets_finish(trainer):
            bar.total = trainer.config.train_steps
        else:
            pace = (step - bar.initial) / bar.format_dict["elapsed"]
            in_time = step + max(self._time_limit.time_to_train(), 0) * pace
            bar.total = int(min(trainer.config.train_steps or math.inf, in_time))
        bar.update(step - bar.n)

    def on_log(self, trainer: Trainer, metrics: Metrics) -> None:
        loss, speed = metrics["loss"] or math.nan, metrics["target_tokens_per_second"]
        self._bar.set_postfix_str(f"loss {loss:.3f}, {speed:,.0f} tokens/s", refresh=False)

    def on_validation(self, trainer: Trainer, metrics: Metrics) -> None:
        step, loss, bleu = trainer.state.step, metrics["loss"], metrics["bleu"]
        log.info("Step %d: validation loss %.3f, greedy BLEU %.1f", step, loss, bleu)
