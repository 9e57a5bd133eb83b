"""Fine-tuning a converted run."""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import tfm_paper
from tests.pretrained import marian_in_numpy
from tfm_paper import Config, UserError, train
from tfm_paper.export.huggingface import export_huggingface
from tfm_paper.pretrained.convert import convert
from tfm_paper.runs.setup import prepare_run
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import checkpoints
from tfm_paper.training.trainer import Trainer
from trainers import train as command

SHORT = {"train_steps": 20, "checkpoint_every": 5, "beam_size": 1, "cpu_replicas": 1}


def table(path, pairs):
    """The columns are the other way round, so only the model's languages can put them right."""
    path.write_text("".join(f"{de}\t{en}\n" for en, de in [("English", "German"), *pairs]))
    return str(path)


@pytest.fixture
def flags(converted, pairs, tmp_path, no_export):
    parent = shutil.copytree(converted.folder.path, tmp_path / "parent")
    files = {"train_file": table(tmp_path / "pairs.tsv", pairs)}
    return {"model_dir": str(tmp_path / "mine"), "init_from": str(parent), **files}


def test_it_scores_the_untouched_model_first_and_improves_on_it(flags, published, capsys):
    command.train(flags | SHORT | {"freeze": ""})
    run = TrainedRun.open(flags["model_dir"])
    before, after = run.provenance.parent.valid_loss, run.provenance.valid_loss
    assert after < before
    assert f"Validation loss           {before:.3f} → {after:.3f}" in capsys.readouterr().out

    first = json.loads(Path(run.folder.metrics).read_text().splitlines()[0])
    sides = (
        Path(run.folder.data, f"valid.{s}.txt").read_text().splitlines()
        for s in ("source", "target")
    )
    total = sum(map(marian_in_numpy.Marian(published).log_probability, *sides))
    assert first["step"] == 0 and first["valid_loss"] == pytest.approx(before)
    assert first["valid_perplexity"] == pytest.approx(np.exp(-total / first["valid_tokens"]), 1e-4)

    folder = Path(export_huggingface(run))
    shared = marian_in_numpy.Marian(folder).w["model.shared.weight"]
    assert not shared[-1].any()  # The decoder's first input is still zero.
    assert (shared != marian_in_numpy.Marian(published).w["model.shared.weight"])[:-1].all()
    assert 'license: "cc-by-4.0"' in (folder / "README.md").read_text()


def test_fit_keeps_the_zero_start_and_the_licence(flags, monkeypatch):
    monkeypatch.setattr("tfm_paper.training.save_model.export_graph", lambda *_, **__: None)
    data, model = tfm_paper.prepare(Config(**flags)), tfm_paper.load_model(flags["init_from"])
    before = model.embedding.embeddings.numpy()
    model.compile("adamw", tfm_paper.TokenCrossentropy())
    model.fit(data.train, verbose=0, shuffle=False)
    tfm_paper.save_model(model, flags["model_dir"])
    run = TrainedRun.open(flags["model_dir"])
    moved = (run.weights[checkpoints.EMBEDDINGS] != before).any(axis=1)
    assert np.flatnonzero(~moved).tolist() == [data.tokenizer.PAD, data.tokenizer.BOS]
    assert run.provenance.origin.license == "cc-by-4.0"


@pytest.mark.slow
def test_a_wrecked_model_is_not_kept_even_after_a_stop_and_without_its_parent(
    flags, converted, monkeypatch
):
    wreck = (
        flags | SHORT | {"learning_rate_scale": 1e3, "relative_rate": False, "keep_checkpoints": 1}
    )
    config = Config.for_run(wreck.pop("model_dir"), **wreck)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_take_steps", Mock(side_effect=KeyboardInterrupt))
        train(config)
    shutil.rmtree(flags["init_from"])
    assert "parent" in train(config).weights
    run = TrainedRun.open(config.model_dir)
    assert checkpoints.saved_steps(run.folder) == [0, 20]
    assert all(np.array_equal(run.weights[name], w) for name, w in converted.weights.items())
    assert (run.provenance.history, run.provenance.origin) == ([], converted.provenance.origin)


@pytest.mark.parametrize("group", ["ROMANCE", "gem", "mul"])
def test_the_corpus_may_be_in_any_language_of_a_group(flags, theirs, tmp_path, group):
    languages = {"source_lang": "en", "target_lang": group}
    (theirs / "tokenizer_config.json").write_text(json.dumps(languages))
    flags["init_from"] = convert(str(theirs), str(tmp_path / "group")).folder.path
    config = Config.for_run(flags.pop("model_dir"), **flags)
    assert (config.source_lang, config.target_lang) == ("en", "")
    prepare_run(config)  # Its header names German.


def test_missing_tags_and_text_outside_the_vocabulary_are_warned_of(flags, pairs, tmp_path, caplog):
    prepare_run(Config.for_run(flags.pop("model_dir"), **flags))
    (warning,) = caplog.messages
    assert "no source starts with a tag" in warning
    caplog.clear()
    others = [(f">>deu<< {en}", f"{de} 狗") for en, de in pairs]
    flags["train_file"] = table(tmp_path / "other.tsv", others)
    prepare_run(Config.for_run(tmp_path / "other", **flags))
    (warning,) = caplog.messages
    assert "of the target text's pieces are outside the vocabulary" in warning


def test_the_converted_run_itself_is_never_trained(flags, contents, tmp_path):
    before = contents(parent := flags["init_from"])
    for given in ({}, {"train_file": flags["train_file"]}):
        with pytest.raises(UserError, match=f"--init_from={parent}"):
            train(Config.for_run(parent, **given))
    assert contents(parent) == before
    with pytest.raises(UserError, match="needs a model to start from"):
        train(Config(model_dir=tmp_path / "new", preset="finetune"))
