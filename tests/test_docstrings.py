"""Each public class and function has an example in its docstring, and it runs as it stands."""

import doctest
import inspect
import shutil

import keras
import numpy as np
import pytest

import tfm_paper

PUBLIC = [
    getattr(module, name)
    for module in (tfm_paper, tfm_paper.layers, tfm_paper.explain)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
]
THAT_TRAIN = (tfm_paper.train, tfm_paper.Callback, tfm_paper.save_model)


@pytest.mark.parametrize("public", [p for p in PUBLIC if p not in THAT_TRAIN])
def test_the_example(public, trained_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained_run, "runs/demo")
    run_example(public)


@pytest.mark.slow
@pytest.mark.parametrize("public", THAT_TRAIN)
def test_the_example_that_trains(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_example(public)


def run_example(public):
    names = {"tfm_paper": tfm_paper, "keras": keras, "np": np}
    example = doctest.DocTestParser().get_doctest(public.__doc__, names, public.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted and not failed
