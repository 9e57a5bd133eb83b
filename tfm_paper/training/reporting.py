"""What the chief worker does beside the steps: logs them and validates them."""

import contextlib
import logging
import math
import time
from collections.abc import Callable

from tfm_paper import checkpoints
from tfm_paper.config import Config
from tfm_paper.data.preparation import PreparedData
from tfm_paper.inference import scoring
from tfm_paper.run_dir import RunDir
from tfm_paper.training.insights import Insights, write_hparams
from tfm_paper.training.journal import Journal
from tfm_paper.training.progress import Progress, diverged
from tfm_paper.training.validation import Validator

log = logging.getLogger(__name__)

_SAMPLES = 5
_STEPS_BETWEEN_INSIGHTS = 250  # At the least. Pictures and histograms cost a few steps' time.


class Reporter(contextlib.AbstractContextManager["Reporter"]):
    def __init__(self, config: Config, data: PreparedData, progress: Progress) -> None:
        self._config, self._progress, self._run = config, progress, RunDir(config.model_dir)
        self.validator = Validator(config, data.valid)
        self.journal = Journal(self._run, progress.journal)
        if not progress.journal:
            with self.journal.tensorboard():
                write_hparams(config)
        self._restart_stopwatch()

    def __exit__(self, *_: object) -> None:
        self.journal.close()

    def log_row(self) -> str:
        """Records the steps since the last row, and returns their gist for the progress bar."""
        progress, seconds = self._progress, time.perf_counter() - self._since
        speed = (progress.target_tokens - self._tokens_then) / seconds
        row = progress.take_row() | {"target_tokens_per_second": speed}
        self.journal.write("train", progress.step, row)
        self._restart_stopwatch()
        return f"loss {row['loss'] or math.nan:.3f}, {speed:,.0f} tokens/s"

    def validate(
        self, weights: checkpoints.Arrays, should_stop: Callable[[], bool]
    ) -> float | None:
        """Records and returns the validation loss, or None if it had to stop first.

        BLEU comes from greedy search, which follows beam search closely at a fraction of its cost.
        """
        step, pairs = self._progress.step, self.validator.pairs
        self.validator.load(weights)
        if (translations := self.validator.translate(pairs, 1, should_stop)) is None:
            return None
        row = self.validator.measure()
        if not math.isfinite(row["loss"] or 0):
            raise diverged(step)
        bleu = scoring.bleu_metric([target for _, target in pairs], self._config.target_lang)
        row["bleu"] = bleu.corpus_score(translations, None).score
        self.journal.write("valid", step, row)
        spread = range(0, len(pairs), math.ceil(len(pairs) / _SAMPLES))
        self.journal.write_samples(step, [(*pairs[i], translations[i]) for i in spread])
        previous = max(self._progress.valid_losses, default=-_STEPS_BETWEEN_INSIGHTS)
        if step // _STEPS_BETWEEN_INSIGHTS > previous // _STEPS_BETWEEN_INSIGHTS:
            with self.journal.tensorboard():
                self.insights().write(step)
        log.info("Step %d: validation loss %.3f, greedy BLEU %.1f", step, row["loss"], row["bleu"])
        self._restart_stopwatch()
        return row["loss"]

    def insights(self) -> Insights:
        validator = self.validator
        return Insights(
            self._config, validator.model, validator.vocabulary, validator.pairs[0], self._run.logs
        )

    def _restart_stopwatch(self) -> None:
        self._since, self._tokens_then = time.perf_counter(), self._progress.target_tokens
