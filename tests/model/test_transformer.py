import keras
import numpy as np
import pytest

from tests.model import paper_in_numpy
from tfm_paper import Config, UserError, build_transformer
from tfm_paper.layers import Attention, FeedForward
from tfm_paper.layers.relative_positions import RelativePositionBias
from tfm_paper.storage import checkpoints

SMALL = {"num_layers": 2, "d_model": 12, "d_ff": 20, "num_heads": 3, "vocab_size": 30}
SOURCE = np.array([[5, 9, 7, 11, 3], [8, 3, 0, 0, 0]])
TARGET = np.array([[2, 6, 0, 0], [2, 14, 21, 9]])


def random_model(**settings):
    """Every weight is random, so that no bias of zero or gain of one hides a mistake."""
    model = build_transformer(Config(**SMALL | settings))
    random = np.random.default_rng(0)
    model.set_weights([random.normal(w.name == "gamma", 0.3, w.shape) for w in model.weights])
    return model


@pytest.fixture(scope="module")
def model():
    return random_model()


@pytest.mark.parametrize(
    "settings",
    [
        *(
            {},
            {"norm": "pre"},
            {"d_k": 2, "d_v": 5},
            {"positions": "learned"},
            {"positions": "none"},
        ),
        {"activation": "swish", "encoder_layers": 1, "output_bias": True},
        {"activation": "gelu", "decoder_layers": 1, "norm": "pre", "norm_epsilon": 0.1},
        {"positions": "relative", "norm_kind": "rms", "norm": "pre", "biases": False},
        {"norm_kind": "rms"},
        {"biases": False},
    ],
    ids=str,
)
def test_logits_follow_the_papers_equations(settings):
    model = random_model(**settings)
    weights = checkpoints.values(checkpoints.by_name(model.weights))
    paper = paper_in_numpy.Transformer(weights, model.config)
    for source, target, logits in zip(SOURCE, TARGET, model([SOURCE, TARGET]).numpy(), strict=True):
        expected = paper(source[source > 0], target[target > 0])
        np.testing.assert_allclose(logits[target > 0], expected, atol=2e-5)


def test_padding_changes_nothing(model):
    padded = [np.pad(ids, [(0, 1), (0, 7)]) for ids in (SOURCE, TARGET)]
    logits = model(padded).numpy()
    np.testing.assert_allclose(logits[:2, :4], model([SOURCE, TARGET]), atol=1e-5)
    assert np.isfinite(logits).all()  # In the row of padding alone, too.


def test_later_tokens_change_nothing(model):
    changed = TARGET.copy()
    changed[:, 2:] = 17
    before, after = (model([SOURCE, target]).numpy() for target in (TARGET, changed))
    np.testing.assert_array_equal(before[:, :2], after[:, :2])
    assert np.abs(before[:, 2:] - after[:, 2:]).max() > 0.1


def test_a_row_of_padding_is_finite_in_float16():
    model = type(random_model())(Config(**SMALL), dtype="mixed_float16")
    assert np.isfinite(model([np.zeros((1, 4), int), np.zeros((1, 4), int)])).all()


@pytest.mark.parametrize(
    ("settings", "parameters"),
    [
        ({}, 63_082_496),
        ({"num_heads": 1}, 63_082_496),
        ({"num_heads": 32}, 63_082_496),
        ({"d_k": 16}, 55_990_784),
        ({"d_k": 32}, 58_354_688),
        ({"num_layers": 2}, 33_656_832),
        ({"num_layers": 8}, 77_795_328),
        ({"d_model": 256}, 26_834_944),
        ({"d_model": 1024}, 163_889_152),
        ({"d_ff": 1024}, 50_487_296),
        ({"d_ff": 4096}, 88_272_896),
        ({"preset": "big"}, 214_245_376),
    ],
    ids=str,
)
def test_parameter_counts_of_table_3(settings, parameters):
    with keras.StatelessScope(initialize_variables=False):  # Shapes are enough.
        model = build_transformer(Config(**{"preset": "base"} | settings))
    keras.backend.clear_session()  # Forgets the variables that wait for their values.
    assert model.count_params() == parameters


