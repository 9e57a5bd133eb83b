"""What `prepare` returns."""

import collections
import subprocess
import sys

import numpy as np
import pytest

import tfm_paper
from tests.ids import BOS
from tests.keras_route.conftest import prepared, reversals
from tfm_paper.data import pipeline
from tfm_paper.data.variation import Variation
from tfm_paper.runs.setup import prepare_run


def texts(dataset, tokenizer):
    return [
        (tokenizer.decode(source), tokenizer.decode(target))
        for (sources, _), targets in dataset.as_numpy_iterator()
        for source, target in zip(sources.tolist(), targets.tolist(), strict=True)
    ]


def test_each_epoch_has_every_pair_once_in_a_new_order(tmp_path):
    data = prepared(tmp_path)
    first, second = (texts(data.train, data.tokenizer) for _ in range(2))
    assert first != second
    assert collections.Counter(first) == collections.Counter(second)
    assert sorted(first) == sorted(reversals(120))
    assert sorted(texts(data.valid, data.tokenizer)) == sorted(reversals(25))
    assert data.config.vocab_size == len(data.tokenizer) < 8_000


def test_the_decoder_reads_the_target_one_place_behind(data):
    (_, shifted), target = next(data.valid.as_numpy_iterator())
    assert (shifted[:, 0] == BOS).all()
    np.testing.assert_array_equal(shifted[:, 1:], target[:, :-1])


@pytest.mark.parametrize("given", [{}, {"vary_pairs": True}, {"replay": 0.5}], ids=str)
def test_the_epochs_are_trains_batches_however_often_keras_peeks(tmp_path, given, trained_run):
    if "replay" in given:
        config = tfm_paper.Config(
            model_dir=tmp_path, init_from=trained_run, batch_tokens=96, **given
        )
        data = tfm_paper.prepare(config, pairs=reversals(120))
    else:
        data = prepared(tmp_path, **given)
    found = []
    for _ in range(3):
        next(iter(data.train))
        found += [target.tolist() for _, target in data.train.as_numpy_iterator()]
    assert len(found) == 3 * len(data.train)

    stored = prepare_run(tfm_paper.Config.for_run(tmp_path))
    vary = Variation(data.tokenizer, False) if "vary_pairs" in given else None
    stream = pipeline.training_batches(stored.mixture or stored.shards, 96, 1, vary=vary)
    assert found == [batch.target.numpy().tolist() for batch in stream.take(len(found))]


@pytest.mark.slow
@pytest.mark.parametrize(
    "call", ["list(tfm_paper.prepare(config).valid)", "tfm_paper.train(config)"]
)
def test_a_program_hears_no_noise(tmp_path, call, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    settings = f"model_dir={str(tmp_path)!r}, num_layers=1, train_steps=2, beam_size=1"
    program = f"import tfm_paper; config = tfm_paper.Config({settings}); {call}"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
