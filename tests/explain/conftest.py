import pytest

from tfm_paper.config import Config
from tfm_paper.data import demo
from tfm_paper.explain import explain
from tfm_paper.inference.loading import load_model


@pytest.fixture(scope="session")
def explanation(trained_run):
    return explain(trained_run, demo.UNSEEN[1], beam_size=3, alpha=1.0)


@pytest.fixture(scope="session")
def trained_model(trained_run):
    return load_model(Config.for_run(trained_run))
