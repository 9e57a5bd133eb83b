"""The end of a run: chooses its final weights, scores them and exports them."""

import dataclasses
import logging
from collections.abc import Iterator

from tfm_paper import checkpoints
from tfm_paper.checkpoints import Arrays, Checkpoint, DamagedCheckpoint
from tfm_paper.data.preparation import PreparedData
from tfm_paper.export.saved_model import export_graph
from tfm_paper.inference import scoring
from tfm_paper.run_dir import RunDir
from tfm_paper.training.loop import Loop
from tfm_paper.training.reporting import Reporter
from tfm_paper.training.result import TrainingResult
from tfm_paper.training.validation import Pairs

log = logging.getLogger(__name__)


def finish(loop: Loop, reporter: Reporter, data: PreparedData) -> TrainingResult:
    config, progress, validator = loop.config, loop.progress, reporter.validator
    out_of_time = loop.clock.must_stop_scoring

    # These rows come after the checkpoint, so they go again if the run is extended.
    if progress.window:
        reporter.log_row()
    last_loss = progress.valid_losses.get(progress.step)
    if last_loss is None:
        last_loss = reporter.validate(loop.weights(), out_of_time)

    chosen, weights, loss = f"the weights of step {progress.step}", loop.weights(), last_loss
    for name, candidate in _rivals(loop):
        if out_of_time():
            break
        validator.load(candidate)
        rival_loss = validator.measure()["loss"]
        if loss is None or (rival_loss is not None and rival_loss < loss):
            chosen, weights, loss = name, candidate, rival_loss
    validator.load(weights)
    log.info("Scoring and exporting %s.", chosen)

    def score(pairs: Pairs, name: str) -> scoring.Scores | None:
        translations = validator.translate(pairs, config.beam_size, out_of_time)
        if translations is None:
            log.warning("--max_minutes left no time to score the %s set. Use `evaluate`.", name)
        references = [target for _, target in pairs]
        return scoring.score(translations, references, config.target_lang) if translations else None

    result = TrainingResult(
        step=progress.step,
        data=progress.data,
        weights=chosen,
        valid_loss=loss,
        valid=score(data.valid, "validation"),
        test=score(data.test, "test"),
    )
    with reporter.journal.tensorboard():
        reporter.insights().finish(progress.step)
    Checkpoint(RunDir(config.model_dir).final).save(dataclasses.asdict(result), weights=weights)
    export_graph(validator.graph(config.beam_size), config, writer="train")
    return result


def _rivals(loop: Loop) -> Iterator[tuple[str, Arrays]]:
    """Yields the average of the last checkpoints (section 6.1), and the best single one."""
    run, progress = RunDir(loop.config.model_dir), loop.progress
    recent, best = loop.history.steps_to_average(progress), progress.best_step
    rivals = {}
    if len(recent) > 1:
        span = f"steps {recent[0]} to {recent[-1]}"
        rivals[f"the average of {len(recent)} checkpoints, {span}"] = recent
    if best and best != progress.step:
        rivals[f"the weights of step {best}, the best in validation"] = [best]
    for name, steps in rivals.items():
        try:
            yield name, checkpoints.average([Checkpoint.at(run, step) for step in steps])
        except DamagedCheckpoint as error:
            log.warning("%s So %s cannot be used.", error, name)
