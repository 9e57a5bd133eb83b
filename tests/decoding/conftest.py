"""Small runs with random weights, which need no training."""

import functools
import random

import numpy as np
import pytest

from tests.decoding.graphs import load_graph
from tests.ids import EOS
from tfm_paper.config import Config
from tfm_paper.data.vocabulary import learn_vocabulary
from tfm_paper.inference.engines.ctranslate2_loading import load_weights
from tfm_paper.model import new_model
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import checkpoints, files
from tfm_paper.storage.run_dir import RunDir

WORDS = "a the dog cat man woman child sees likes follows red small old park street in on"


@pytest.fixture(scope="session")
def sentences():
    rng = random.Random(0)
    return [" ".join(rng.choices(WORDS.split(), k=rng.randint(1, 9))) for _ in range(40)]


@pytest.fixture(scope="session")
def make_run(tmp_path_factory, sentences):
    """Returns a function from settings to a new `TrainedRun`.

    With `favourites`, the model ignores its input, and gives those ids those logits at every step.
    """
    vocabulary = learn_vocabulary(sentences, 340)

    def make(favourites=None, weights_seed=0, **settings):
        small = {"num_layers": 1, "d_model": 16, "d_ff": 24, "num_heads": 2, "max_length": 16}
        config = Config(model_dir=str(tmp_path_factory.mktemp("run")), **small | settings)
        run = RunDir(config.model_dir)
        config.save()
        files.write(run.vocabulary, vocabulary.serialized)

        # Biases and norms are drawn too: at their first values, a mix-up of two would not show.
        normal = functools.partial(np.random.default_rng(weights_seed).standard_normal, dtype="f")
        weights = {
            name: name.endswith("gamma") + normal(w.shape) * (0.3 if "kernel" in name else 0.1)
            for name, w in checkpoints.by_name(new_model(config, vocabulary).weights).items()
        }
        embedding = weights["embedding/embeddings"]
        embedding[260:] *= 6  # Whole pieces, and not bytes, make most of a translation.
        embedding[EOS] *= 9
        if favourites:
            last_norm = f"decoder{config.num_layers - 1}/feed_forward_norm/norm"
            weights[f"{last_norm}/gamma"][:] = 0
            weights[f"{last_norm}/beta"][:] = np.eye(config.d_model)[0]
            embedding[:, 0] = [favourites.get(id_, 0) for id_ in range(len(embedding))]
        checkpoints.Checkpoint.final(run).save({"step": 0}, weights=weights)
        return TrainedRun(run, config)

    return make


@pytest.fixture(scope="session")
def dog(make_run):
    """The id of a piece that is a whole word."""
    return make_run().tokenizer.pieces.index("▁dog")


@pytest.fixture(scope="module", params=["tensorflow", "ctranslate2"])
def open_engine(request):
    if request.param == "tensorflow":
        return lambda run: load_graph([run], batch_size=8)
    return lambda run: load_weights(run, batch_size=8)
