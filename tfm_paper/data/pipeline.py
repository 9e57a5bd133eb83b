"""The `tf.data` pipeline, which batches sentence pairs by length and token count (section 5.1).

The order of the batches depends on the seed alone. A position in the data is therefore just two
numbers: how many shards (files of token ids) have been read, and the batch within the next shard. A
resumed run starts at that position without replaying the batches before it.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfm_paper.data.batching import plan_batches
from tfm_paper.data.mixture import Mixture, interleave
from tfm_paper.data.packing import pack
from tfm_paper.data.shards import Shard, read_shard
from tfm_paper.errors import UserError


class Batch(NamedTuple):
    source: tf.Tensor  # [sentences, length] ids that end in EOS, padded with 0.
    target: tf.Tensor
    position: tf.Tensor  # Of the next batch: [shards begun before its shard, its index there].


def fixed_lengths(longest: int, batch_tokens: int) -> list[int]:
    """Returns a few lengths to pad batches to, for XLA, which compiles anew for each shape."""
    limit = min(longest, batch_tokens)
    ladder = [step << doublings for doublings in range(10) for step in (16, 24)]
    return [*(length for length in ladder if length < limit), limit]


def training_batches(
    shards: Sequence[str] | Mixture,
    batch_tokens: int,
    seed: int,
    position: Sequence[int] = (0, 0),
    lengths: Sequence[int] = (),
    vary: Callable[[Shard, int], Shard] | None = None,
    packed: bool = False,
) -> tf.data.Dataset:
    """Returns an endless dataset of training batches that holds one shard in memory at a time.

    A shard is a file of token ids for a random sample of the corpus. Each epoch reads the shards in
    a new order, and shuffles and batches each shard afresh, so the batches are well mixed however
    the corpus was sorted.

    Args:
        shards: The shards' paths, or a `Mixture` that makes shards from several corpora.
        position: Where to start, as given by an earlier batch's `position`.
        lengths: If given, each batch is padded to the shortest of these lengths that fits it.
        vary: A data augmentation function. Each time that a shard is read, it is called with the
            shard and a seed, and returns the edited shard.
        packed: Whether to put several sentence pairs into each row of a batch. `lengths` then holds
            one number, the length of a row.
    """

    @functools.lru_cache(1)  # The first visit is planned twice: to check it, and to train on it.
    def plan(visit: int) -> list[np.ndarray]:
        """Returns a shard's four arrays, its pairs' indices in order, and each batch's size."""
        shard, batches = batches_of_shard(shards, visit, batch_tokens, seed, lengths, vary, packed)
        rows = np.concatenate([np.zeros(0, int), *batches])
        return [np.asarray(array, np.int32) for array in (*shard, rows, list(map(len, batches)))]

    def batches_of(visit: tf.Tensor) -> tf.data.Dataset:
        arrays = tf.numpy_function(lambda n: plan(int(n)), [visit], [tf.int32] * 6)
        arrays = [tf.ensure_shape(array, [None]) for array in arrays]
        sources, targets, batches = (
            tf.RaggedTensor.from_row_lengths(*arrays[i : i + 2], validate=False) for i in (0, 2, 4)
        )

        def batch(index: tf.Tensor) -> Batch:
            source, target = (
                tf.gather(side, batches[index]).to_tensor() for side in (sources, targets)
            )
            if lengths:
                source, target = _to_fixed_shape(source, target, lengths, batch_tokens)
            return Batch(source, target, tf.stack([visit, index + 1]))

        first = tf.where(visit == position[0], tf.constant(position[1], tf.int64), 0)
        return tf.data.Dataset.range(first, batches.nrows(tf.int64)).map(batch)

    if not len(plan(position[0])[-1]):
        raise UserError(f"No training pair fits in --batch_tokens={batch_tokens}. Raise it.")
    return tf.data.Dataset.counter(position[0]).flat_map(batches_of).prefetch(4)


def batches_of_shard(
    shards: Sequence[str] | Mixture,
    visit: int,
    batch_tokens: int,
    seed: int,
    lengths: Sequence[int] = (),
    vary: Callable[[Shard, int], Shard] | None = None,
    packed: bool = False,
) -> tuple[Shard, list[np.ndarray]]:
    """Reads one shard. Returns it, and the indices of the pairs in each of its shuffled batches.

    `visit` counts the shards that training has read before, over all epochs. The other arguments
    are those of `training_batches`.
    """
    if isinstance(shards, Mixture):
        shard, owners = shards.shard(visit, seed)
        random = np.random.default_rng([seed, visit])
    else:
        epoch, place = divmod(visit, len(shards))
        path = shards[np.random.default_rng([seed, epoch]).permutation(len(shards))[place]]
        shard, random = read_shard(path), np.random.default_rng([seed, epoch, place + 1])
    if vary:
        shard = vary(shard, int(random.integers(2**63)))
    if packed:
        shard = pack(shard, lengths[0], random)
    order = random.permutation(len(shard.source_lengths))
    sides = np.stack([shard.source_lengths, shard.target_lengths]).astype(np.int64)[:, order]
    if lengths:
        sides = np.append(lengths, batch_tokens + 1)[np.searchsorted(lengths, sides)]
    batches = plan_batches(sides[0], sides[1], batch_tokens)
    if packed:  # A last batch that is not full is left out. The next epoch leaves out others.
        batches = [rows for rows in batches if len(rows) == len(batches[0])]
    batches = [order[batches[i]] for i in random.permutation(len(batches))]
    if isinstance(shards, Mixture) and batches and not packed:  # Packed rows mix by themselves.
        batches = interleave(batches, owners, shard.target_lengths)
    return shard, batches


def _to_fixed_shape(
    source: tf.Tensor, target: tf.Tensor, lengths: Sequence[int], batch_tokens: int
) -> list[tf.Tensor]:
    longer = tf.maximum(tf.shape(source)[1], tf.shape(target)[1])
    length = tf.gather(lengths, tf.searchsorted(lengths, [longer])[0])
    return [
        tf.pad(
            ids, [[0, batch_tokens // length - tf.shape(ids)[0]], [0, length - tf.shape(ids)[1]]]
        )
        for ids in (source, target)
    ]
