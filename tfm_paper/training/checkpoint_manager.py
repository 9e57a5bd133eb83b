"""Saves and restores a run's checkpoints, and decides which of them are kept."""

import logging

import numpy as np

from tfm_paper.config import Config
from tfm_paper.runs.plan import Plan, Start
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.runs.trainer_state import TrainerState, diverged
from tfm_paper.storage import checkpoints
from tfm_paper.storage.checkpoints import Checkpoint
from tfm_paper.training.distributed_step import DistributedStep

log = logging.getLogger(__name__)


class CheckpointManager:
    """Moves the weights, the optimizer's variables and the training state to and from the disk."""

    def __init__(self, plan: Plan, train_step: DistributedStep) -> None:
        self._plan = plan
        self._run = plan.run
        self._weights = train_step.weights
        self._optimizer = train_step.optimizer.variables
        self._saved_step: int | None = None

    def restore(self, new_state: TrainerState) -> TrainerState:
        """Loads the starting weights: the last intact checkpoint's, or those of `--init_from`.

        Returns the training state to continue with, which for a new run is `new_state`.
        """
        if self._plan.start is Start.FROM_CHECKPOINT:
            state, (weights, optimizer) = checkpoints.load_first_intact(
                checkpoints.newest_first(self._run), TrainerState.from_state, "weights", "optimizer"
            )
            checkpoints.assign(self._weights, weights)
            checkpoints.assign(self._optimizer, optimizer)
            self._saved_step = state.step
            log.info("Resuming from step %d.", state.step)
            return state
        if self._plan.start is Start.FROM_PARENT:
            parent = TrainedRun.open(self._plan.config.init_from)
            checkpoints.assign(self._weights, parent.weights)
            new_state.history = parent.provenance.history
            new_state.origin = parent.provenance.origin
            log.info("Starting from the weights of %s.", self._plan.config.init_from)
        return new_state

    def save(self, state: TrainerState, config: Config) -> None:
        """Saves a checkpoint, and only then removes the old ones that are no longer needed."""
        checkpoint = Checkpoint.at(self._run, state.step)
        if state.step == self._saved_step:  # Its arrays are there, but a validation may be new.
            checkpoint.write_state(state.to_state())
            self._remove_all_but(self._by_priority(state, config))  # Any later one is damaged.
            return
        variables = [*self._weights.values(), *self._optimizer.values()]
        if not all(np.isfinite(variable.numpy()).all() for variable in variables):
            raise diverged(state.step)
        # The variables are read one at a time. A copy of all would be three times the model's size.
        checkpoint.save(state.to_state(), weights=self._weights, optimizer=self._optimizer)
        self._saved_step = state.step
        kept = self._by_priority(state, config)[: config.checkpoints_kept]
        self._remove_all_but([*kept, state.best_step or state.step])

    def candidates(self, state: TrainerState, config: Config) -> dict[str, list[int]]:
        """Lists the saved weights that may be better than those of the last training step.

        They are the average of the latest checkpoints, and the checkpoint with the lowest
        validation loss, or any whose loss is unknown. Checkpoints that were saved only because of
        an interruption are left out, so that interrupting a run does not change its result.

        Returns:
            A dict from each candidate's description to the steps of the checkpoints to average for
            it. A single checkpoint has a list of one step.
        """
        steps = [
            step
            for step in self._by_priority(state, config)
            if step == state.step or _is_scheduled(step, state, config)
        ]
        candidates = {}
        recent = sorted(steps[: min(config.average_checkpoints, config.checkpoints_kept)])
        if len(recent) > 1:  # Section 6.1.
            span = f"steps {recent[0]} to {recent[-1]}"
            candidates[f"the average of {len(recent)} checkpoints, {span}"] = recent
        # If the validation set has changed, a checkpoint with no loss on it may be the best.
        unmeasured = [step for step in steps if step not in state.valid_losses]
        for step in [state.best_step, *unmeasured]:
            if step and step != state.step:
                candidates[f"the weights of step {step}, the best in validation"] = [step]
        return candidates

    def _remove_all_but(self, kept: list[int]) -> None:
        """Deletes every checkpoint whose step is not in `kept`, except that of step 0.

        Only a fine-tuning run has a checkpoint at step 0. It holds the weights that the run began
        with.
        """
        for step in set(checkpoints.begun_steps(self._run)).difference(kept, [0]):
            Checkpoint.at(self._run, step).remove()

    def _by_priority(self, state: TrainerState, config: Config) -> list[int]:
        """Sorts the saved steps, starting with the checkpoints that are most worth keeping.

        The current step comes first, then those saved by `--checkpoint_every`, and then those saved
        at an interruption. Within each group the newest comes first.
        """
        return sorted(
            (step for step in checkpoints.saved_steps(self._run) if step <= state.step),
            key=lambda step: (step == state.step, _is_scheduled(step, state, config), step),
            reverse=True,
        )


def _is_scheduled(step: int, state: TrainerState, config: Config) -> bool:
    """Whether a checkpoint was saved by `--checkpoint_every`, and not because training stopped."""
    return step in state.valid_losses or step % config.checkpoint_every == 0
