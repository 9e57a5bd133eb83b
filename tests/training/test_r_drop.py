"""R-Drop: its gradient, and that each token's two passes find each other."""

import numpy as np
import pytest
import tensorflow as tf

from tests.model.paper_in_numpy import softmax
from tests.training.conftest import gradients_of_a_step
from tfm_paper import Config
from tfm_paper.layers.output import OutputLayer
from tfm_paper.model import Transformer
from tfm_paper.training import loss

SOURCE = tf.constant([[5, 6, 7, 3], [8, 3, 0, 0], [0, 0, 0, 0]])
TARGET = tf.constant([[9, 3, 0], [4, 10, 3], [0, 0, 0]])


@pytest.mark.parametrize("cross_entropy", [loss.cross_entropy, loss.chunked_cross_entropy])
def test_it_adds_the_published_gradient_and_nothing_to_the_totals(cross_entropy, monkeypatch):
    monkeypatch.setattr(loss, "_LOGITS_AT_ONCE", 5 * 11)  # Five rows would part two passes.
    random = np.random.default_rng(0)
    states = random.normal(size=(7, 1, 2)) + 0.01 * random.normal(size=(7, 2, 2))
    matrix, target = random.normal(size=(11, 2)), random.integers(1, 11, 7).repeat(2)

    def published(states):
        p, q = softmax(states @ matrix.T).swapaxes(0, 1)
        return 3 / 2 * (p * np.log(p / q) + q * np.log(q / p)).sum()

    def ours(alpha):
        x = tf.constant(states.reshape(14, 2), tf.float32)
        with tf.GradientTape() as tape:
            tape.watch(x)
            output = OutputLayer(tf.constant(matrix, tf.float32))
            totals = cross_entropy(x, output, tf.constant(target, tf.int32), 0.1, alpha)
        return totals, np.ravel(tape.gradient(totals.loss, x))

    steps = 1e-6 * np.eye(states.size).reshape(-1, *states.shape)
    expected = [(published(states + h) - published(states - h)) / 2e-6 for h in steps]
    (totals, gradient), (plain_totals, plain) = ours(3.0), ours(0.0)
    np.testing.assert_allclose(gradient - plain, expected, rtol=0.05, atol=3e-4)
    np.testing.assert_array_equal(totals, plain_totals)


def gradients(model, custom_loss=None, **settings):
    config = Config(label_smoothing=0, **settings)
    found, totals = gradients_of_a_step(model, config, SOURCE, TARGET, custom_loss=custom_loss)
    return np.concatenate([*map(np.ravel, found), totals])


def small_model(dropout):
    return Transformer(
        Config(vocab_size=11, num_layers=1, d_model=8, d_ff=8, num_heads=2, dropout=dropout)
    )


def test_without_dropout_it_changes_nothing():
    model = small_model(0.0)
    np.testing.assert_allclose(gradients(model, r_drop=2), gradients(model), atol=1e-5)


def test_every_form_of_the_loss_compares_the_same_passes():
    def nll(logits, targets):
        return tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)

    model = small_model(0.3)
    chunked = gradients(model, r_drop=2)
    np.testing.assert_allclose(gradients(model, r_drop=2, xla=True), chunked, atol=1e-5)
    np.testing.assert_allclose(gradients(model, nll, r_drop=2), chunked, atol=1e-5)
    assert not np.allclose(gradients(model, r_drop=1), chunked, atol=1e-2)
