"""The layers against Keras's and keras-nlp's own, and inside other people's models."""

import keras
import keras_nlp
import numpy as np
import pytest
import tensorflow as tf

from tests.model.paper_in_numpy import positional_encoding
from tfm_paper import layers
from tfm_paper.layers import kernels, sublayers

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 5, 8)).astype("float32")
MEMORY = RANDOM.normal(size=(2, 7, 8)).astype("float32")
MEMORY_MASK = np.arange(7) < np.array([[7], [3]])


def randomised(layer):
    layer.set_weights([RANDOM.normal(0, 0.4, weight.shape) for weight in layer.weights])
    return layer


@pytest.mark.parametrize(
    ("value", "options"),
    [
        (MEMORY, {}),
        (MEMORY, {"value_mask": MEMORY_MASK}),
        (MEMORY, {"key": MEMORY[::-1], "attention_mask": RANDOM.random((2, 5, 7)) > 0.3}),
        (X, {"use_causal_mask": True}),
    ],
)
def test_attention_equals_its_parent(value, options):
    ours, parent = (
        cls(num_heads=2, key_dim=3, value_dim=6)
        for cls in (layers.Attention, keras.layers.MultiHeadAttention)
    )
    for layer in (ours, parent):
        layer.build(X.shape, value.shape)
    ours.set_weights(randomised(parent).get_weights())
    found, expected = (f(X, value, return_attention_scores=True, **options) for f in (ours, parent))
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


def test_attention_with_a_cache_equals_attention_without():
    attention, cache = layers.Attention(num_heads=2, key_dim=3, value_dim=6), layers.KeyValueCache()
    whole = attention(X, X, use_causal_mask=True)
    parts = [attention(x, x, use_causal_mask=True, cache=cache) for x in np.split(X, [2, 3], 1)]
    np.testing.assert_allclose(np.concatenate(parts, 1), whole, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "deviation"),
    [({}, 0.1 / 8), ({"kernel_initializer": keras.initializers.RandomNormal(0, 1)}, 1)],
)
def test_attentions_output_starts_small_unless_it_is_given_an_initializer(options, deviation):
    attention = layers.Attention(num_heads=4, key_dim=16, **options)
    attention.build((1, 5, 64), (1, 5, 64))
    assert np.std(attention.output_dense.kernel.numpy()) == pytest.approx(deviation, rel=0.1)


def test_attention_drops_weights_in_training_alone():
    dropping, plain = (layers.Attention(2, 4, dropout=rate) for rate in (0.5, 0))
    for layer in (dropping, plain):
        layer.build(X.shape, X.shape)
    dropping.set_weights(randomised(plain).get_weights())
    np.testing.assert_array_equal(dropping(X, X), plain(X, X))
    assert not np.allclose(dropping(X, X, training=True), plain(X, X), atol=0.01)


@pytest.mark.parametrize("pre_norm", [False, True])
def test_encoder_layer_equals_keras_nlps(pre_norm):
    ours = layers.EncoderLayer(2, 16, pre_norm=pre_norm)
    theirs = keras_nlp.layers.TransformerEncoder(
        16, 2, layer_norm_epsilon=1e-6, normalize_first=pre_norm
    )
    ours.build(MEMORY.shape)
    theirs.build(MEMORY.shape)
    randomised(ours)
    parts = (
        ours.self_attention,
        ours.self_attention_norm,
        ours.feed_forward_norm,
        ours.feed_forward,
    )
    theirs.set_weights([weight for part in parts for weight in part.get_weights()])
    found, expected = ours(MEMORY, mask=MEMORY_MASK), theirs(MEMORY, padding_mask=MEMORY_MASK)
    np.testing.assert_allclose(found[MEMORY_MASK], expected[MEMORY_MASK], atol=1e-5)


@pytest.mark.parametrize("d_model", [8, 7, 512])
def test_positions_follow_the_formula_and_keras_nlp(d_model):
    zeros = np.zeros((1, 60, d_model), "float32")
    found = layers.PositionalEncoding()(zeros)
    np.testing.assert_allclose(found[0], positional_encoding(60, d_model), atol=2e-5)
    np.testing.assert_allclose(found, keras_nlp.layers.SinePositionEncoding()(zeros), atol=2e-5)
    later = layers.PositionalEncoding()(zeros[:, :5], start=40)
    np.testing.assert_allclose(later, found[:, 40:45], atol=1e-6)


