"""The end of a run: averages its checkpoints, chooses the final weights, scores and saves them."""

import dataclasses
import logging
from collections.abc import Callable, Iterator

from tfm_paper import checkpoints, metrics
from tfm_paper.checkpoints import Arrays, Checkpoint, DamagedCheckpoint
from tfm_paper.run_dir import RunDir
from tfm_paper.training.callbacks.validation import Pairs, Validation
from tfm_paper.training.state import TrainerState, TrainingResult
from tfm_paper.training.trainer import Trainer

log = logging.getLogger(__name__)


def save_final_weights(
    run: RunDir,
    trainer: Trainer,
    validation: Validation,
    test: Pairs,
    steps_to_average: list[int],
    out_of_time: Callable[[], bool],
) -> TrainingResult:
    """Keeps the weights with the lowest validation loss, and leaves them in `validation.model`."""
    config, state = trainer.config, trainer.state

    # These rows come after the checkpoint, so they go again if the run is extended.
    if state.window:
        trainer.report_metrics()
    loss = state.valid_losses.get(state.step)
    if loss is None:
        loss = validation.validate(trainer, out_of_time)

    chosen, weights = f"the weights of step {state.step}", trainer.weights()
    for name, candidate in _candidates(run, state, steps_to_average):
        if out_of_time():
            break
        validation.load(candidate)
        its_loss = validation.measure()["loss"]
        if loss is None or (its_loss is not None and its_loss < loss):
            chosen, weights, loss = name, candidate, its_loss
    validation.load(weights)
    log.info("Scoring and exporting %s.", chosen)

    def score(pairs: Pairs, name: str) -> metrics.Scores | None:
        translations = validation.translate(pairs, config.beam_size, out_of_time)
        if translations is None:
            log.warning("--max_minutes left no time to score the %s set. Use `evaluate`.", name)
        references = [target for _, target in pairs]
        return metrics.score(translations, references, config.target_lang) if translations else None

    scores = score(validation.pairs, "validation"), score(test, "test")
    result = TrainingResult(state.step, state.data, chosen, loss, *scores)
    Checkpoint(run.final).save(dataclasses.asdict(result), weights=weights)
    return result


def _candidates(
    run: RunDir, state: TrainerState, recent: list[int]
) -> Iterator[tuple[str, Arrays]]:
    """Yields the average of the last checkpoints (section 6.1), and the best single one."""
    candidates, best = {}, state.best_step
    if len(recent) > 1:
        span = f"steps {recent[0]} to {recent[-1]}"
        candidates[f"the average of {len(recent)} checkpoints, {span}"] = recent
    if best and best != state.step:
        candidates[f"the weights of step {best}, the best in validation"] = [best]
    for name, steps in candidates.items():
        try:
            yield name, checkpoints.average([Checkpoint.at(run, step) for step in steps])
        except DamagedCheckpoint as error:
            log.warning("%s So %s cannot be used.", error, name)
