"""The schedule, the loss and Adam against their formulas."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.model.paper_in_numpy import softmax
from tfm_paper import Config
from tfm_paper.training import loss
from tfm_paper.training.optimizer import Adam
from tfm_paper.training.schedule import learning_rate


@pytest.mark.parametrize(
    ("step", "rate"), [(1, 1.7469e-7), (4_000, 6.9877e-4), (100_000, 1.3975e-4)]
)
def test_the_rates_of_base(step, rate):
    base = Config(preset="base")
    found = learning_rate(step, base.d_model, base.warmup_steps, base.learning_rate_scale)
    assert float(found) == pytest.approx(rate, rel=1e-4)


@pytest.mark.parametrize("chunked", [False, True])
def test_the_loss_and_its_gradients_follow_the_formula(chunked, monkeypatch):
    monkeypatch.setattr(loss, "_LOGITS_AT_ONCE", 1)  # Several chunks, and a last one part full.
    random = np.random.default_rng(0)
    states, matrix = (random.normal(size=shape).astype("float32") for shape in ((5, 9, 4), (11, 4)))
    target = random.integers(0, 11, (5, 9)).astype("int32")

    real = target != 0
    probs, truth = softmax(states.astype(float) @ matrix.T), np.eye(11)[target]
    smoothed = 0.9 * truth + 0.1 / 11
    expected = [-(q * np.log(probs))[real].sum() for q in (smoothed, truth)]
    expected += [(probs.argmax(-1) == target)[real].sum(), real.sum()]
    d_logits = (probs - smoothed) * real[..., None]

    variables = [tf.Variable(states), tf.Variable(matrix)]
    with tf.GradientTape() as tape:
        x, weights, ids = variables[0] * 1, variables[1] * 1, tf.constant(target)
        if chunked:
            x, ids = loss.without_padding(x, ids)
        totals = (loss.chunked_cross_entropy if chunked else loss.cross_entropy)(
            x, weights, ids, 0.1
        )
    d_states, d_matrix = map(tf.convert_to_tensor, tape.gradient(totals.loss, variables))
    np.testing.assert_allclose(totals, expected, rtol=1e-5)
    np.testing.assert_allclose(d_states, d_logits @ matrix, atol=1e-5)
    np.testing.assert_allclose(d_matrix, np.einsum("btv,btd->vd", d_logits, states), atol=1e-5)


def test_adam_is_the_published_algorithm_with_the_papers_constants():
    weight = keras.Variable(np.zeros(3, "float32"))
    adam, expected, m, v = Adam({"w": weight}), np.zeros(3), 0, 0
    for t, gradient in enumerate(np.random.default_rng(0).normal(size=(6, 3)) * [1, 1e-4, 1e-9], 1):
        norm = adam.apply([tf.constant(gradient, tf.float32)], tf.constant(0.01))
        m, v = 0.9 * m + 0.1 * gradient, 0.98 * v + 0.02 * gradient**2
        expected -= 0.01 * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.98**t)) + 1e-9)
        assert float(norm) == pytest.approx(np.linalg.norm(gradient))
    np.testing.assert_allclose(weight, expected, rtol=1e-4)


def test_an_overflow_on_one_replica_skips_the_update_on_both():
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        weight = keras.Variable(np.ones(2, "float32"))
        adam = Adam({"w": weight}, scale_loss=True)

    @tf.function
    def step(gradients):
        def on_replica():
            context = tf.distribute.get_replica_context()
            summed = context.all_reduce("sum", gradients[context.replica_id_in_sync_group])
            return adam.apply([summed], tf.constant(0.1))

        strategy.run(on_replica)

    def copies():
        return np.array(strategy.experimental_local_results(weight.value))

    scale = float(adam.loss_scale())
    step(tf.constant([[1, 1], [1, np.inf]], tf.float32))
    assert (copies() == 1).all()
    assert float(adam.loss_scale()) == scale / 2
    step(tf.ones([2, 2]))
    np.testing.assert_allclose(copies(), 0.9, rtol=1e-4)  # As a first update, not a second.