def test_queries_and_keys_start_different():
    attention = build_transformer(Config(**SMALL)).encoder[0].self_attention
    assert not np.allclose(attention.query_dense.kernel, attention.key_dense.kernel)


@pytest.mark.parametrize("causal", [False, True])
def test_relative_positions_have_t5s_buckets_at_every_distance(causal):
    layer, x = RelativePositionBias(2, causal), np.zeros((1, 140, 4))
    layer.build(x.shape)
    layer.table.assign(table := np.arange(64.0).reshape(32, 2))
    expected = paper_in_numpy.relative_bias(table, 140, causal)
    np.testing.assert_array_equal(layer(x)[0], expected)
    np.testing.assert_array_equal(layer(x[:, :2], start=138)[0], expected[:, 138:])


def test_without_biases_there_are_none():
    names = {weight.name for weight in random_model(biases=False).weights}
    assert names == {"embeddings", "kernel", "gamma"}


def test_a_custom_attention_must_take_the_bias_of_relative_positions():
    class Unaware(Attention):
        def attention_weights(self, queries, keys, mask):
            return super().attention_weights(queries, keys, mask)

    class Aware(Attention):
        def attention_weights(self, queries, keys, mask, bias=None):
            return super().attention_weights(queries, keys, mask, bias)

    aware, plain = (random_model(positions="relative", attention=c) for c in (Aware, Attention))
    np.testing.assert_array_equal(aware([SOURCE, TARGET]), plain([SOURCE, TARGET]))
    with pytest.raises(UserError, match=r"Unaware\.attention_weights needs .* `bias=None`"):
        random_model(positions="relative", attention=Unaware)([SOURCE, TARGET])


@pytest.mark.parametrize(
    "settings",
    [
        {"positions": "learned", "d_k": 2, "output_bias": True, "activation": "gelu"},
        {"positions": "relative", "norm_kind": "rms", "biases": False},
    ],
    ids=str,
)
def test_the_model_saves_and_loads(tmp_path, settings):
    model = random_model(norm="pre", **settings)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded([SOURCE, TARGET]), model([SOURCE, TARGET]))


@pytest.mark.parametrize("setting", ["attention", "feed_forward"])
@pytest.mark.parametrize("name", ["no_such_module:Mine", "collections:Counter"])
def test_an_unusable_class_is_named(setting, name):
    with pytest.raises(UserError, match=f"--{setting}={name}"):
        build_transformer(Config(**SMALL, **{setting: name}))


@pytest.mark.parametrize(("name", "places"), [("attention_dropout", 6), ("activation_dropout", 4)])
def test_a_further_dropout_acts_in_every_layer_and_only_in_training(model, name, places):
    dropping = random_model(dropout=0, **{name: 0.5})
    np.testing.assert_array_equal(dropping([SOURCE, TARGET]), logits := model([SOURCE, TARGET]))
    before = [variable.numpy() for variable in dropping.variables]
    assert not np.allclose(dropping([SOURCE, TARGET], training=True), logits, atol=0.1)
    drawn = [not np.array_equal(*both) for both in zip(dropping.variables, before, strict=True)]
    assert sum(drawn) == places  # Each draw moves a seed on.


def test_a_feed_forward_of_ones_own_has_all_its_weights_and_is_saved(tmp_path):
    class Gated(FeedForward):
        def build(self, shape):  # Nothing builds these, or names them.
            self.both, self.back = keras.layers.Dense(2 * self.d_ff), keras.layers.Dense(shape[-1])

        def call(self, x):
            return self.back(keras.activations.glu(self.both(x)))

    model = random_model(feed_forward=Gated)
    weights = checkpoints.by_name(model.weights)
    assert weights["decoder1/feed_forward/dense/kernel"].shape == (12, 40)
    assert weights.keys() == checkpoints.by_name(random_model(feed_forward=Gated).weights).keys()
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded([SOURCE, TARGET]), model([SOURCE, TARGET]))
