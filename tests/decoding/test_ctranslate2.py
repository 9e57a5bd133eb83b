"""The export for CTranslate2, which is also an outside check of our arithmetic."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.ids import BOS, EOS, PAD, UNK
from tfm_paper.errors import UserError
from tfm_paper.export import ctranslate2 as export
from tfm_paper.export.ctranslate2 import export_ctranslate2
from tfm_paper.inference.engines.ctranslate2 import load_engine
from tfm_paper.inference.engines.tensorflow import load_graph
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import checkpoints

ctranslate2 = pytest.importorskip("ctranslate2", reason="needs the ctranslate2 extra")


@pytest.fixture(scope="module")
def exported(make_run):
    run = make_run()
    export_ctranslate2(run)
    return run


@pytest.fixture
def run(exported, tmp_path):
    """A copy of an exported run."""
    copy = shutil.copytree(exported.folder.path, tmp_path / "run")
    return TrainedRun.open(copy)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize(
    ("settings", "quantization", "tolerance"),
    [
        ({"num_layers": 2}, "float32", 1e-4),
        ({"norm": "pre", "num_layers": 2}, "float32", 1e-4),
        ({"positions": "learned"}, "float32", 1e-4),
        ({"positions": "none", "num_heads": 1}, "float32", 1e-4),
        ({}, "int8", 0.2),
    ],
    ids=str,
)
def test_it_gives_our_log_probabilities(make_run, settings, quantization, tolerance):
    run = make_run(**settings)
    vocabulary, texts = run.tokenizer, ["the old man sees a dog", "a cat in the park " * 12]
    source, target = (ids[:-1] for ids in vocabulary.encode_batch(texts))
    logits = run.load_model()([np.array([[*source, EOS]]), np.array([[BOS, *target]])])
    ours = tf.nn.log_softmax(logits)[0].numpy()[np.arange(len(target) + 1), [*target, EOS]]

    translator = ctranslate2.Translator(export_ctranslate2(run, quantization=quantization))
    (theirs,) = translator.score_batch(*([vocabulary.to_pieces(x)] for x in (source, target)))
    assert translator.compute_type.startswith(quantization)
    assert np.abs(theirs.log_probs - ours).mean() < tolerance


def test_greedy_translations_agree_with_the_graph(exported, sentences):
    greedy = TrainedRun.open(exported.folder.path, beam_size=1, stop_loops=False)
    texts = [*sentences, " ".join(sentences[:5])]
    theirs, ours = load_engine(greedy)(texts), load_graph([greedy])(texts)
    assert [h.text for (h,) in theirs] == [h.text for (h,) in ours]


def test_scores_have_the_papers_length_penalty(make_run, dog):
    run = make_run({dog: 40, EOS: 40, PAD: 0, UNK: 0, BOS: 0}, beam_size=2, alpha=0.8)
    export_ctranslate2(run)
    # After the first piece, which cannot be EOS, each is a toss of a coin.
    expected = [
        ("dog", np.log(1 / 2) / (7 / 6) ** 0.8),
        ("dog dog", np.log(1 / 4) / (8 / 6) ** 0.8),
    ]
    assert load_engine(run)(["a cat"], 2) == [[(t, pytest.approx(s, 1e-4)) for t, s in expected]]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"d_k": 4}, "d_k = 4, d_v = 8"), ({"attention": "mine:Alibi"}, "mine:Alibi")],
)
def test_what_it_cannot_express_is_refused_with_the_reason(run, settings, reason):
    with pytest.raises(UserError, match=reason):
        export_ctranslate2(TrainedRun.open(run.folder.path, **settings))


def test_a_failed_export_leaves_the_last_one(run, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("No space left on device")

    folder = run.folder
    before, names = contents(folder.ctranslate2), sorted(Path(folder.path).iterdir())
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(export, "write_card", full_disk)
        export_ctranslate2(run, quantization="int8")
    assert contents(folder.ctranslate2) == before

    export_ctranslate2(run, quantization="int8")
    assert len(contents(folder.ctranslate2)["model.bin"]) < len(before["model.bin"])
    assert sorted(Path(folder.path).iterdir()) == names


def test_nobodys_files_are_overwritten(run):
    notes = Path(run.folder.ctranslate2, "notes.txt")
    notes.write_text("mine")
    for output in (run.folder.path, str(notes), ""):
        with pytest.raises(UserError, match="--output"):
            export_ctranslate2(run, output)
    assert notes.read_text() == "mine"


def test_an_export_of_older_weights_warns(run, caplog):
    load_engine(run)
    assert not caplog.records
    final = checkpoints.Checkpoint(run.folder.final)
    final.save(final.state(dict), weights={name: 2 * w for name, w in final.arrays().items()})
    load_engine(run)
    assert "older than the run's weights" in caplog.text


@pytest.mark.parametrize(
    "damage", ["no folder", "no model", "short model", "bad settings", "odd setting"]
)
def test_a_missing_or_damaged_export_names_the_remedy(run, damage):
    folder = Path(run.folder.ctranslate2)
    model = folder / "model.bin"
    {
        "no folder": lambda: shutil.rmtree(folder),
        "no model": model.unlink,
        "short model": lambda: model.write_bytes(model.read_bytes()[:5_000]),
        "bad settings": lambda: (folder / "config.json").write_text("{"),
        "odd setting": lambda: (folder / "config.json").write_text('{"add_source_eos": 7}'),
    }[damage]()
    with pytest.raises(UserError, match="--format=ctranslate2"):
        load_engine(run)


def test_it_needs_neither_tensorflow_nor_the_checkpoints(run):
    shutil.rmtree(run.folder.final)
    program = (
        "import sys, tfm_paper\n"
        "translator = tfm_paper.Translator.load(sys.argv[1], engine='ctranslate2')\n"
        "print(len(translator.translate(['a dog'])), 'tensorflow' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program, run.folder.path], capture_output=True)
    assert (done.stdout, done.stderr) == (b"1 False\n", b"")


def test_a_model_setting_that_it_does_not_know_is_refused(run, monkeypatch):
    monkeypatch.setattr(export, "_HANDLED", [name for name in export._HANDLED if name != "norm"])
    with pytest.raises(UserError, match="it has no --norm=pre"):
        export_ctranslate2(TrainedRun.open(run.folder.path, norm="pre"))


@pytest.mark.parametrize("works", [True, False])
def test_a_gpu_gets_larger_batches_and_one_that_fails_gives_way_to_the_cpu(
    exported, monkeypatch, caplog, works
):
    class Translator(ctranslate2.Translator):
        def __init__(self, folder, device, **options):
            super().__init__(folder, "cpu", **options)
            self.asked_for, self.sizes = device, []

        def translate_batch(self, sources, **options):
            if self.asked_for == "cuda" and not works:
                raise RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")
            self.sizes.append(len(sources))
            return super().translate_batch(sources, **options)

    monkeypatch.setattr(ctranslate2, "Translator", Translator)
    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    engine = load_engine(exported)
    assert all(best.text for (best,) in engine(["a"] * 520))
    assert max(engine.translator.sizes) == (512 if works else 128)
    assert ("libcublas.so.12 is not found" in caplog.text) != works
