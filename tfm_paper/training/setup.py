"""Readies a run's folder for training: its lock, its data and its settings."""

import contextlib
import logging
from collections.abc import Iterator

from tfm_paper.config import Config, saved_settings, settings_to_save
from tfm_paper.data.manifest import Manifest
from tfm_paper.data.prepare import PreparedData, check_corpus, prepare, with_languages
from tfm_paper.runs import provenance
from tfm_paper.storage import checkpoints, files
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.training import checks

log = logging.getLogger(__name__)


def prepare_run(config: Config) -> PreparedData:
    """Does the data work of `train`, and saves the settings for it."""
    with claimed(run := RunDir(config.model_dir), config) as config:
        data = prepare_data(run, config)
        if settings_to_save(config) != saved_settings(run):
            provenance.write_down(run, config)
            config.save()
    return data


@contextlib.contextmanager
def claimed(run: RunDir, config: Config) -> Iterator[Config]:
    """Holds the run's lock, unless it or the settings are refused. Yields those, with languages."""
    checks.check_has_a_start(config)
    check_corpus(run, config)
    checks.check_folder(run)
    with run.lock():
        checks.check_run(run, config)
        yield with_languages(run, config, has_weights=checkpoints.has_weights(run))


def prepare_data(run: RunDir, config: Config) -> PreparedData:
    def before_publishing(manifest: Manifest) -> None:
        checks.check_same_data(run, manifest.fingerprint)
        provenance.write_down(run, config)

    has_weights = checkpoints.has_weights(run)
    data = prepare(run, config, has_weights=has_weights, before_publishing=before_publishing)
    checks.check_same_data(run, data.fingerprint)
    if not (config.source_lang and config.target_lang):
        log.info("With --source_lang and --target_lang, BLEU and sentence ends suit the languages.")
    if data.report.longest > config.batch_tokens:
        log.warning("Pairs longer than --batch_tokens=%d are left out.", config.batch_tokens)
    return data


@contextlib.contextmanager
def settings_on_trial(run: RunDir, config: Config) -> Iterator[None]:
    """Saves the settings, and takes them back if they fail before they have made a checkpoint.

    They are saved at once so that a run which is interrupted, or killed, resumes with them.
    """
    provenance.write_down(run, config)
    steps, backup = checkpoints.saved_steps(run), files.draft_of(f"{run.config}.old")
    if had_settings := files.exists(run.config):
        files.write(backup, files.read(run.config))  # A full disk can still rename it.
    try:
        config.save()
        yield
    except Exception:
        if set(checkpoints.saved_steps(run)) <= set(steps):
            if had_settings:
                files.rename(backup, run.config)
            else:
                files.remove(run.config)
        raise
    finally:
        files.remove(backup)
