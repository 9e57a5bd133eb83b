"""When checkpoints are saved, which are kept, and which a run resumes from."""

import logging
import os

import numpy as np

from tfm_paper import checkpoints, storage
from tfm_paper.checkpoints import Checkpoint
from tfm_paper.config import TrainingConfig
from tfm_paper.errors import UserError
from tfm_paper.run_dir import RunDir
from tfm_paper.training.callbacks import Callback
from tfm_paper.training.state import TrainerState, diverged
from tfm_paper.training.trainer import Trainer

log = logging.getLogger(__name__)


class CheckpointManager(Callback):
    def __init__(self, run: RunDir, config: TrainingConfig) -> None:
        self._run, self._config = run, config
        self._keep = config.keep_checkpoints or max(config.average_checkpoints, 2)
        self._saved_step = 0

    def restore(self, trainer: Trainer) -> None:
        """Puts the trainer at the last good checkpoint, or else at the weights of `init_from`."""
        if candidates := checkpoints.newest_first(self._run):
            if not (found := checkpoints.first_good(candidates, "weights", "optimizer")):
                raise UserError(
                    f"Every checkpoint in {self._run.checkpoints} is damaged. Restore one, "
                    "or delete that folder to train from the start."
                )
            state, (weights, optimizer) = found
            checkpoints.assign(trainer.train_step.weights, weights)
            checkpoints.assign(trainer.train_step.optimizer.variables, optimizer)
            trainer.state, self._saved_step = TrainerState.from_state(state), state["step"]
            log.info("Resuming from step %d.", trainer.state.step)
        elif parent := self._config.init_from:
            weights = checkpoints.trained_weights(RunDir(parent))
            checkpoints.assign(trainer.train_step.weights, weights)
            log.info("Starting from the weights of %s.", parent)
        if trainer.workers.is_chief:
            self._rewind_logs(trainer.state.log_sizes)

    def on_step_end(self, trainer: Trainer) -> None:
        if trainer.state.step % self._config.checkpoint_every == 0:
            self._save(trainer)

    def on_train_end(self, trainer: Trainer) -> None:
        if trainer.state.step:
            self._save(trainer)

    def steps_to_average(self, state: TrainerState) -> list[int]:
        """The last step and the validated ones before it, so that no interruption has a say."""
        steps = self._by_worth(state)[: min(self._config.average_checkpoints, self._keep)]
        return sorted(step for step in steps if step in (state.step, *state.valid_losses))

    def _save(self, trainer: Trainer) -> None:
        """Saves a checkpoint, and only then removes those that it makes needless."""
        state, checkpoint = trainer.state, Checkpoint.at(self._run, trainer.state.step)
        state.log_sizes = self._log_sizes()
        if state.step == self._saved_step:  # Its arrays are there. A validation may be new.
            checkpoint.write_state(state.to_state())
            return
        weights = trainer.weights()
        optimizer = checkpoints.values(trainer.train_step.optimizer.variables)
        if not all(np.isfinite(array).all() for array in (*weights.values(), *optimizer.values())):
            raise diverged(state.step)
        checkpoint.save(state.to_state(), weights=weights, optimizer=optimizer)
        self._saved_step = state.step

        Checkpoint(self._run.final).remove()  # It was made from older weights.
        kept = {*self._by_worth(state)[: self._keep], state.best_step or state.step}
        for step in set(checkpoints.begun_steps(self._run)) - kept:
            Checkpoint.at(self._run, step).remove()

    def _by_worth(self, state: TrainerState) -> list[int]:
        """The newest step, then the validated ones, then those saved at an interruption."""
        return sorted(
            (step for step in checkpoints.saved_steps(self._run) if step <= state.step),
            key=lambda step: (step == state.step, step in state.valid_losses, step),
            reverse=True,
        )

    def _rewind_logs(self, sizes: dict[str, int]) -> None:
        """Cuts off what was logged after the checkpoint, so that each step is in the logs once."""
        for name, size in self._log_sizes().items():
            path = os.path.join(self._run.path, name)
            if name not in sizes:
                storage.remove(path)
            elif size > sizes[name]:
                storage.write(path, storage.read(path)[: sizes[name]])

    def _log_sizes(self) -> dict[str, int]:
        run = self._run
        events = [n for n in storage.list_dir(run.logs) if n.startswith("events.out.tfevents")]
        paths = filter(storage.exists, [run.metrics, *(os.path.join(run.logs, n) for n in events)])
        return {path.removeprefix(run.path).lstrip("/"): storage.size(path) for path in paths}
