"""The training loop.

Rates, batches, dropout, logging and validation all depend on the step alone. A run that is stopped
and resumed therefore makes the same updates, and keeps the same record, as one that is not.
"""

import contextlib
import dataclasses
import itertools
import logging
import math
import statistics
import time

import tensorflow as tf
from tqdm import tqdm

from tfm_paper import checkpoints
from tfm_paper.config import Config
from tfm_paper.data import pipeline
from tfm_paper.data.preparation import PreparedData
from tfm_paper.progress import progress_bar
from tfm_paper.run_dir import RunDir
from tfm_paper.training.devices import Workers
from tfm_paper.training.history import History
from tfm_paper.training.progress import Progress
from tfm_paper.training.reporting import Reporter
from tfm_paper.training.step import FixedShapeLearner, Learner
from tfm_paper.training.stopping import Clock, Interruption

log = logging.getLogger(__name__)

_PROFILED_STEPS = 5
_SHARE_FOR_UPDATES = 0.93  # Of the time to train. Validation takes most of the rest.


class Loop:
    def __init__(self, config: Config, data: PreparedData, workers: Workers, clock: Clock) -> None:
        self.config, self.workers, self.clock = config, workers, clock
        self.history, self.interruption = History(config), Interruption()
        self.reporter: Reporter | None = None  # The chief has one, and only the chief writes.
        self._tokens_to_score = _tokens_to_score(data)
        self._has_stepped = False

        started = time.monotonic()
        lengths = pipeline.fixed_lengths(data.longest, config.batch_tokens)
        if config.fixed_shapes:
            self.learner: Learner = FixedShapeLearner(config, workers.strategy, lengths)
        else:
            self.learner, lengths = Learner(config, workers.strategy), []
        clock.tracing_seconds = (time.monotonic() - started) / max(len(lengths), 1)

        self.progress = self._restore() or Progress(data.description, data.fingerprint)
        self._batches = iter(
            pipeline.training_batches(
                data.shards, config.batch_tokens, config.seed, self.progress.position, lengths
            )
        )
        turns = self.learner.gradients.turns
        log.info(
            "Model: %s parameters. An update takes up to %s tokens%s.",
            f"{self.learner.model.count_params():,}",
            f"{config.batch_tokens:,}",
            f", in {turns} turns on each device" if turns > 1 else "",
        )

    def run(self) -> None:
        """Trains until the last step, or until patience or time runs out, or a signal comes."""
        progress = self.progress
        bar = progress_bar("Training", "steps", self.config.train_steps or 1, progress.step)
        with self.interruption.deferred(), bar, contextlib.ExitStack() as profiler:
            self._validate_if_due()  # An interruption may have cut it short.
            while not progress.is_finished(self.config):
                if self.workers.any(self._must_stop()):
                    break
                self._profile_if_due(profiler)
                self._take_steps()
                self._set_end_if_due()
                if self.reporter and progress.step % self.config.log_every == 0:
                    bar.set_postfix_str(self.reporter.log_row(), refresh=False)
                self._show_progress(bar)
                self._validate_if_due()
            self._save()
        self._say_why_it_ended()

    def _take_steps(self) -> None:
        """Calls the step once, for as many updates as it takes before anything else is due."""
        config, progress, started = self.config, self.progress, time.monotonic()
        count = min(
            self.learner.steps_a_call,
            max((config.train_steps or config.warmup_steps) - progress.step, 1),
            *(n - progress.step % n for n in (config.log_every, config.checkpoint_every)),
        )
        batches = list(itertools.islice(self._batches, count))
        with tf.profiler.experimental.Trace("train", step_num=progress.step + 1, _r=1):
            updates = self.learner(batches, progress.step + 1)
        for update in updates:
            progress.add(update)
        progress.position = batches[-1].position.numpy().tolist()
        seconds, tokens = time.monotonic() - started, sum(update.tokens for update in updates)
        self.clock.note_call(seconds, tokens, self._tokens_to_score)
        if self._has_stepped and not config.train_steps:  # The first call also compiles.
            progress.timings.append(seconds / count)
        self._has_stepped = True

    def _set_end_if_due(self) -> None:
        """Turns the minutes into steps, once: when the warm-up ends, or half the time has gone.

        Until then no rate depends on the end. So the run is the very one that `--train_steps`
        would have given.
        """
        config, progress = self.config, self.progress
        if config.train_steps or not progress.timings:
            return
        more = self.clock.time_to_train() * _SHARE_FOR_UPDATES / statistics.mean(progress.timings)
        due = self.reporter is not None and progress.step >= min(config.warmup_steps, more)
        (end,) = self.workers.total(progress.step + max(int(more), progress.step) if due else 0)
        if end:
            self.config = self.learner.config = dataclasses.replace(config, train_steps=int(end))
            progress.timings = []
            if self.reporter:
                self.config.save()
                log.info("%g minutes allow --train_steps=%d.", config.max_minutes, end)

    def _validate_if_due(self) -> None:
        step = self.progress.step
        if not step or step % self.config.checkpoint_every or step in self.progress.valid_losses:
            return
        loss = self.reporter.validate(self.weights(), self._must_stop) if self.reporter else None
        # Every worker keeps count of patience, so all hear what the chief found.
        done, loss = self.workers.total(loss is not None, loss or 0.0)
        if done:
            self.progress.valid_losses[step] = loss
        self._save()

    def _must_stop(self) -> bool:
        """The clock allows one step in any case, so that repeating a command always gets on."""
        out_of_time = self._has_stepped and self.clock.time_to_train() < 0
        return out_of_time or bool(self.interruption.signal)

    def _show_progress(self, bar: tqdm) -> None:
        """The bar ends at the last step that the time allows, so its estimate holds."""
        step = self.progress.step
        pace = (step - bar.initial) / bar.format_dict["elapsed"]
        in_time = step + max(self.clock.time_to_train(), 0) * pace
        bar.total = int(min(self.config.train_steps or math.inf, in_time))
        bar.update(step - bar.n)

    def _say_why_it_ended(self) -> None:
        config, progress = self.config, self.progress
        if self.workers.any(bool(self.interruption.signal)):
            log.info("Stopped and saved at step %d. Repeat the command to continue.", progress.step)
            self.interruption.act()
        elif not progress.is_finished(config):
            log.warning(
                "Time is up at step %d, before the end of training: scoring and export need the "
                "rest of --max_minutes. Repeat the command to train on, or raise that flag.",
                progress.step,
            )
        elif progress.step < config.train_steps:
            log.info("Stopping early: no lower validation loss since step %d.", progress.best_step)

    def _profile_if_due(self, profiler: contextlib.ExitStack) -> None:
        if not (self.reporter and self.config.profile_step):
            return
        ahead = self.config.profile_step - self.progress.step - 1
        if ahead <= -_PROFILED_STEPS:
            profiler.close()
        elif 0 <= ahead < self.learner.steps_a_call:
            profiler.close()
            logs = RunDir(self.config.model_dir).logs
            profiler.enter_context(tf.profiler.experimental.Profile(logs))

    def weights(self) -> checkpoints.Arrays:
        return checkpoints.values(self.learner.weights)

    def _save(self) -> None:
        if self.reporter and self.progress.step:
            self.progress.journal = self.reporter.journal.mark()
            optimizer = checkpoints.values(self.learner.optimizer.variables)
            self.history.save(self.progress, self.weights(), optimizer)

    def _restore(self) -> Progress | None:
        if restored := self.history.restore():
            progress, weights, optimizer = restored
            checkpoints.assign(self.learner.weights, weights)
            checkpoints.assign(self.learner.optimizer.variables, optimizer)
            log.info("Resuming from step %d.", progress.step)
            return progress
        if self.config.init_from:
            _, weights = checkpoints.trained_weights(RunDir(self.config.init_from))
            checkpoints.assign(self.learner.weights, weights)
            log.info("Starting from the weights of %s.", self.config.init_from)
        return None


def _tokens_to_score(data: PreparedData) -> float:
    """Roughly what the end of a run translates: the validation set twice, and the test set."""
    return sum(len(target.encode()) for _, target in 2 * data.valid + data.test) / 4
