"""Today's code on runs of format 2, against what the first release of that format made of them.

Nothing in `format_2/` may ever change. `freeze_format_2.py` says how it was made.
"""

import json
import shutil
from pathlib import Path

import pytest
import requests

from tests.promises import freeze, freeze_format_2
from tests.promises.comparing import near
from tests.promises.freeze_fbee9af import SENTENCES
from tests.serving.real_server import serving
from tfm_paper import Config, Translator, train

FROZEN = Path(__file__).with_name("format_2")
EXPECTED = json.loads((FROZEN / "expected.json").read_text("utf-8"))


@pytest.fixture(autouse=True)
def thawed(tmp_path, monkeypatch):
    freeze.thaw(FROZEN, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("run", freeze_format_2.RUNS)
def test_it_translates_and_scores_and_no_file_changes(run, contents):
    before = contents(run)
    assert freeze_format_2.answers(run) == near(EXPECTED[run])
    assert contents(run) == before


def test_its_own_saved_model_is_served():
    with serving("tuned") as url:
        for name in ("serving_default", "n_best"):
            body = {"inputs": SENTENCES, "signature_name": name}
            answer = requests.post(f"{url}/v1/models/translator:predict", json=body, timeout=60)
            assert answer.json()["outputs"] == near(EXPECTED["signatures"][name])


def test_its_own_export_for_ctranslate2_translates():
    shutil.rmtree("tuned/final")
    found = Translator.load("tuned", engine="ctranslate2").translate(SENTENCES[:1])
    assert found == [EXPECTED["tuned"]["translations"][0][0][0]]


def test_a_finished_run_gives_its_result():
    stored = json.loads(Path("tuned/final/state.json").read_text())
    result = train(Config.for_run("tuned"))
    assert (result.step, result.valid.bleu) == (stored["step"], stored["valid"]["bleu"])


@pytest.mark.usefixtures("no_export")
def test_the_fine_tuning_resumes_with_its_parent_and_corpus_gone():
    shutil.rmtree("tuned")
    Path("clinic.tsv").unlink()
    found = freeze.training("adapted")
    assert found == near(EXPECTED["resuming"], 5e-3)
    assert found["learning_rates"] == pytest.approx(EXPECTED["resuming"]["learning_rates"])


def test_the_frozen_files_stay_small(contents):
    assert sum(map(len, contents(FROZEN).values())) < 600_000
