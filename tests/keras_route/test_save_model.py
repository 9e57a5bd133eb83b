"""What `save_model` refuses, and that the commands take what it saves."""

import dataclasses
import json
import shutil

import keras
import numpy as np
import pytest
import requests

import tfm_paper
from tests.keras_route.conftest import compiled, prepared, reversals
from tests.serving.real_server import serving
from tfm_paper import UserError, build_transformer, save_model
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.training import devices


@pytest.fixture
def no_export(monkeypatch):
    monkeypatch.setattr("tfm_paper.training.save_model.export_graph", lambda *_, **__: None)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A run that `fit` made inside a strategy's scope, and its model."""
    folder = tmp_path_factory.mktemp("saved")
    with devices.collective_strategy("CPU:0", "CPU:1").scope():
        data = prepared(folder, source_lang="en", target_lang="de")
        model = compiled(data)
        model.fit(data.train, epochs=3, verbose=0, shuffle=False)
        save_model(model, folder)
    return folder, model, 3 * len(data.train)


def test_the_run_translates_explains_and_serves(saved):
    folder, model, _ = saved
    np.testing.assert_equal(tfm_paper.load_model(folder).get_weights(), model.get_weights())
    (translation,) = tfm_paper.Translator.load(folder).translate(["a b c"])
    with serving(str(folder)) as url:
        request = {"q": "a b c", "source": "en", "target": "de"}
        answer = requests.post(f"{url}/translate", json=request, timeout=60).json()
        assert requests.get(url, timeout=60).ok
    assert answer["translatedText"] == translation


def test_the_card_claims_no_recipe_of_trains(saved):
    folder, _, updates = saved
    card = json.loads((folder / "export/1/assets.extra/model_card.json").read_text())
    assert (card["step"], card["optimizer"], card["dropout"]) == (updates, "Keras's Adam", 0)
    assert card["warmup_steps"] is card["label_smoothing"] is card["valid"] is None


@pytest.mark.slow
def test_the_other_commands_take_the_run(saved, cli, tmp_path):
    folder = shutil.copytree(saved[0], tmp_path / "run")
    (tmp_path / "more.tsv").write_text("".join(f"{s}\t{t}\n" for s, t in reversals(50)))
    child = [f"--model_dir={tmp_path / 'child'}", f"--train_file={tmp_path / 'more.tsv'}"]
    for command in (
        ["explain", f"--model_dir={folder}", "--text=a b", f"--output={tmp_path / 'a.html'}"],
        ["export", f"--model_dir={folder}", "--format=keras"],
        ["train", *child, f"--init_from={folder}", "--train_steps=4"],
    ):
        done = cli(*command)
        assert done.returncode == 0, done.stderr
    assert TrainedRun.open(tmp_path / "child").provenance.history[0].updates == saved[2]
    assert "--init_from" in cli("train", f"--model_dir={folder}").stderr


@pytest.mark.usefixtures("no_export")
def test_weights_are_replaced_only_on_request(saved, tmp_path, contents, caplog):
    folder = shutil.copytree(saved[0], tmp_path / "run")
    fresh = build_transformer(prepared(folder, source_lang="en", target_lang="de").config)
    assert "has trained weights already" in caplog.text
    before = contents(folder)
    with pytest.raises(UserError, match="overwrite=True"):
        save_model(fresh, folder)
    assert contents(folder) == before
    save_model(fresh, folder, overwrite=True)
    np.testing.assert_equal(tfm_paper.load_model(folder).get_weights(), fresh.get_weights())


def test_the_checkpoints_of_train_are_never_replaced(trained_run, trained_model):
    with pytest.raises(UserError, match="checkpoints of train"):
        save_model(trained_model, trained_run, overwrite=True)


@pytest.mark.parametrize(
    "change",
    [{"vocab_size": 8000}, {"num_heads": 4}, {"activation": "gelu"}, {"positions": "none"}],
    ids=str,
)
def test_a_model_with_other_settings_is_refused(data, change):
    model = build_transformer(dataclasses.replace(data.config, **change))
    with pytest.raises(UserError, match=f"The model has {min(change)}="):
        save_model(model, data.config.model_dir)


def test_other_mistakes_are_refused_and_leave_no_weights(data, tmp_path):
    model, folder = build_transformer(data.config), data.config.model_dir
    with pytest.raises(UserError, match="not a prepared run"):
        save_model(model, tmp_path / "mistyped")
    with pytest.raises(UserError, match="cannot rebuild a Functional"):
        save_model(keras.Model(model.inputs, model.outputs), folder)
    assert len(prepared(tmp_path, "ijklmnop").tokenizer) == len(data.tokenizer)
    with pytest.raises(UserError, match="made for the vocabulary of"):
        save_model(model, tmp_path)
    model.weights[3].assign(model.weights[3] * np.nan)
    with pytest.raises(UserError, match="not finite"):
        save_model(model, folder)
    for run in (folder, tmp_path):
        with pytest.raises(UserError, match="holds no trained model"):
            tfm_paper.load_model(run)
