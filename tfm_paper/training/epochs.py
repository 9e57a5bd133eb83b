"""Cuts the endless stream of training batches into epochs, as Keras's `fit` expects."""

import bisect
import functools
import math
import threading
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfm_paper.config import Config
from tfm_paper.data.batching import padded, plan_batches
from tfm_paper.data.pipeline import batches_of_shard
from tfm_paper.data.prepare import PreparedData
from tfm_paper.data.shards import read_shard
from tfm_paper.data.variation import Variation
from tfm_paper.model import shifted_right


class Epochs:
    """The batches that `train` takes, in its order.

    Keras needs all epochs to be equally long, so an epoch has as many batches as the run's own
    pairs fill, plus those for `replay`. With one corpus and no `vary_pairs`, that is every pair
    exactly once.
    """

    def __init__(self, data: PreparedData, config: Config) -> None:
        own_batches = sum(
            len(plan_batches(shard.source_lengths, shard.target_lengths, config.batch_tokens))
            for shard in map(read_shard, data.shards)
        )
        self._length = math.ceil(own_batches / (1 - config.replay))
        self._epochs_done = 0
        self._starts = [0]  # For each visit to a shard so far, the number of its first batch.
        self._lock = threading.Lock()  # Each iterator over the dataset has a thread of its own.

        shards = data.mixture or data.shards
        vary = Variation(data.tokenizer, config.recase) if config.vary_pairs else None
        self._visit = functools.lru_cache(1)(
            lambda visit: batches_of_shard(
                shards, visit, config.batch_tokens, config.seed, vary=vary
            )
        )

    def dataset(self) -> tf.data.Dataset:
        """Returns a dataset of one epoch. Once it has been read to its end, it gives the next."""

        def numbers(_: tf.Tensor) -> tf.data.Dataset:
            epoch = tf.numpy_function(lambda: np.int64(self._epochs_done), [], tf.int64)
            first = tf.ensure_shape(epoch, []) * self._length
            return tf.data.Dataset.range(first, first + self._length)

        # `from_generator` would be simpler, but it resets the process's memory allocator.
        epoch = tf.data.Dataset.range(1).flat_map(numbers)
        return _by_number(
            epoch.apply(tf.data.experimental.assert_cardinality(self._length)), self._batch
        )

    def _batch(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        with self._lock:
            while self._starts[-1] <= number:
                _, batches = self._visit(len(self._starts) - 1)
                self._starts.append(self._starts[-1] + len(batches))
            visit = bisect.bisect(self._starts, number) - 1
            shard, batches = self._visit(visit)
            # Keras peeks at a first batch, so only an epoch's last batch shows that it was used.
            self._epochs_done = max(self._epochs_done, (number + 1) // self._length)
        sources, targets = zip(
            *shard.take(batches[number - self._starts[visit]]).rows(), strict=True
        )
        return padded(sources), padded(targets)


def dataset_of(batches: list[tuple[np.ndarray, np.ndarray]]) -> tf.data.Dataset:
    """Returns a dataset for Keras that has these batches of (source, target) ids at every epoch."""
    return _by_number(tf.data.Dataset.range(len(batches)), batches.__getitem__)


def _by_number(
    numbers: tf.data.Dataset, batch: Callable[[int], tuple[np.ndarray, np.ndarray]]
) -> tf.data.Dataset:
    """Maps each number in a dataset to `((source, shifted target), target)`.

    `batch` returns the source and target ids of the batch with a given number.
    """

    def ids(number: tf.Tensor) -> tuple[tuple[tf.Tensor, tf.Tensor], tf.Tensor]:
        sides = tf.numpy_function(lambda number: batch(int(number)), [number], [tf.int32] * 2)
        source, target = (tf.ensure_shape(side, [None, None]) for side in sides)
        return (source, shifted_right(target)), target

    return numbers.map(ids)
