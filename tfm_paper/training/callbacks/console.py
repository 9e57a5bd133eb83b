"""Shows the progress of training in the terminal."""

import logging
import math

from tfm_paper.model import Transformer
from tfm_paper.progress_bar import progress_bar
from tfm_paper.runs.trainer_state import Metrics
from tfm_paper.training.callbacks import Callback
from tfm_paper.training.time_limit import TimeLimit

log = logging.getLogger(__name__)


class Console(Callback):
    """Draws a progress bar, and logs one line for each validation."""

    def __init__(self, time_limit: TimeLimit, step: int) -> None:
        self._time_limit = time_limit
        self._bar = progress_bar("Training", "steps", total=1, done=step)

    def advance(self, step: int, train_steps: int) -> None:
        """Moves the progress bar to `step`, out of `train_steps`.

        If `--max_minutes` will stop the run sooner, the bar's total is the last step that the speed
        so far would reach in that time.
        """
        bar, last_step = self._bar, train_steps or math.inf
        if not self._time_limit.lets_finish(last_step - step):
            steps_a_second = (step - bar.initial) / bar.format_dict["elapsed"]
            seconds_left = max(self._time_limit.time_to_train(), 0)
            last_step = min(last_step, step + seconds_left * steps_a_second)
        bar.total = int(last_step)
        bar.update(step - bar.n)

    def close(self) -> None:
        self._bar.close()

    def on_log(self, step: int, metrics: Metrics, model: Transformer) -> None:
        loss = metrics["loss"] or math.nan
        speed = metrics["target_tokens_per_second"]
        self._bar.set_postfix_str(f"loss {loss:.3f}, {speed:,.0f} tokens/s", refresh=False)

    def on_validation(self, step: int, metrics: Metrics, model: Transformer) -> None:
        loss, bleu = metrics["loss"], metrics["bleu"]
        log.info("Step %d: validation loss %.3f, greedy BLEU %.1f", step, loss, bleu)
