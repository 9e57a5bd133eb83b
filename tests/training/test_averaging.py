"""The average of checkpoints (section 6.1), against plain NumPy on the files."""

import itertools

import numpy as np
import pytest

from tfm_paper import UserError, train
from tfm_paper.storage import checkpoints
from tfm_paper.storage.checkpoints import Checkpoint
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.training.validation import Validation


def test_the_average_is_the_mean_with_no_rounding_on_the_way(tmp_path):
    random = np.random.default_rng(0).normal(size=(4, 3, 2)).astype("float32")
    cancelling = np.float32([1e8, 1, -1e8, 1])  # In float32, the first 1 would be lost.
    saved = [Checkpoint.at(RunDir(tmp_path), i) for i in range(4)]
    for checkpoint, a, b in zip(saved, random, cancelling, strict=True):
        checkpoint.save({}, weights={"a": a, "b": b})
    found = checkpoints.average(saved)
    np.testing.assert_allclose(found["a"], random.mean(axis=0), rtol=1e-5)
    assert (found["b"], found["a"].dtype) == (0.5, np.float32)
    saved[1].save({}, weights={"a": random})
    with pytest.raises(UserError, match="another shape"):
        checkpoints.average(saved)


@pytest.mark.usefixtures("no_export", "shared_graphs")
def test_a_run_ends_on_the_mean_of_its_last_checkpoints(config, tmp_path, monkeypatch):
    losses = itertools.count(9, -1)  # The average is measured last, and so it wins.
    monkeypatch.setattr(Validation, "measure", lambda _: {"loss": next(losses)})
    result = train(config(tmp_path, train_steps=20, average_checkpoints=3, keep_checkpoints=4))
    assert result.weights == "the average of 3 checkpoints, steps 10 to 20"

    last = [np.load(tmp_path / f"checkpoints/step-{s:08d}/weights.npz") for s in (10, 15, 20)]
    final = np.load(tmp_path / "final/weights.npz")
    assert final.keys() == last[0].keys()
    for name, found in final.items():
        np.testing.assert_allclose(found, sum(each[name] for each in last) / 3, atol=1e-6)
