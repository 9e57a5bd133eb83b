"""The Hugging Face export of a run of our own. `tests/oracle` loads one in transformers."""

from pathlib import Path

import numpy as np
import pytest

from tests.decoding.test_score import probabilities
from tests.pretrained.marian_in_numpy import Marian
from tfm_paper import UserError
from tfm_paper.export.huggingface import export_huggingface
from tfm_paper.runs.trained_run import TrainedRun


@pytest.fixture(scope="module")
def run(make_run):
    return make_run(decoder_layers=2, activation="gelu")


def test_it_is_the_same_model(run):
    pair = "the old man sees 猫", "a dog in the park"
    theirs = Marian(Path(export_huggingface(run))).log_probability(*pair)
    assert theirs == pytest.approx(np.log(probabilities(run, *pair)).sum(), abs=1e-3)


@pytest.mark.parametrize(
    "settings",
    [{"norm": "pre"}, {"positions": "learned"}, {"norm_epsilon": 0.01}, {"d_k": 3}],
    ids=str,
)
def test_what_marian_lacks_is_named(run, settings):
    with pytest.raises(UserError, match=f"cannot express.*{min(settings)}"):
        export_huggingface(TrainedRun.open(run.folder.path, **settings))


def test_only_an_earlier_export_is_replaced(run):
    assert export_huggingface(run) == export_huggingface(run)
    with pytest.raises(UserError, match="is not an export"):
        export_huggingface(run, run.folder.path)
