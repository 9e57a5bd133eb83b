"""A user's loss: its totals, and the run that it trains. `test_devices.py` has it on replicas."""

import json

import numpy as np
import pytest
import tensorflow as tf

from tests.model.paper_in_numpy import softmax
from tfm_paper import UserError, train
from tfm_paper.layers.output import OutputLayer
from tfm_paper.runs.model_card import MARKDOWN, card_files
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.training.loss import custom_loss


def focal(logits, targets):
    nll = tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)
    return (1 - tf.exp(-nll)) ** 2 * nll


def test_it_is_summed_over_real_tokens_and_must_give_a_value_for_each():
    logits, target = np.random.default_rng(0).normal(size=(2, 3, 5)), [[4, 3, 0], [1, 2, 3]]
    inputs = tf.constant(logits, tf.float32), OutputLayer(tf.eye(5)), tf.constant(target)
    p = (softmax(logits) * np.eye(5)[target]).sum(-1)[np.array(target) > 0]
    totals = custom_loss(*inputs, focal)
    np.testing.assert_allclose(totals[:2], [-((1 - p) ** 2 @ np.log(p)), -np.log(p).sum()], 1e-5)
    with pytest.raises(UserError, match=r"shape \(\). It must give one value for each token"):
        custom_loss(*inputs, lambda *given: tf.reduce_mean(focal(*given)))


@pytest.mark.slow
@pytest.mark.usefixtures("shared_graphs", "no_export")
def test_a_run_names_its_loss_and_does_not_go_on_without_it(config, tmp_path, contents):
    train(config(tmp_path, train_steps=2), loss=focal)
    before = contents(tmp_path)
    with pytest.raises(UserError, match="a custom loss, focal"):
        train(config(tmp_path, train_steps=4))
    assert contents(tmp_path) == before
    train(config(tmp_path, train_steps=4), loss=focal)
    (stage,) = json.loads((tmp_path / "final/state.json").read_text())["history"]
    assert (stage["updates"], stage["recipe"]["loss"]) == (4, "focal")
    assert b"focal" in card_files(TrainedRun.open(tmp_path))[MARKDOWN]
