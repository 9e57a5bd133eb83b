import keras
import numpy as np
import pytest

import tfm_paper

SMALL = {"num_layers": 1, "d_model": 16, "d_ff": 16, "num_heads": 2, "batch_tokens": 96}
SMALL |= {"warmup_steps": 12, "learning_rate_scale": 0.2, "beam_size": 1, "dropout": 0}


def reversals(count, letters="abcdefgh"):
    random = np.random.default_rng(count)
    rows = [random.choice(list(letters), random.integers(2, 12)) for _ in range(count)]
    return [(" ".join(row), " ".join(row[::-1])) for row in rows]


def prepared(folder, letters="abcdefgh", **settings):
    config = tfm_paper.Config(model_dir=folder, **SMALL | settings)
    pairs = {"pairs": reversals(120, letters), "valid_pairs": reversals(25, letters)}
    return tfm_paper.prepare(config, **pairs)


def compiled(data, **options):
    """Returns a model with the first weights, the optimizer and the loss that `train` has."""
    keras.utils.set_random_seed(data.config.seed)
    model = tfm_paper.build_transformer(data.config)
    schedule = tfm_paper.TransformerSchedule(16, warmup_steps=12, scale=0.2)
    adam = keras.optimizers.Adam(schedule, 0.9, 0.98, 1e-9)
    model.compile(**{"optimizer": adam, "loss": tfm_paper.TokenCrossentropy(0.1)} | options)
    return model


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Do not go through all of `data.train`, which would move it on to its next epoch."""
    return prepared(tmp_path_factory.mktemp("prepared"))


@pytest.fixture
def policy():
    yield keras.mixed_precision.set_global_policy
    keras.mixed_precision.set_global_policy("float32")