def test_positions_stay_right_in_bfloat16():
    found = layers.PositionalEncoding(dtype="mixed_bfloat16")(np.zeros((1, 300, 64), "float32"))
    np.testing.assert_allclose(
        tf.cast(found[0], "float32"), positional_encoding(300, 64), atol=0.01
    )


def test_layer_norm_and_its_gradient_equal_keras():
    ours, parent = sublayers.LayerNorm(), keras.layers.LayerNormalization(epsilon=1e-6)
    ours.build(X.shape)
    parent.build(X.shape)
    ours.set_weights(randomised(parent).get_weights())

    def value_and_gradients(layer):
        x = tf.Variable(X)
        with tf.GradientTape() as tape:
            y = layer(x * 1)
            objective = tf.reduce_sum(y * MEMORY[:, :5])
        return [y, *tape.gradient(objective, [x, *layer.weights])]

    for a, b in zip(value_and_gradients(ours), value_and_gradients(parent), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"value_dim": 5, "use_bias": False}])
def test_fused_projections_give_what_separate_ones_do(options):
    layer = layers.Attention(2, 3, **options)
    layer.build(X.shape, X.shape)
    randomised(layer)

    def value_and_gradients(training):
        with tf.GradientTape() as tape:
            tape.watch(x := tf.constant(X))
            y = layer(x, x, use_causal_mask=True, training=training)
            objective = tf.reduce_sum(y * MEMORY[:, :5])
        return [y, *tape.gradient(objective, [x, *layer.weights])]

    def products(training):
        call = tf.function(lambda x: layer(x, x, training=training)).get_concrete_function(X)
        return sum(op.type == "MatMul" for op in call.graph.get_operations())

    assert (products(True), products(False)) == (2, 4)
    for a, b in zip(value_and_gradients(True), value_and_gradients(False), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


def test_training_does_not_pass_over_the_projections_of_a_subclass():
    class Doubled(layers.Attention):
        def keys_and_values(self, value, key=None):
            return super().keys_and_values(2 * value, key)

    layer, x = Doubled(2, 3), tf.constant(X)
    np.testing.assert_array_equal(layer(x, x, training=True), layer(x, x))


@pytest.mark.parametrize("rate", [0.001, 0.1, 0.3])
def test_dropout_drops_at_the_exact_rate(rate):
    draw = tf.function(lambda seed: kernels.dropout_mask(tf.zeros([7, 1001]), rate, seed))
    masks = np.array([draw(tf.constant([1, i])) for i in range(400)])
    np.testing.assert_allclose(np.unique(masks), [0, 1 / (1 - rate)], rtol=1e-6)
    assert (masks == 0).mean() == pytest.approx(rate, abs=6e-4)  # 25 or 26 in 256 would fail.


@pytest.mark.slow
def test_the_layers_serve_in_another_model_under_fit(tmp_path):
    keras.utils.set_random_seed(0)
    ids = keras.Input((None,), dtype="int32")
    x = layers.PositionalEncoding()(layers.TiedEmbedding(10, 16, mask_zero=True)(ids))
    memory = layers.EncoderLayer(2, 16)(x)
    x = layers.DecoderLayer(2, 16, pre_norm=True)(x, memory)
    x = layers.AddNorm()(x, layers.FeedForward(8)(layers.Attention(2, 4)(x, x)))
    model = keras.Model(ids, keras.layers.Dense(1)(keras.layers.GlobalAveragePooling1D()(x)))
    model.compile(keras.optimizers.Adam(0.01), "mse")
    model.optimizer.build(model.trainable_weights)  # Or else `fit` traces its step twice.

    inputs = np.random.default_rng(0).integers(1, 10, (128, 6))
    losses = model.fit(inputs, inputs[:, 0] > 4, epochs=15, verbose=0).history["loss"]
    assert losses[-1] < 0.1  # Guessing would give 0.25.
    # Keras's own masks reach every layer.
    np.testing.assert_allclose(model(np.pad(inputs, [(0, 0), (0, 3)])), model(inputs), atol=1e-5)
    model.save(tmp_path / "own.keras")
    np.testing.assert_array_equal(
        keras.saving.load_model(tmp_path / "own.keras")(inputs), model(inputs)
    )


def test_the_embedding_honours_the_options_of_keras_nlps():
    embedding = layers.TiedEmbedding(7, 4, tie_weights=False, logit_soft_cap=0.5)
    embedding(np.array([[1]]))
    states = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")
    expected = 0.5 * np.tanh(states @ embedding.reverse_embeddings.numpy() / 0.5)
    np.testing.assert_allclose(embedding(states, reverse=True), expected, atol=1e-6)
