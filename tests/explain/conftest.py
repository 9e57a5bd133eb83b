import pytest

from tfm_paper.data import demo
from tfm_paper.explain import explain


@pytest.fixture(scope="session")
def explanation(trained_run):
    return explain(trained_run, demo.UNSEEN[1], beam_size=3, alpha=1.0)
