"""`prepare`, which makes a run's corpus into datasets for Keras's `fit`."""

import dataclasses
import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING

from tfm_paper import cpu, log_filter
from tfm_paper.config import Config
from tfm_paper.data import given_pairs
from tfm_paper.data.batching import held_out_batches
from tfm_paper.errors import UserError
from tfm_paper.runs import checks, setup
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    import tensorflow as tf

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Datasets:
    """What `prepare` returns.

    Each dataset is one epoch of batches `((source, shifted target), target)`. All three are ids
    `[batch, length]`, padded with 0.
    """

    train: "tf.data.Dataset"  # In a new order at each epoch.
    valid: "tf.data.Dataset"
    tokenizer: Tokenizer
    config: Config  # With the vocabulary's real size, and the corpus's languages.


def prepare(
    config: Config,
    *,
    pairs: Iterable[tuple[str, str]] | None = None,
    valid_pairs: Iterable[tuple[str, str]] | None = None,
) -> Datasets:
    """Prepares a run's vocabulary and data in `config.model_dir`, and returns its datasets.

    The batches are those that `train` would take. With `init_from`, the vocabulary is that run's.

    Args:
        pairs: `(source, target)` strings to train on, in place of files.
        valid_pairs: `(source, target)` strings to validate on, in place of files.

    Example:
        >>> pairs = [(f"{n} dogs", f"{n} Hunde") for n in range(200)]
        >>> config = tfm_paper.Config(model_dir="runs/prepared")
        >>> data = tfm_paper.prepare(config, pairs=pairs, valid_pairs=[("dogs", "Hunde")])
        >>> (source, shifted_target), target = next(iter(data.valid))
        >>> data.tokenizer.decode(target[0].numpy())
        'Hunde'
    """
    with given_pairs.as_files(config, pairs, valid_pairs) as config_with_files:
        data = setup.prepare_run(config_with_files)
    run = RunDir(config.model_dir)
    try:
        checks.check_may_save_model(run)
    except UserError as error:  # Said now, and not after hours of training.
        log.warning("%s", error)
    config = Config.for_run(run.path, vocab_size=len(data.tokenizer))
    log.info("%s", data.report.short(config.weights))

    valid = held_out_batches(data.valid, data.tokenizer, config.max_length, config.batch_tokens)

    cpu.tune_for_training()
    with log_filter.hide_native_logs():
        from tfm_paper.training.epochs import Epochs, dataset_of

        return Datasets(Epochs(data, config).dataset(), dataset_of(valid), data.tokenizer, config)
