import itertools

import numpy as np
import pytest

from tests.ids import EOS
from tfm_paper import UserError
from tfm_paper.data import batching, pipeline


def write_shards(folder, lengths, count=2):
    """Pair i is made of the id 10 + i, so that a batch tells which pairs it holds."""
    paths = []
    for shard, rows in enumerate(np.array_split(np.arange(len(lengths)), count)):
        arrays = {}
        for side, column in (("source", 0), ("target", 1)):
            ids = [[10 + i] * (lengths[i][column] - 1) + [EOS] for i in rows]
            arrays |= {f"{side}_ids": np.concatenate(ids), f"{side}_lengths": list(map(len, ids))}
        paths.append(str(folder / f"{shard}.npz"))
        np.savez(paths[-1], **arrays)
    return paths


def pairs_in(batches):
    return [int(i) - 10 for batch in batches for i in batch.source[:, 0] if i]


@pytest.fixture
def shards(tmp_path):
    return write_shards(
        tmp_path, np.sort(np.random.default_rng(0).integers(2, 101, (200, 2)), axis=0)
    )


@pytest.mark.parametrize("seed", range(20))
def test_no_padded_side_passes_the_budget(seed):
    random = np.random.default_rng(seed)
    source, target = random.integers(1, 60, (2, 300))
    source[0], target[0] = 3, 200
    budget = int(random.integers(40, 600))
    batches = batching.plan_batches(source, target, budget)
    assert all(len(b) * max(source[b].max(), target[b].max()) <= budget for b in batches)
    fitting = np.flatnonzero(np.maximum(source, target) <= budget)
    assert sorted(np.concatenate(batches)) == list(fitting)


def test_each_epoch_holds_each_pair_once_in_a_new_order(shards):
    seen = pairs_in(pipeline.training_batches(shards, 400, seed=1).take(90))
    first, second = seen[:200], seen[200:400]
    assert sorted(first) == sorted(second) == list(range(200))
    assert list(range(200)) != first != second


def test_a_position_continues_the_same_batches(shards):
    batches = list(pipeline.training_batches(shards, 400, seed=1).take(60))
    ends_a_shard = next(
        i for i, (a, b) in enumerate(itertools.pairwise(batches)) if a[2][0] != b[2][0]
    )
    for stop in (6, ends_a_shard, 45):
        resumed = pipeline.training_batches(shards, 400, 1, batches[stop].position.numpy().tolist())
        assert pairs_in(resumed.take(59 - stop)) == pairs_in(batches[stop + 1 :])


def test_lengths_up_to_100_take_a_few_fixed_shapes(shards):
    lengths = pipeline.fixed_lengths(100, 400)
    batches = list(pipeline.training_batches(shards, 400, 1, lengths=lengths).take(60))
    shapes = {tuple(side.shape) for batch in batches for side in batch[:2]}
    assert len(lengths) <= 7
    assert shapes <= {(400 // length, length) for length in lengths}
    assert sorted(pairs_in(batches)[:200]) == list(range(200))


def test_a_budget_that_no_pair_fits_is_refused(tmp_path):
    with pytest.raises(UserError, match="--batch_tokens=4"):
        pipeline.training_batches(write_shards(tmp_path, [(9, 9)] * 4), 4, seed=1)


def test_packed_batches_are_full_and_in_time_hold_every_pair(shards):
    batches = list(pipeline.training_batches(shards, 896, 1, lengths=[128], packed=True).take(60))
    assert all(batch.source.shape == (7, 128) and np.all(batch.source[:, 0]) for batch in batches)
    assert {int(i) - 10 for batch in batches for i in np.unique(batch.source) if i > EOS} == set(
        range(200)
    )
