"""The schedules, the loss and the optimizers against their formulas."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.model.paper_in_numpy import softmax
from tfm_paper import Config
from tfm_paper.layers.output import OutputLayer
from tfm_paper.training import devices, loss
from tfm_paper.training.optimizers import Optimizer
from tfm_paper.training.optimizers.muon import orthogonal
from tfm_paper.training.schedule import TransformerSchedule


def learning_rate(step, config):
    return float(TransformerSchedule.of(config)(step - 1))


@pytest.mark.parametrize(
    ("step", "rate"), [(1, 1.7469e-7), (4_000, 6.9877e-4), (100_000, 1.3975e-4)]
)
def test_the_rates_of_base(step, rate):
    assert learning_rate(step, Config(preset="base")) == pytest.approx(rate, rel=1e-4)


@pytest.mark.parametrize(
    ("end", "quarters"), [(11, [1, 2, 3, 4, 3.5, 3, 2.5, 2, 1.5, 1, 0.5]), (4, [1, 2, 2, 1])]
)
def test_the_linear_schedule_has_the_papers_peak_and_ends_with_the_steps(end, quarters):
    config = Config(schedule="linear", warmup_steps=4, train_steps=end)
    peak = learning_rate(4, Config(warmup_steps=4))
    rates = [learning_rate(step, config) for step in range(1, end + 3)]
    np.testing.assert_allclose(rates, np.multiply([*quarters, 0, 0], peak / 4), rtol=1e-6)


@pytest.mark.parametrize("biased", [False, True])
@pytest.mark.parametrize("chunked", [False, True])
def test_the_loss_and_its_gradients_follow_the_formula(chunked, biased, monkeypatch):
    monkeypatch.setattr(loss, "_LOGITS_AT_ONCE", 1)  # Several chunks, and a last one part full.
    random = np.random.default_rng(0)
    states, matrix = (random.normal(size=shape).astype("float32") for shape in ((5, 9, 4), (11, 4)))
    target = random.integers(0, 11, (5, 9)).astype("int32")
    bias = random.normal(size=11).astype("float32") * biased

    real = target != 0
    probs, truth = softmax(states.astype(float) @ matrix.T + bias), np.eye(11)[target]
    smoothed = 0.9 * truth + 0.1 / 11
    expected = [-(q * np.log(probs))[real].sum() for q in (smoothed, truth)]
    expected += [(probs.argmax(-1) == target)[real].sum(), real.sum()]
    d_logits = (probs - smoothed) * real[..., None]

    variables = [tf.Variable(states), tf.Variable(matrix), tf.Variable(bias)]
    with tf.GradientTape() as tape:
        x, weights, ids = variables[0] * 1, variables[1] * 1, tf.constant(target)
        if chunked:
            x, ids = loss.without_padding(x, ids)
        totals = (loss.chunked_cross_entropy if chunked else loss.cross_entropy)(
            x, OutputLayer(weights, variables[2] * 1 if biased else None), ids, 0.1
        )
    gradients = tape.gradient(totals.loss, variables, unconnected_gradients="zero")
    d_states, d_matrix, d_bias = map(tf.convert_to_tensor, gradients)
    np.testing.assert_allclose(d_bias, d_logits.sum((0, 1)) * biased, atol=1e-5)
    np.testing.assert_allclose(totals, expected, rtol=1e-5)
    np.testing.assert_allclose(d_states, d_logits @ matrix, atol=1e-5)
    np.testing.assert_allclose(d_matrix, np.einsum("btv,btd->vd", d_logits, states), atol=1e-5)


def test_adam_is_the_published_algorithm_with_the_papers_constants():
    weight = keras.Variable(np.zeros(3, "float32"))
    adam, expected, m, v = Optimizer({"w": weight}, Config()), np.zeros(3), 0, 0
    for t, gradient in enumerate(np.random.default_rng(0).normal(size=(6, 3)) * [1, 1e-4, 1e-9], 1):
        norm = adam.apply([tf.constant(gradient, tf.float32)], tf.constant(0.01))
        m, v = 0.9 * m + 0.1 * gradient, 0.98 * v + 0.02 * gradient**2
        expected -= 0.01 * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.98**t)) + 1e-9)
        assert float(norm) == pytest.approx(np.linalg.norm(gradient))
    np.testing.assert_allclose(weight, expected, rtol=1e-4)


@pytest.mark.parametrize("shape", [(6, 6), (4, 12), (12, 4)])
def test_newton_schulz_keeps_the_singular_vectors_and_levels_the_values(shape):
    matrices = np.random.default_rng(0).normal(size=(2, *shape)) * [[[1e-6]], [[1e3]]]
    u, _, vt = np.linalg.svd(matrices, full_matrices=False)
    values = u.swapaxes(1, 2) @ orthogonal(tf.constant(matrices, tf.float32)) @ vt.swapaxes(1, 2)
    eye = np.eye(min(shape))
    np.testing.assert_allclose(values * (1 - eye), 0, atol=1e-4)
    np.testing.assert_allclose(np.diagonal(values, axis1=1, axis2=2), 0.95, atol=0.28)


def test_muon_moves_the_kernels_and_only_matrices_decay():
    def by_svd(matrix):
        u, s, vt = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
        for _ in range(5):
            s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
        return u * s @ vt

    shapes = {"query/kernel": (4, 2, 3), "attention_output/kernel": (2, 3, 4), "query/bias": (2, 3)}
    matrices = {"query/kernel": (4, 6), "attention_output/kernel": (6, 4)}
    weights = {n: keras.Variable(tf.ones(s), name=n.split("/")[1]) for n, s in shapes.items()}
    optimizer = Optimizer(weights, Config(optimizer="muon", weight_decay=0.5))
    expected, momenta = dict.fromkeys(matrices, 1.0), dict.fromkeys(matrices, 0.0)
    random = np.random.default_rng(0)
    for _ in range(3):
        gradients = {name: random.normal(size=shapes[name]) for name in matrices}
        tensors = [tf.constant(g, tf.float32) for g in (*gradients.values(), np.ones((2, 3)))]
        optimizer.apply(tensors, tf.constant(0.1))
        for name, shape in matrices.items():
            momenta[name] = 0.95 * momenta[name] + gradients[name]
            ahead = (gradients[name] + 0.95 * momenta[name]).reshape(shape)
            expected[name] = 0.95 * expected[name] - 0.1 * 0.2 * 6**0.5 * by_svd(ahead)
    for name in matrices:
        np.testing.assert_allclose(np.ravel(weights[name]), expected[name].ravel(), atol=1e-5)
    np.testing.assert_allclose(weights["query/bias"], 0.7, rtol=1e-5)  # Three of Adam's steps.


@pytest.mark.parametrize("updates_before", [0, 2])
def test_a_skipped_update_changes_nothing(updates_before):
    weights = {name: keras.Variable(tf.ones([2, 3]), name=name) for name in ("kernel", "bias")}
    optimizer = Optimizer(weights, Config(optimizer="muon", weight_decay=0.5))
    for _ in range(updates_before):
        optimizer.apply([tf.random.normal([2, 3])] * 2, tf.constant(0.1))
    variables = weights | optimizer.variables
    before = {name: variable.numpy() for name, variable in variables.items()}
    optimizer.apply([tf.constant([[1, np.nan, 2], [np.inf, 0, 1]])] * 2, tf.constant(0.1))
    np.testing.assert_equal({name: v.numpy() for name, v in variables.items()}, before)


def test_an_overflow_on_one_replica_skips_the_update_on_both():
    strategy = devices.collective_strategy("CPU:0", "CPU:1")
    with strategy.scope():
        weight = keras.Variable(np.ones(2, "float32"))
        adam = Optimizer({"w": weight}, Config(), scale_loss=True)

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


@pytest.mark.parametrize("scale_loss", [False, True])
def test_only_a_long_gradient_is_clipped(scale_loss):
    weights = {name: keras.Variable(np.zeros(1, "float32")) for name in "ab"}
    adam, mean = Optimizer(weights, Config(clip_norm=2.5), scale_loss), np.zeros(2)
    for gradient, clipped in (([3, 4], [1.5, 2]), ([0.3, 0.4], [0.3, 0.4]), ([0, 0], [0, 0])):
        scaled = [tf.constant([g], tf.float32) * adam.loss_scale() for g in gradient]
        assert float(adam.apply(scaled, tf.constant(0.1))) == pytest.approx(np.hypot(*gradient))
        mean = 0.9 * mean + 0.1 * np.array(clipped)
        np.testing.assert_allclose([adam.variables[f"m/{n}"][0] for n in "ab"], mean, rtol=1e-5)


def test_a_relative_rate_follows_each_weights_size_and_a_frozen_one_stays():
    sizes = {"embedding/embeddings": 1.0, "large/kernel": 20.0, "small/kernel": 0.05, "bias": 0.0}
    weights = {name: keras.Variable(np.full((2, 3), size, "f")) for name, size in sizes.items()}
    optimizer = Optimizer(weights, Config(relative_rate=True))
    weights["embedding/embeddings"].trainable = False
    optimizer.apply([tf.ones((2, 3))] * 3, tf.constant(0.1))
    # Adam's first update moves each number by exactly the rate.
    for weight, expected in zip(weights.values(), [1.0, 18.0, 0.045, -1e-4], strict=True):
        np.testing.assert_allclose(weight, expected, rtol=1e-4)
