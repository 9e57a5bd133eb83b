"""A run's checkpoints as a series: which to resume from, which to keep, which to average."""

import dataclasses

import numpy as np

from tfm_paper import checkpoints
from tfm_paper.checkpoints import Arrays, Checkpoint
from tfm_paper.config import Config
from tfm_paper.errors import UserError
from tfm_paper.run_dir import RunDir
from tfm_paper.training.progress import Progress, diverged


class History:
    def __init__(self, config: Config) -> None:
        self._run = RunDir(config.model_dir)
        self._average = config.average_checkpoints
        self._keep = config.keep_checkpoints or max(config.average_checkpoints, 2)
        self._saved_step = 0

    def restore(self) -> tuple[Progress, Arrays, Arrays] | None:
        """Returns the progress, weights and optimizer of the last good checkpoint, if any."""
        newest_first = checkpoints.saved_steps(self._run)[::-1]
        if not newest_first:
            return None
        candidates = (Checkpoint.at(self._run, step) for step in newest_first)
        if not (found := checkpoints.first_good(candidates, "weights", "optimizer")):
            raise UserError(
                f"Every checkpoint in {self._run.checkpoints} is damaged. Restore one, "
                "or delete that folder to train from the start."
            )
        state, (weights, optimizer) = found
        self._saved_step = state["step"]
        return Progress.from_state(state), weights, optimizer

    def save(self, progress: Progress, weights: Arrays, optimizer: Arrays) -> None:
        """Saves a checkpoint, and only then removes those that it makes needless."""
        checkpoint, state = Checkpoint.at(self._run, progress.step), dataclasses.asdict(progress)
        if progress.step == self._saved_step:  # Its arrays are there. A validation may be new.
            checkpoint.write_state(state)
            return
        if not all(np.isfinite(array).all() for array in (*weights.values(), *optimizer.values())):
            raise diverged(progress.step)
        checkpoint.save(state, weights=weights, optimizer=optimizer)
        self._saved_step = progress.step

        Checkpoint(self._run.final).remove()  # It was made from older weights.
        kept = {*self._by_worth(progress)[: self._keep], progress.best_step or progress.step}
        for step in set(checkpoints.begun_steps(self._run)) - kept:
            Checkpoint.at(self._run, step).remove()

    def steps_to_average(self, progress: Progress) -> list[int]:
        """The last step and the validated ones before it, so that no interruption has a say."""
        steps = self._by_worth(progress)[: min(self._average, self._keep)]
        return sorted(step for step in steps if step in (progress.step, *progress.valid_losses))

    def _by_worth(self, progress: Progress) -> list[int]:
        """The newest step, then the validated ones, then those saved at an interruption."""
        return sorted(
            (step for step in checkpoints.saved_steps(self._run) if step <= progress.step),
            key=lambda step: (step == progress.step, step in progress.valid_losses, step),
            reverse=True,
        )
