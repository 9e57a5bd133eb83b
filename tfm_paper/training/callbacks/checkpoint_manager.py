"""When checkpoints are saved, which are kept, and which a run resumes from."""

import logging
import os

import numpy as np

from tfm_paper.config import Config
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import checkpoints, files
from tfm_paper.storage.checkpoints import Checkpoint
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.training.callbacks import TrainerCallback
from tfm_paper.training.callbacks.tensorboard import EVENT_FILE
from tfm_paper.training.state import TrainerState, diverged
from tfm_paper.training.trainer import Trainer

log = logging.getLogger(__name__)


class CheckpointManager(TrainerCallback):
    def __init__(self, run: RunDir, config: Config) -> None:
        self._run, self._config = run, config
        self._keep = config.checkpoints_kept
        self._saved_step, self._first_step = -1, 0

    def restore(self, trainer: Trainer) -> None:
        """Puts the trainer at the last good checkpoint, or else at the weights of `init_from`."""
        if candidates := checkpoints.newest_first(self._run):
            parse = TrainerState.from_state
            state, (weights, optimizer) = checkpoints.first_good(
                candidates, parse, "weights", "optimizer"
            )
            checkpoints.assign(trainer.train_step.weights, weights)
            checkpoints.assign(trainer.train_step.optimizer.variables, optimizer)
            trainer.state, self._saved_step, self._first_step = state, state.step, state.step
            log.info("Resuming from step %d.", trainer.state.step)
        elif self._config.init_from:
            parent = TrainedRun.open(self._config.init_from)
            checkpoints.assign(trainer.train_step.weights, parent.weights)
            trainer.state.history = parent.provenance.history
            trainer.state.origin = parent.provenance.origin
            log.info("Starting from the weights of %s.", self._config.init_from)
        if trainer.workers.is_chief:
            self._rewind_logs(trainer.state)

    def on_train_begin(self, trainer: Trainer) -> None:
        if self._config.init_from and not trainer.state.step:
            self._save(trainer)

    def on_step_end(self, trainer: Trainer) -> None:
        self._config = trainer.config  # The planner may have spread the checkpoints out.
        if trainer.state.step % self._config.checkpoint_every == 0:
            self._save(trainer)

    def on_train_end(self, trainer: Trainer) -> None:
        if trainer.state.step:
            self._save(trainer)

    def candidates(self, state: TrainerState) -> dict[str, list[int]]:
        """Names what may beat the last weights, each with the steps that it is the average of.

        A checkpoint that was saved at an interruption is in none, so that those have no say.
        """
        kept = [s for s in self._by_worth(state) if s == state.step or self._is_regular(s, state)]
        found, best = {}, state.best_step
        if len(recent := sorted(kept[: min(self._config.average_checkpoints, self._keep)])) > 1:
            span = f"steps {recent[0]} to {recent[-1]}"  # Section 6.1.
            found[f"the average of {len(recent)} checkpoints, {span}"] = recent
        # One whose loss was dropped may still be the best.
        for step in [best, *(s for s in kept if s not in state.valid_losses)]:
            if step and step != state.step:
                found[f"the weights of step {step}, the best in validation"] = [step]
        return found

    def _save(self, trainer: Trainer) -> None:
        """Saves a checkpoint, and only then removes those that it makes needless."""
        state, checkpoint = trainer.state, Checkpoint.at(self._run, trainer.state.step)
        trainer.flush_logs()
        state.log_sizes = self._log_sizes(state)
        if state.step == self._saved_step:  # Its arrays are there. A validation may be new.
            checkpoint.write_state(state.to_state())
            self._remove_all_but(self._by_worth(state))  # Any later one is damaged.
            return
        # The variables themselves: a copy of them all would be three times the model's size.
        weights, optimizer = trainer.train_step.weights, trainer.train_step.optimizer.variables
        if not all(np.isfinite(v.numpy()).all() for v in (*weights.values(), *optimizer.values())):
            raise diverged(state.step)
        checkpoint.save(state.to_state(), weights=weights, optimizer=optimizer)
        self._saved_step = state.step
        self._remove_all_but([*self._by_worth(state)[: self._keep], state.best_step or state.step])

    def _remove_all_but(self, kept: list[int]) -> None:
        """Step 0, where there is one, has the untouched weights, which are needed to the end."""
        for step in set(checkpoints.begun_steps(self._run)).difference(kept, [0]):
            Checkpoint.at(self._run, step).remove()

    def _by_worth(self, state: TrainerState) -> list[int]:
        """The newest step, then the regular ones, then those saved at an interruption."""
        return sorted(
            (step for step in checkpoints.saved_steps(self._run) if step <= state.step),
            key=lambda step: (step == state.step, self._is_regular(step, state), step),
            reverse=True,
        )

    def _is_regular(self, step: int, state: TrainerState) -> bool:
        return step in state.valid_losses or step % self._config.checkpoint_every == 0

    def _rewind_logs(self, state: TrainerState) -> None:
        """Cuts off what was logged after the checkpoint, so that each step is in the logs once."""
        sizes = state.log_sizes
        for name, size in self._log_sizes(state).items():
            path = os.path.join(self._run.path, name)
            if name not in sizes:
                files.remove(path)
            elif size > sizes[name]:
                files.write(path, files.read(path)[: sizes[name]])

    def _log_sizes(self, state: TrainerState) -> dict[str, int]:
        """Of the logs that the state knows, or that were begun since. Any other is the user's."""

        def is_ours(name: str) -> bool:
            begun = EVENT_FILE.fullmatch(name)
            return f"logs/{name}" in state.log_sizes or bool(
                begun and int(begun[1]) >= self._first_step
            )

        run = self._run
        events = filter(is_ours, files.list_dir(run.logs))
        paths = filter(files.exists, [run.metrics, *(os.path.join(run.logs, n) for n in events)])
        return {path.removeprefix(run.path).lstrip("/"): files.size(path) for path in paths}
