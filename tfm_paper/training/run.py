"""A run from its settings to its export."""

import contextlib
import dataclasses
import logging
from typing import TYPE_CHECKING

from tfm_paper import checkpoints, runtime
from tfm_paper.checkpoints import Checkpoint
from tfm_paper.config import Config
from tfm_paper.data import preparation
from tfm_paper.errors import UserError
from tfm_paper.export import card
from tfm_paper.run_dir import RunDir
from tfm_paper.training import checks
from tfm_paper.training.progress import Progress
from tfm_paper.training.result import TrainingResult
from tfm_paper.training.stopping import Clock

if TYPE_CHECKING:
    from tfm_paper.training.devices import Workers

log = logging.getLogger(__name__)


def train(config: Config) -> TrainingResult | None:
    """Prepares the data, trains or resumes, and exports. Only a cluster's other workers get None.

    Ctrl-C and SIGTERM save a checkpoint, and then raise `KeyboardInterrupt` and `SystemExit`.
    """
    clock, run, chief = Clock(config.max_minutes), RunDir(config.model_dir), checks.is_chief(config)
    preparation.check_corpus(config)
    with run.lock() if chief else contextlib.nullcontext():
        checks.check_run(config)
        if not config.train_steps:  # An earlier invocation may have turned its minutes into steps.
            config = dataclasses.replace(config, train_steps=_steps_begun(run))
        alone = config.strategy != "multi_worker"
        unchanged = config == Config.for_run(config.model_dir)
        data = prepare(config) if chief else None
        if alone and unchanged and (result := _earlier_result(config)):
            log.info("This run has finished. To extend it, raise --train_steps or --patience.")
            return result
        if data:
            log.info("%s", data.report.short())
        if checkpoints.has_weights(run) and not checkpoints.saved_steps(run):
            raise UserError(
                f"{run.path} has final weights, but no checkpoint to continue from. "
                f"Name a new --model_dir, with --init_from={run.path}."
            )
        runtime.keep_freed_memory()
        runtime.prefer_onednn()
        return _train(config, data, clock)


def prepare(config: Config) -> preparation.PreparedData:
    """Does the data work and then saves the settings. The caller holds the run's lock."""
    run = RunDir(config.model_dir)
    data = preparation.prepare(config, frozen=checkpoints.has_weights(run))
    checks.check_same_data(run, data.fingerprint)
    config.save()
    if not (config.source_lang and config.target_lang):
        log.info("With --source_lang and --target_lang, BLEU and sentence ends suit the languages.")
    if data.longest > config.batch_tokens:
        log.warning("Pairs longer than --batch_tokens=%d are left out.", config.batch_tokens)
    return data


def _train(
    config: Config, data: preparation.PreparedData | None, clock: Clock
) -> TrainingResult | None:
    """`data` is the chief's. The other workers read it once the chief has joined them."""
    from tfm_paper.training import devices, finishing
    from tfm_paper.training.loop import Loop
    from tfm_paper.training.reporting import Reporter

    with devices.workers(config) as workers:
        if data is None:
            Loop(config, _data_of_the_chief(config, workers), workers, clock).run()
            workers.wait()
            return None
        workers.wait()
        loop = Loop(config, data, workers, clock)
        with Reporter(config, data, loop.progress) as loop.reporter:
            loop.run()
            workers.wait()
            try:
                return finishing.finish(loop, loop.reporter, data)
            except KeyboardInterrupt:
                log.info("Stopped before the export. Training is saved: repeat the command.")
                raise


def _steps_begun(run: RunDir) -> int:
    return run.read_settings()["train_steps"] if checkpoints.has_weights(run) else 0


def _data_of_the_chief(config: Config, workers: "Workers") -> preparation.PreparedData:
    workers.wait()
    if not RunDir(config.model_dir).read_settings():
        raise UserError(
            f"This worker cannot see the chief's run in --model_dir={config.model_dir}. "
            "All workers need the same folder, on a shared file system."
        )
    return preparation.prepare(config, frozen=True)


def _earlier_result(config: Config) -> TrainingResult | None:
    """Returns the result of a run that has no steps left and has exported its final weights."""
    run = RunDir(config.model_dir)
    final = Checkpoint(run.final)
    if not (final.is_finished() and (found := checkpoints.first_good([final], "weights"))):
        return None
    result, last = TrainingResult.from_state(found[0]), checkpoints.newest_state(run)
    progress = Progress.from_state(last) if last else Progress(step=result.step)
    exported = card.exported_step(run) == result.step
    return result if exported and progress.is_finished(config) else None
