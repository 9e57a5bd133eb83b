"""Several pairs in a row must teach what each would have taught alone."""

import collections

import numpy as np
import pytest
import tensorflow as tf

from tests.ids import EOS
from tests.training.conftest import StopAt, gradients_of_a_step
from tfm_paper import train
from tfm_paper.data import packing, pipeline
from tfm_paper.data.shards import Shard
from tfm_paper.layers import Attention
from tfm_paper.model import new_model
from tfm_paper.runs.setup import prepare_run
from tfm_paper.training import devices, trainer


def sentences(row):
    ends = np.flatnonzero(np.equal(row, EOS)) + 1
    return [tuple(map(int, ids)) for ids in np.split(np.asarray(row), ends)[:-1]]


def pairs_in(rows):
    return [pair for sides in rows for pair in zip(*map(sentences, sides), strict=True)]


@pytest.mark.parametrize("seed", range(20))
def test_each_pair_that_fits_is_in_one_row(seed, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(packing, "_PAIRS_A_GROUP", int(random.integers(1, 60)))
    lengths, length = random.integers(1, 30, (2, random.integers(1, 200))), random.integers(1, 70)
    shard = Shard.of(*([[*random.integers(4, 99, n - 1), EOS] for n in side] for side in lengths))
    rows = packing.pack(shard, length, random).rows()
    assert all(len(side) <= length for row in rows for side in row)
    fitting = pairs_in(row for row in shard.rows() if max(map(len, row)) <= length)
    assert collections.Counter(pairs_in(rows)) == collections.Counter(fitting)


def test_rows_are_nearly_full():
    random = np.random.default_rng(0)
    source = random.poisson(14, 5_000) + 1
    sides = source, np.maximum(source + random.integers(-3, 4, 5_000), 1)
    packed = packing.pack(Shard.of(*([[EOS] * n for n in side] for side in sides)), 64, random)
    assert np.mean([packed.source_lengths, packed.target_lengths]) > 0.94 * 64


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"positions": "learned", "norm": "pre"},
        {"positions": "relative", "norm_kind": "rms", "biases": False},
    ],
    ids=str,
)
def test_a_packed_batch_gives_the_loss_and_gradient_of_its_pairs(config, tmp_path, given):
    settings = config(tmp_path, dropout=0, num_layers=2, xla=True, **given)
    data = prepare_run(settings)
    model = new_model(settings, data.tokenizer)
    random = np.random.default_rng(0)  # Weights as they start would hide a wrong mask.
    model.set_weights([random.normal(0, 0.4, weight.shape) for weight in model.weights])

    def result(source, target, packed):
        gradients, totals = gradients_of_a_step(model, settings, source, target, packed)
        return np.concatenate([*map(np.ravel, gradients), np.divide(totals, totals.tokens)])

    (batch,) = pipeline.training_batches(data.shards, 128, 1, lengths=[32], packed=True).take(1)
    pairs = pairs_in(zip(batch.source, batch.target, strict=True))
    assert len(pairs) > 2 * len(batch.source)
    apart = [tf.ragged.constant(side).to_tensor() for side in zip(*pairs, strict=True)]
    expected = result(*apart, packed=False)
    np.testing.assert_allclose(result(*batch[:2], packed=True), expected, atol=1e-5)
    assert not np.allclose(result(*batch[:2], packed=False), expected, atol=1e-2)


@pytest.mark.usefixtures("no_export", "shared_graphs")
@pytest.mark.slow
def test_a_packed_run_has_one_shape_and_resumes_exactly(config, record, monkeypatch, tmp_path):
    given, shapes = {"xla": True, "batch_tokens": 256, "train_steps": 12, "cpu_replicas": 2}, set()

    def inputs(step, batches, real=trainer.FixedShapeStep._inputs):
        shapes.update(tuple(side.shape) for batch in batches for side in batch[:2])
        return real(step, batches)

    monkeypatch.setattr(trainer.FixedShapeStep, "_inputs", inputs)
    train(config(tmp_path / "whole", **given))
    assert train(config(tmp_path / "stopped", **given), callbacks=[StopAt(6)]).step == 6
    train(config(tmp_path / "stopped", **given))
    assert record(tmp_path / "stopped") == record(tmp_path / "whole")
    assert shapes == {(4, 64)}


class Custom(Attention):
    pass


@pytest.mark.parametrize(("given", "packed"), [({}, True), ({"attention": Custom}, False)])
def test_only_runs_without_custom_layers_are_packed(config, monkeypatch, tmp_path, given, packed):
    data = prepare_run(settings := config(tmp_path, xla=True, **given))
    monkeypatch.setattr(trainer.FixedShapeStep, "_trace", lambda _: None)
    with devices.workers(settings, is_chief=True) as workers:
        assert trainer._new_step(settings, data, workers, None).packed == packed
