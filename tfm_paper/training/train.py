"""`train`: from settings to an export. TensorFlow loads only when there is training to do."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tfm_paper import cpu
from tfm_paper.config import Config, is_from_preset, saved_settings, settings_to_save
from tfm_paper.config.settings import TrainingConfig
from tfm_paper.data import given_pairs
from tfm_paper.data.prepare import PreparedData, check_corpus, prepare, with_languages
from tfm_paper.errors import UserError
from tfm_paper.runs import model_card, provenance
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import checkpoints
from tfm_paper.storage.checkpoints import Checkpoint
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.training import checks, setup, tpu_runtime
from tfm_paper.training.callbacks.custom import Callback, CustomCallbacks
from tfm_paper.training.callbacks.stopping import TimeLimit, is_finished
from tfm_paper.training.state import TrainerState, TrainingResult, result_of

if TYPE_CHECKING:
    from tfm_paper.training.devices import Workers
    from tfm_paper.training.loss import Loss

log = logging.getLogger(__name__)


def train(
    config: Config,
    *,
    pairs: Iterable[tuple[str, str]] | None = None,
    valid_pairs: Iterable[tuple[str, str]] | None = None,
    loss: "Loss | None" = None,
    callbacks: Iterable[Callback] | None = None,
) -> TrainingResult | None:
    """Prepares the data, trains or resumes, and exports. Only a cluster's other workers get None.

    Ctrl-C and SIGTERM save a checkpoint, and then raise `KeyboardInterrupt` and `SystemExit`.

    Args:
        pairs: `(source, target)` strings to train on, in place of files.
        valid_pairs: Likewise, to validate on.
        loss: Trains in place of the paper's. It maps logits `[batch, length, vocabulary]` and
            target ids `[batch, length]` to a value for each token, `[batch, length]`.
    """
    time_limit, own = TimeLimit(config.max_minutes), CustomCallbacks(callbacks or ())
    if not (loss is None or callable(loss)):
        raise UserError(f"loss={loss!r} must be a function of the logits and the targets.")
    if config.strategy == "tpu" and config.tpu == "local":
        tpu_runtime.select_pjrt()
    with given_pairs.as_files(config, pairs, valid_pairs) as config:
        return _set_up_and_train(config, time_limit, loss, own)


def _set_up_and_train(
    config: Config, time_limit: TimeLimit, loss: "Loss | None", own: CustomCallbacks
) -> TrainingResult | None:
    run = RunDir(config.model_dir)
    if not (chief := checks.is_chief(config)):
        checks.check_has_a_start(config)
        check_corpus(run, config)
        checks.check_run(run, config)
    with setup.claimed(run, config) if chief else contextlib.nullcontext(config) as config:
        if not config.train_steps and checkpoints.has_weights(run):
            config = _as_planned(config, saved_settings(run))
        checks.check_has_its_loss(run, config, loss)
        # Only a repeat of a run's own settings can end without training.
        alone = config.strategy != "multi_worker"
        if not (repeated := alone and settings_to_save(config) == saved_settings(run)):
            checks.check_can_continue(run)
        data = setup.prepare_data(run, config) if chief else None
        if repeated and data and (result := _earlier_result(run, config, data)):
            log.info("This run has finished. To extend it, raise --train_steps or --patience.")
            return result
        if data:
            log.info("%s", data.report.short(config.weights))
        if repeated:
            checks.check_can_continue(run)
        cpu.keep_freed_memory()
        cpu.prefer_onednn()
        with setup.settings_on_trial(run, config) if chief else contextlib.nullcontext():
            from tfm_paper.training import devices

            with devices.workers(config, chief) as workers:
                workers.wait()  # For the chief's data.
                if not data:
                    config = with_languages(run, config, has_weights=True)
                    data = _data_of_the_chief(run, config)
                return _train(run, config, data, workers, time_limit, loss, own)


def _train(
    run: RunDir,
    config: Config,
    data: PreparedData,
    workers: "Workers",
    time_limit: TimeLimit,
    loss: "Loss | None",
    own: CustomCallbacks,
) -> TrainingResult | None:
    from tfm_paper.export.saved_model import export_graph
    from tfm_paper.training.callbacks.checkpoint_manager import CheckpointManager
    from tfm_paper.training.callbacks.hparams import HParams
    from tfm_paper.training.callbacks.logging import Console, MetricsLog
    from tfm_paper.training.callbacks.planning import Planner
    from tfm_paper.training.callbacks.tensorboard import TensorBoard, write_projector
    from tfm_paper.training.callbacks.validation import Validation
    from tfm_paper.training.final_weights import save_final_weights
    from tfm_paper.training.trainer import Trainer

    trainer, manager = Trainer(config, data, workers, loss), CheckpointManager(run, config)
    manager.restore(trainer)
    if 0 < config.train_steps <= trainer.state.step:
        # No update is left, so another smoothing has no say in which weights are kept.
        smoothing: Any = trainer.state.basis.get("label_smoothing", config.label_smoothing)
        config = trainer.config = dataclasses.replace(config, label_smoothing=smoothing)
    validation = Validation(config, data.tokenizer, data.valid)
    scored = (validation.pairs + data.test) * (2 if config.init_from else 1)
    time_limit.expect_to_score(validation.pairs + scored, validation.pairs)
    callbacks = [time_limit, Planner(time_limit, validation, data), Console(time_limit), validation]
    if not workers.is_chief:  # Only the chief writes.
        trainer.fit(callbacks)
        workers.wait()
        return None

    with contextlib.closing(TensorBoard(run.logs, validation, trainer.state.step)) as tensorboard:
        logs = [MetricsLog(run.metrics), tensorboard, HParams(run.logs, data.report)]
        # Saving comes last, so that a checkpoint holds all that the others did at its step.
        trainer.fit([*logs, *callbacks, own, manager])
        config, state = trainer.config, trainer.state
        _say_why_it_ended(state, config, own.have_stopped)
        workers.wait()
        checks.check_final_is_older(run, state.step)
        try:
            others, out_of_time = manager.candidates(state), time_limit.must_stop_scoring
            result = save_final_weights(run, trainer, validation, data, others, out_of_time)
            write_projector(validation.model, data.tokenizer, run.logs, state.step)
            graph = validation.graph(config.beam_size)
            export_graph(graph, TrainedRun(run, config), writer="train")
        except KeyboardInterrupt:
            log.info("Stopped before the export. Training is saved: repeat the command.")
            raise
    return result


def _as_planned(config: Config, saved: dict[str, Any]) -> Config:
    """An earlier invocation may have turned its minutes into steps, and spread its checkpoints."""
    if is_from_preset(config, "checkpoint_every"):
        config = dataclasses.replace(config, checkpoint_every=saved["checkpoint_every"])
    return dataclasses.replace(config, train_steps=saved["train_steps"])


def _say_why_it_ended(state: TrainerState, config: TrainingConfig, on_request: bool) -> None:
    if on_request:
        log.info("A callback stopped training at step %d.", state.step)
    elif not is_finished(state, config):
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


def _earlier_result(run: RunDir, config: Config, data: PreparedData) -> TrainingResult | None:
    """Returns the result of a run that has nothing left to train, score or export."""
    if not Checkpoint(run.final).is_finished():
        return None
    trained = TrainedRun(run, config)
    final = trained.provenance
    state = checkpoints.first_state(checkpoints.newest_first(run), TrainerState.from_state)
    if final.weights in (None, provenance.EDITED):
        return None
    if not checkpoints.saved_steps(run):  # Then nothing can be made again.
        return result_of(final) if 0 < config.train_steps <= final.step else None
    scored = final.valid_loss is not None and final.valid and (final.test or not data.test)
    ended = state and state.step == final.step and is_finished(state, config)
    return result_of(final) if scored and ended and model_card.export_of(trained) else None
