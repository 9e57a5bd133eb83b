"""`train`: from settings to an export. TensorFlow loads only when there is training to do."""

import contextlib
import dataclasses
import logging
from typing import TYPE_CHECKING

from tfm_paper import checkpoints, cpu
from tfm_paper.checkpoints import Checkpoint
from tfm_paper.config import Config, TrainingConfig, saved_settings
from tfm_paper.data.prepare import PreparedData, check_corpus, prepare
from tfm_paper.errors import UserError
from tfm_paper.export import model_card
from tfm_paper.run_dir import RunDir
from tfm_paper.trained_run import TrainedRun
from tfm_paper.training import checks
from tfm_paper.training.callbacks.stopping import TimeLimit, is_finished
from tfm_paper.training.state import TrainerState, TrainingResult

if TYPE_CHECKING:
    from tfm_paper.training.devices import Workers

log = logging.getLogger(__name__)


def train(config: Config) -> TrainingResult | None:
    """Prepares the data, trains or resumes, and exports. Only a cluster's other workers get None.

    Ctrl-C and SIGTERM save a checkpoint, and then raise `KeyboardInterrupt` and `SystemExit`.
    """
    time_limit, run = TimeLimit(config.max_minutes), RunDir(config.model_dir)
    chief = checks.is_chief(config)
    check_corpus(run, config)
    with run.lock() if chief else contextlib.nullcontext():
        checks.check_run(run, config)
        if not config.train_steps and checkpoints.has_weights(run):
            # An earlier invocation may have turned its minutes into steps.
            config = dataclasses.replace(config, train_steps=saved_settings(run)["train_steps"])
        alone = config.strategy != "multi_worker"
        unchanged = config == Config.for_run(run.path)
        data = prepare_run(run, config) if chief else None
        if alone and unchanged and (result := _earlier_result(run, config)):
            log.info("This run has finished. To extend it, raise --train_steps or --patience.")
            return result
        if data:
            log.info("%s", data.report.short())
        checks.check_can_continue(run)
        cpu.keep_freed_memory()
        cpu.prefer_onednn()

        from tfm_paper.training import devices

        with devices.workers(config, chief) as workers:
            workers.wait()  # For the chief's data.
            return _train(run, config, data or _data_of_the_chief(run, config), workers, time_limit)


def prepare_run(run: RunDir, config: Config) -> PreparedData:
    """Does the data work and then saves the settings. The caller holds the run's lock."""
    data = prepare(run, config, has_weights=checkpoints.has_weights(run))
    checks.check_same_data(run, data.fingerprint)
    config.save()
    if not (config.source_lang and config.target_lang):
        log.info("With --source_lang and --target_lang, BLEU and sentence ends suit the languages.")
    if data.longest > config.batch_tokens:
        log.warning("Pairs longer than --batch_tokens=%d are left out.", config.batch_tokens)
    return data


def _train(
    run: RunDir, config: Config, data: PreparedData, workers: "Workers", time_limit: TimeLimit
) -> TrainingResult | None:
    from tfm_paper.export.saved_model import export_graph
    from tfm_paper.training.callbacks.checkpoint_manager import CheckpointManager
    from tfm_paper.training.callbacks.logging import Console, MetricsLog
    from tfm_paper.training.callbacks.tensorboard import TensorBoard, write_projector
    from tfm_paper.training.callbacks.validation import Validation
    from tfm_paper.training.final_weights import save_final_weights
    from tfm_paper.training.trainer import Trainer

    trainer, manager = Trainer(config, data, workers), CheckpointManager(run, config)
    manager.restore(trainer)
    validation = Validation(config, data.tokenizer, data.valid)
    time_limit.expect_to_score(2 * data.valid + data.test)
    callbacks = [time_limit, Console(time_limit), validation]
    if not workers.is_chief:  # Only the chief writes.
        trainer.fit(callbacks)
        workers.wait()
        return None

    with contextlib.closing(TensorBoard(run.logs, validation)) as tensorboard:
        # Saving comes last, so that a checkpoint holds all that the others did at its step.
        trainer.fit([MetricsLog(run.metrics), tensorboard, *callbacks, manager])
        config, state = trainer.config, trainer.state
        _say_why_it_ended(state, config)
        workers.wait()
        try:
            steps, out_of_time = manager.steps_to_average(state), time_limit.must_stop_scoring
            result = save_final_weights(run, trainer, validation, data.test, steps, out_of_time)
            write_projector(validation.model, data.tokenizer, run.logs, state.step)
            graph = validation.graph(config.beam_size)
            export_graph(graph, TrainedRun(run, config), writer="train")
        except KeyboardInterrupt:
            log.info("Stopped before the export. Training is saved: repeat the command.")
            raise
    return result


def _say_why_it_ended(state: TrainerState, config: TrainingConfig) -> None:
    if not is_finished(state, config):
        log.warning(
            "Time is up at step %d, before the end of training: scoring and export need the "
            "rest of --max_minutes. Repeat the command to train on, or raise that flag.",
            state.step,
        )
    elif state.step < config.train_steps:
        log.info("Stopping early: no lower validation loss since step %d.", state.best_step)


def _data_of_the_chief(run: RunDir, config: Config) -> PreparedData:
    if not run.read_settings():
        raise UserError(
            f"This worker cannot see the chief's run in --model_dir={run.path}. "
            "All workers need the same folder, on a shared file system."
        )
    return prepare(run, config, has_weights=True)  # So that it changes nothing.


def _earlier_result(run: RunDir, config: TrainingConfig) -> TrainingResult | None:
    """Returns the result of a run that has no steps left and has exported its final weights."""
    final = Checkpoint(run.final)
    if not (final.is_finished() and (found := checkpoints.first_good([final], "weights"))):
        return None
    result, last = TrainingResult.from_state(found[0]), checkpoints.newest_state(run)
    state = TrainerState.from_state(last) if last else TrainerState(step=result.step)
    exported = model_card.exported_step(run) == result.step
    return result if exported and is_finished(state, config) else None
