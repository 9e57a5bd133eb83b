import keras
import numpy as np
import pytest

from tests.model import paper_in_numpy
from tfm_paper import Config, UserError, build_transformer, checkpoints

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


def test_the_model_saves_and_loads(tmp_path):
    model = random_model(
        norm="pre", positions="learned", d_k=2, output_bias=True, activation="gelu"
    )
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded([SOURCE, TARGET]), model([SOURCE, TARGET]))


@pytest.mark.parametrize("name", ["no_such_module:Mine", "collections:Counter"])
def test_an_unusable_attention_class_is_named(name):
    with pytest.raises(UserError, match=f"--attention={name}"):
        build_transformer(Config(**SMALL, attention=name))
