"""Keeps some of a parent run's data for its fine-tuning, so that the model does not forget it.

A sample of the parent's training pairs is mixed into the new ones, which is called replay. The
parent's validation set shows how much was forgotten all the same. Both are copied into the new run,
so that it can be resumed after the parent has been moved or deleted.
"""

import contextlib
import os

import numpy as np

from tfm_paper.config import Config
from tfm_paper.config.precedence import same_languages
from tfm_paper.data import splits
from tfm_paper.data.manifest import Manifest
from tfm_paper.data.mixture import Mixture
from tfm_paper.data.shards import Shard, read_shard, write_shard
from tfm_paper.errors import CorruptFileError, UserError
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import RunDir

_SAMPLE = "train.npz"
_MOST_VALIDATION_PAIRS = 1_500  # It is translated twice, and should take a small part of the time.


def copy_from_parent(run: RunDir, config: Config) -> None:
    """Copies the parent's validation set, and with `--replay` some of its training pairs."""
    parent = RunDir(config.init_from)
    valid: list[tuple[str, str]] = []
    if same_languages(Config.of(config), parent.read_settings()):
        with contextlib.suppress(CorruptFileError):  # A converted or a deployed run has no data.
            valid = splits.read_stored(parent.data, "validation")
    step = len(valid) // _MOST_VALIDATION_PAIRS + 1
    sample = _sample_of(parent, config.max_length) if config.replay else None

    sample_path = os.path.join(run.parent_data, _SAMPLE)
    for path in (sample_path, *splits.paths(run.parent_data, "validation")):
        files.remove(path)  # An earlier command may have named another parent.
    if valid:
        files.make_dirs(run.parent_data)
        splits.store_one(valid[::step], run.parent_data, "validation")
    if sample:
        files.make_dirs(run.parent_data)
        write_shard(sample_path, sample)


def read_validation_set(run: RunDir) -> list[tuple[str, str]]:
    """Returns a fine-tuning's copy of its parent's validation set, or `[]` if it has none."""
    if not files.exists(splits.paths(run.parent_data, "validation")[0]):
        return []
    return splits.read_stored(run.parent_data, "validation")


def read_sample(run: RunDir) -> tuple[str, Shard]:
    """Returns the path and the contents of a fine-tuning's sample of its parent's pairs."""
    path = os.path.join(run.parent_data, _SAMPLE)
    try:
        return path, read_shard(path)
    except CorruptFileError as error:
        raise UserError(
            f"{error} It holds the parent's pairs for --replay. Restore it, or give --replay=0."
        ) from error


def training_mixture(run: RunDir, manifest: Manifest, config: Config) -> Mixture:
    """Returns the mixture that a run trains on: its corpora, and with `--replay` its parent's."""
    corpora = _tokens_by_shard(run, manifest)
    shares = manifest.report.shares(config.weights) or [1.0]
    if not config.replay:
        return Mixture(corpora, shares)
    path, sample = read_sample(run)
    return Mixture(
        [*corpora, {path: len(sample.target_ids)}],
        [*(share * (1 - config.replay) for share in shares), config.replay],
    )


def _tokens_by_shard(run: RunDir, manifest: Manifest) -> list[dict[str, int]]:
    """Returns, for each of a run's corpora, the target tokens in each of its shards, by path."""
    corpora = [part.shards for part in manifest.report.corpora]
    if not corpora:  # The report counts them only where there are several corpora.
        shards = ((name, read_shard(os.path.join(run.data, name))) for name in manifest.shards)
        corpora = [{name: len(shard.target_ids) for name, shard in shards}]
    return [{os.path.join(run.data, name): n for name, n in shards.items()} for shards in corpora]


def _sample_of(parent: RunDir, max_length: int) -> Shard:
    """Returns a random sample of what a run was trained on, with each corpus in its own share."""
    manifest = Manifest.read(parent)
    try:
        if not manifest:
            raise CorruptFileError(Manifest.path(parent), "it is missing, or unreadable")
        config = Config.for_run(parent.path)
        if manifest.report.corpora or config.replay:
            sample, _ = training_mixture(parent, manifest, config).shard(0, config.seed)
        else:
            sample = read_shard(os.path.join(parent.data, manifest.shards[0]))
    except (CorruptFileError, UserError) as error:
        raise UserError(
            f"--replay needs the training pairs in {parent.data}, which cannot be read ({error}). "
            "Restore them, or give --replay=0."
        ) from error
    fits = np.maximum(sample.source_lengths, sample.target_lengths) <= max_length
    if not fits.any():
        raise UserError(
            f"No pair of {parent.path} fits --max_length={max_length}. Give --replay=0."
        )
    return sample.take(np.flatnonzero(fits))
