"""Decoding with the cache, against the functional model on whole sentences."""

import numpy as np
import pytest
import tensorflow as tf

from tests.ids import BOS, EOS, PAD
from tfm_paper.inference import decoder_step

BEAM = 3
SOURCE = np.array([[270, 281, 290, 264, EOS], [300, EOS, PAD, PAD, PAD]], "i")
TARGET = np.random.default_rng(0).integers(4, 300, (len(SOURCE) * BEAM, 4), dtype="i")
TARGET[:, 0] = BOS


def stepwise(models):
    step, state = decoder_step.begin(models, tf.constant(SOURCE))
    steps = []
    for ids in TARGET.T:
        log_probs, state = step(tf.constant(ids), state)
        steps.append(log_probs)
    return np.stack(steps, axis=1)


def at_once(model):
    return tf.nn.log_softmax(model([np.repeat(SOURCE, BEAM, axis=0), TARGET])).numpy()


@pytest.mark.parametrize(
    "settings",
    [
        {"num_layers": 2},
        {"norm": "pre"},
        {"d_k": 3, "d_v": 5},
        {"positions": "learned"},
        {"positions": "none", "num_heads": 1},
        {"positions": "relative", "norm_kind": "rms", "biases": False},
    ],
    ids=str,
)
def test_cached_equals_uncached(make_run, settings):
    model = make_run(**settings).load_model()
    np.testing.assert_allclose(stepwise([model]), at_once(model), atol=1e-4)


def test_an_ensemble_averages_probabilities(make_run):
    models = [make_run().load_model(), make_run(d_model=8, norm="pre").load_model()]
    mean = np.mean([np.exp(at_once(model)) for model in models], axis=0)
    np.testing.assert_allclose(stepwise(models), np.log(mean), atol=1e-4)
