"""No export and no answer of the server names a training file or quotes the validation set."""

import dataclasses
import gzip
import html
import json
import shutil
import zipfile
from pathlib import Path

import pytest
import requests

from tests.promises import freeze
from tests.serving.real_server import serving
from tfm_paper import Config, train
from tfm_paper.data import catalogue, privacy
from tfm_paper.runs.model_card import card_files
from tfm_paper.runs.setup import prepare_run
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage.run_dir import RunDir
from trainers.export import export

FROZEN = Path(__file__).parents[1] / "promises/format_1_fbee9af"
FILE_NAMES = ["private-notes", "private-checks", "clinic.tsv", "general.tsv"]


@pytest.fixture(autouse=True)
def thawed(tmp_path, monkeypatch):
    """`fine_tuned` and its old export, whose card names private-notes.tsv, are in this folder."""
    freeze.thaw(FROZEN, tmp_path)
    monkeypatch.chdir(tmp_path)


def secrets_in(content, run="fine_tuned"):
    sentences = [
        line
        for side in ("source", "target")
        for line in Path(run, f"data/valid.{side}.txt").read_text().splitlines()
        if line.count(" ") > 1  # A vocabulary holds single words.
    ]
    return [secret for secret in FILE_NAMES + sentences if secret.encode() in content]


def bytes_of(path):
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    return b"".join(file.read_bytes() for file in Path(path).rglob("*") if file.is_file())


def all_that_is_sent(url):
    paths = ["", "languages", "frontend/settings", "spec", "health", "metrics", "absent"]
    paths += ["v1/models/translator/metadata", "explain?text=dog", "explain?words=dog"]
    answers = [requests.get(f"{url}/{path}", timeout=120) for path in paths]
    answers.append(requests.post(f"{url}/translate", json={"text": "dog"}, timeout=60))
    return html.unescape("".join(answer.text for answer in answers)).encode()


@pytest.mark.parametrize("kind", ["saved_model", "keras", "ctranslate2", "huggingface"])
def test_no_byte_of_an_export_holds_a_secret(kind):
    output = "out.keras" if kind == "keras" else "out"
    export({"model_dir": "fine_tuned", "format": kind, "output": output})
    content = bytes_of(output)
    assert not secrets_in(content)
    for fact in (b"eng to deu", b"Training pairs      150", b"vocabulary holds the frequent words"):
        assert fact in content


def test_an_export_names_the_files_on_request():
    export({"model_dir": "fine_tuned", "format": "huggingface", "disclose_data": True})
    assert "private-notes.tsv" in Path("fine_tuned/huggingface/README.md").read_text()


@pytest.mark.slow
def test_train_discloses_for_one_command_alone(monkeypatch):
    def write_only_the_card(graph, run, has_lock):
        cards.append(b"".join(card_files(run).values()))

    cards = []
    monkeypatch.setattr("tfm_paper.export.saved_model.export_graph", write_only_the_card)
    settings = {"init_from": "mixed", "train_file": "clinic.tsv", "cpu_replicas": 1}
    train(Config.for_run("child", **settings, train_steps=2, disclose_data=True))
    assert secrets_in(cards[0], "child") == ["clinic.tsv", "general.tsv"]  # Its parent's too.
    assert not secrets_in(b"".join(card_files(TrainedRun.open("child")).values()), "child")


def test_a_saved_setting_cannot_disclose():
    path = Path("fine_tuned/config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"disclose_data": True}))
    assert not Config.for_run("fine_tuned").disclose_data


@pytest.mark.parametrize("folder", ["fine_tuned", "fine_tuned/export"])
def test_a_server_on_an_old_export_sends_no_secret(folder):
    assert secrets_in(bytes_of("fine_tuned/export")) == ["private-notes"]
    with serving(folder) as url:
        sent = all_that_is_sent(url)
    assert b"a private corpus" in sent
    assert not secrets_in(sent)


def test_a_server_discloses_on_request_what_the_card_withholds(start):
    card = card_files(TrainedRun.open("fine_tuned"))["model_card.json"]
    Path("fine_tuned/export/1/assets.extra/model_card.json").write_bytes(card)
    server = start(run=Path("fine_tuned"), engine="ctranslate2", disclose_data=True)
    name, *sentences = secrets_in(html.unescape(requests.get(server.url).text).encode())
    assert name == "private-notes" and sentences


def test_a_catalogue_corpus_is_public_but_not_the_users_validation_set():
    config = Config(model_dir="public", dataset="multi30k", data_dir="corpus", vocab_size=300)
    Path("corpus").mkdir()
    for name in catalogue.MULTI30K_SHA256:
        Path("corpus", name).write_bytes(gzip.compress(f"A dog in {name}.\n".encode()))
    description = prepare_run(config).report.description
    assert privacy.public_description(description) == "multi30k (en-de)"
    assert privacy.has_public_validation_set(RunDir("public"))

    prepare_run(dataclasses.replace(config, valid_file="clinic.tsv"))
    assert not privacy.has_public_validation_set(RunDir("public"))

    shutil.copy("clinic.tsv", "multi30k-and-patients.tsv")
    own = prepare_run(Config(model_dir="own", train_file="multi30k-and-patients.tsv"))
    assert privacy.public_description(own.report.description) == "a private corpus"
