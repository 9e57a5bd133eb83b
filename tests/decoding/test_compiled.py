"""The compiled search against the graph that it stands in for."""

import dataclasses
import logging
import shutil
import threading

import numpy as np
import pytest
import tensorflow as tf

from tests.ids import EOS
from tfm_paper import cache, checkpoints, cpu, panels
from tfm_paper.inference.engines import Hypothesis, compiled
from tfm_paper.inference.engines.cached import Weights
from tfm_paper.inference.engines.compiled import CompiledSearch, Compiling
from tfm_paper.inference.engines.tensorflow import load_graph
from tfm_paper.serving.versions import Watcher, find_exports
from tfm_paper.trained_run import TrainedRun


@pytest.fixture(autouse=True)
def as_in_a_command(monkeypatch):
    monkeypatch.setattr(cache, "_source_at_start", cache._source())


def search_of(run, *lengths):
    search = CompiledSearch(Weights([run]))
    for length in lengths:
        search.compile(length)
    return search


def assert_same(found, expected):
    assert [h.text for h in found] == [h.text for h in expected]
    assert [h.score for h in found] == pytest.approx([h.score for h in expected], rel=1e-4)


@pytest.mark.parametrize("width", [16, 64])
@pytest.mark.parametrize("outputs", [5, 64, 150])
def test_a_product_with_panels_is_the_plain_one(monkeypatch, outputs, width):
    monkeypatch.setattr(panels, "WIDTH", width)
    rng = np.random.default_rng(0)
    x, matrix = (rng.standard_normal(shape, "f") for shape in ((3, 7), (7, outputs)))
    found = panels.product(tf.constant(x), panels.of(tf.constant(matrix)), outputs)
    np.testing.assert_allclose(found, x @ matrix, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "panels_from"),
    [
        ({"num_layers": 2, "beam_size": 3, "max_length": 32}, panels.PAYS_FROM),
        ({"norm": "pre", "positions": "learned", "d_k": 3, "d_v": 5, "output_bias": True}, 0),
    ],
    ids=str,
)
def test_it_finds_what_the_graph_does(make_run, sentences, monkeypatch, settings, panels_from):
    monkeypatch.setattr(panels, "PAYS_FROM", panels_from)
    run = make_run(stop_loops=False, **settings)
    graph, search = load_graph([run]), search_of(run, 64)
    for n_best in (1, 3):
        found = {text: search(text, n_best) for text in sentences[:12]}
        assert sum(map(bool, found.values())) > 6  # The others have more than one part.
        for text, own in found.items():
            if own:
                assert_same(own, graph([text], n_best)[0])
    assert search("", 1) is None
    assert search("the dog " * 40, 1) is None


def test_a_translation_that_outgrows_its_slots_takes_the_next_program(make_run, dog):
    run = make_run({dog: 30, EOS: -30}, stop_loops=False)
    search = search_of(run, 16)
    assert search("a cat", 1) is None
    search.compile(32)
    assert_same(search("a cat", 1), load_graph([run])(["a cat"])[0])

    stopping = TrainedRun(run.folder, dataclasses.replace(run.config, stop_loops=True))
    assert search_of(stopping, 32)("a cat", 1) is None  # The graph has the ban.


def test_no_answer_waits_for_compiling_or_suffers_from_its_failure(caplog):
    asked, may_fail = threading.Event(), threading.Event()

    def weights():
        asked.set()
        assert may_fail.wait(60)
        raise RuntimeError("no memory")

    engine = Compiling(lambda texts, _: [[Hypothesis(text, 0.0)] for text in texts], weights)
    for _ in range(compiled.COMPILE_AFTER - 1):
        engine(["alone"]), engine(["in a", "batch"])
    assert not cpu.has_spare_work()
    assert engine(["last"]) == [[("last", 0.0)]]
    assert asked.wait(60)
    assert engine(["meanwhile"]) == [[("meanwhile", 0.0)]]
    (thread,) = (thread for thread in threading.enumerate() if thread.name == cpu._SPARE)
    with caplog.at_level(logging.WARNING):
        may_fail.set()
        thread.join()
    assert "no memory" in caplog.text
    assert engine(["after"]) == [[("after", 0.0)]]


def test_a_server_compiles_only_the_weights_that_it_serves(trained_run, tmp_path, monkeypatch):
    monkeypatch.setattr(compiled, "LENGTHS", (16,))
    run = TrainedRun.open(shutil.copytree(trained_run, tmp_path / "run"))
    engine = Watcher(find_exports(run.folder.path, "tensorflow", 64)).current.engine
    texts = ["我爱你。", "他看书。", "她喝茶。"]
    expected = engine(texts, 2)

    final = checkpoints.Checkpoint(run.folder.final)
    name = checkpoints.EMBEDDINGS
    final.save({"step": 10**6}, weights=run.weights | {name: run.weights[name] * 1.001})
    assert engine._weights() is None
    final.save({"step": 10**6}, weights=run.weights)
    dataclasses.replace(run.config, alpha=1.0).save()
    assert engine._weights() is None

    run.config.save()
    engine._compile()
    monkeypatch.setattr(engine, "_plain", None)
    for text, own in zip(texts, expected, strict=True):
        assert_same(engine([text], 2)[0], own)
