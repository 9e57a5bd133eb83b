"""`fit` and `evaluate`, against `train` and against the formulas in NumPy."""

import keras
import keras_nlp
import numpy as np
import pytest
import tensorflow as tf

import tfm_paper
from tests.keras_route.conftest import compiled, prepared
from tests.model.paper_in_numpy import softmax
from tfm_paper.layers.sublayers import Dropout
from tfm_paper.training import devices

QUIET = {"verbose": 0, "shuffle": False}


def replicas(count):
    return (
        devices.collective_strategy("CPU:0", "CPU:1")
        if count == 2
        else tf.distribute.get_strategy()
    )


class EachLoss(keras.callbacks.Callback, tfm_paper.Callback):
    def __init__(self):
        super().__init__()
        self.losses = []

    def on_train_batch_end(self, batch, logs):
        self.losses.append(logs["loss"])
        self.model.reset_metrics()  # Keras reports a running mean.

    def on_log(self, step, metrics, model):
        self.losses.append(metrics["loss"])


@pytest.fixture(scope="module")
def losses_of_train(tmp_path_factory):
    folder = tmp_path_factory.mktemp("train")
    prepared(folder)
    config = tfm_paper.Config.for_run(folder, train_steps=20, log_every=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tfm_paper.export.saved_model.export_graph", lambda *_, **__: None)
        tfm_paper.train(config, callbacks=[each := EachLoss()])
    assert each.losses[-1] < each.losses[0] - 1
    return each.losses


@pytest.mark.parametrize(
    ("count", "precision", "tolerance"),
    [
        (1, "float32", 1e-4),
        (2, "float32", 1e-4),
        pytest.param(1, "mixed_bfloat16", 0.05, marks=pytest.mark.slow),
        pytest.param(2, "mixed_float16", 0.05, marks=pytest.mark.slow),
    ],
)
def test_fit_gives_trains_losses(losses_of_train, tmp_path, policy, count, precision, tolerance):
    policy(precision)
    with replicas(count).scope():
        data = prepared(tmp_path)
        model = compiled(data)
        model.fit(data.train, epochs=2, callbacks=[each := EachLoss()], **QUIET)
    assert model.encoder[0].compute_dtype in precision
    np.testing.assert_allclose(each.losses[:20], losses_of_train, rtol=0, atol=tolerance)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    data = prepared(tmp_path_factory.mktemp("fitted"))
    model = compiled(data, metrics=["accuracy"])
    model.fit(data.train, epochs=5, **QUIET)
    return model


def by_formula(model, dataset, smoothing):
    losses, hits = [], []
    for ids, target in dataset.as_numpy_iterator():
        probs, target = softmax(np.float64(model(ids))[target != 0]), target[target != 0]
        truth = (1 - smoothing) * np.eye(probs.shape[1])[target] + smoothing / probs.shape[1]
        losses += [*-(truth * np.log(probs)).sum(axis=1)]
        hits += [*(probs.argmax(axis=1) == target)]
    return [np.mean(losses), np.mean(hits)]


@pytest.mark.filterwarnings("ignore:Your input ran out")  # Keras says so if a length is unknown.
@pytest.mark.parametrize(("count", "is_stock"), [(1, False), (1, True), (2, False)])
def test_evaluate_gives_means_over_tokens_whatever_the_padding(fitted, data, count, is_stock):
    def padded(*batch):
        return tf.nest.map_structure(lambda ids: tf.pad(ids, [[0, 3], [0, 7]]), batch)

    stock = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    with replicas(count).scope():
        model = compiled(data, metrics=["accuracy"], **{"loss": stock} if is_stock else {})
    model.set_weights(fitted.get_weights())
    expected = by_formula(fitted, data.valid, 0 if is_stock else 0.1)
    assert expected[1] > 0.1
    # With one row in a batch, the second replica gets none.
    for dataset in (data.valid, data.valid.map(padded), data.valid.unbatch().batch(1)):
        np.testing.assert_allclose(model.evaluate(dataset, verbose=0), expected, rtol=1e-5)


def test_half_precision_does_not_round_the_ids(policy):
    policy("mixed_bfloat16")
    model = tfm_paper.build_transformer(tfm_paper.Config(num_layers=1, d_model=8, vocab_size=5000))
    ids = np.array([[4001, 3]]), np.array([[2]])
    next_to_the_best = np.argmax(model(ids), axis=-1) ^ 1
    assert next_to_the_best > 512
    accuracy = keras.metrics.SparseCategoricalAccuracy()
    assert accuracy(next_to_the_best, model(ids)) == 0


def test_the_loss_takes_keras_reductions_and_weights():
    target, logits = np.array([[5, 3, 0], [3, 0, 0]]), np.zeros([2, 3, 10])
    for reduction, expected in (("sum", 3), (None, target != 0), ("sum_over_batch_size", 1)):
        found = tfm_paper.TokenCrossentropy(reduction=reduction)(target, logits)
        np.testing.assert_allclose(found, np.log(10) * expected, rtol=1e-6)
    weighted = tfm_paper.TokenCrossentropy()(target, logits, np.array([[1.0], [4.0]]))
    assert float(weighted) == pytest.approx(2 * np.log(10))


def test_a_compiled_model_is_saved_and_trains_on(fitted, data, tmp_path):
    fitted.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.loss.get_config() == fitted.loss.get_config()
    assert loaded.optimizer.learning_rate == fitted.optimizer.learning_rate
    ids, target = next(iter(data.valid))
    fitted.reset_metrics()  # Keras 3.13 would count the batches that came before.
    before = fitted.test_on_batch(ids, target)[0]
    assert loaded.train_on_batch(ids, target)[0] == pytest.approx(before)


def test_a_saved_model_keeps_what_is_frozen_its_precision_and_its_optimizer(data, tmp_path, policy):
    policy("mixed_bfloat16")
    model = compiled(data)
    policy("float32")
    model.freeze("embedding", "encoder")
    model.decoder[0].feed_forward.trainable = False
    model.frozen_ids = (5, 6)
    model.fit(data.train.take(2), **QUIET)
    model.save(tmp_path / "model.keras")

    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert [w.trainable for w in loaded.weights] == [w.trainable for w in model.weights]
    assert not loaded.encoder[0].trainable
    assert loaded.frozen_ids == (5, 6)
    assert loaded.decoder[0].compute_dtype == "bfloat16"
    for ours, theirs in zip(model.optimizer.variables, loaded.optimizer.variables, strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs.numpy())


def test_a_layer_that_a_callback_freezes_stays(data):
    class Freeze(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            if batch == 1:
                model.encoder[0].trainable = False
                then.extend([model.encoder[0].get_weights(), model.decoder[0].get_weights()])

    model, then = compiled(data, optimizer=keras.optimizers.AdamW(0.01, weight_decay=0.5)), []
    model.fit(data.train.take(4), callbacks=[Freeze()], **QUIET)
    np.testing.assert_equal(model.encoder[0].get_weights(), then[0])
    assert not np.allclose(model.decoder[0].get_weights()[0], then[1][0])


@pytest.mark.slow
def test_an_overflow_on_the_second_replica_skips_the_update(data, policy):
    policy("mixed_float16")
    with replicas(2).scope():
        model = compiled(data)
    before, ((source, shifted), target) = model.get_weights(), next(iter(data.valid))
    batch = (source[:2], shifted[:2]), target[:2], np.float32([[1e-3], [1e9]])
    model.fit(tf.data.Dataset.from_tensors(batch), **QUIET)
    np.testing.assert_equal(model.get_weights(), before)
    assert model.optimizer.dynamic_scale.numpy() == model.optimizer.initial_scale / 2


def test_replicas_draw_their_own_dropout_masks():
    with replicas(2).scope():
        dropout = Dropout(0.5)
    masks = tf.function(lambda: replicas(2).run(lambda: dropout(tf.ones(64), training=True)))()
    assert not np.array_equal(*replicas(2).experimental_local_results(masks))


@pytest.mark.parametrize(
    "sampler",
    [
        keras_nlp.samplers.GreedySampler(),
        keras_nlp.samplers.BeamSampler(num_beams=1),
        keras_nlp.samplers.TopKSampler(k=1),
        keras_nlp.samplers.TopPSampler(p=0.01),
    ],
    ids=lambda sampler: type(sampler).__name__,
)
def test_keras_nlps_samplers_find_our_greedy_translation(trained_run, trained_model, sampler):
    tokenizer = tfm_paper.Tokenizer.load(trained_run)
    source = tf.constant([tokenizer.encode("我爱你。")])

    def next_logits(prompt, cache, index):
        return trained_model([source, prompt])[:, index - 1], None, cache

    prompt = tf.constant([[tokenizer.BOS] + [tokenizer.PAD] * 9])
    (ids,) = sampler(next_logits, prompt, index=1, stop_token_ids=[tokenizer.EOS]).numpy().tolist()
    (ours,) = tfm_paper.Translator.load(trained_run, beam_size=1).translate(["我爱你。"])
    assert tokenizer.decode(ids) == ours
