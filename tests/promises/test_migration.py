"""Writing to a folder of format 1 converts it, and it still says all that it said."""

import json
from pathlib import Path

import pytest

from tests.promises import freeze
from tfm_paper import Config
from tfm_paper.runs.model_card import card_of
from tfm_paper.runs.setup import prepare_run
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.runs.trainer_state import TrainerState
from tfm_paper.storage import checkpoints, files, migration

RUNS = [("format_1", "stopped"), ("format_1_fbee9af", "fine_tuned"), ("format_1_fbee9af", "mixed")]


@pytest.fixture(params=RUNS, ids="/".join)
def run(request, tmp_path, monkeypatch):
    folder, name = request.param
    freeze.thaw(Path(__file__).with_name(folder), tmp_path)
    monkeypatch.chdir(tmp_path)
    return name


def as_read(path):
    run = TrainedRun.open(path)
    states = [c.state(TrainerState.from_state) for c in checkpoints.newest_first(run.folder)]
    return run.config, run.provenance, card_of(run), states


def versions(run):
    paths = [
        Path(run, "config.json"),
        Path(run, "data/manifest.json"),
        *Path(run).rglob("state.json"),
    ]
    return {json.loads(path.read_text()).get("format_version") for path in paths}


def test_a_command_that_changes_a_setting_converts_every_file(run):
    _, *before = as_read(run)
    assert versions(run) == {1, None}
    prepare_run(Config.for_run(run, log_every=7))
    assert versions(run) == {2}
    assert [*as_read(run)[1:]] == before


def test_a_conversion_that_is_stopped_at_any_file_loses_nothing(run, monkeypatch):
    def write_one_file(path, content, real=files.write):
        real(path, content)
        raise KeyboardInterrupt

    before = as_read(run)
    monkeypatch.setattr(files, "write", write_one_file)
    while versions(run) != {2}:
        with pytest.raises(KeyboardInterrupt):
            migration.upgrade_folder(run, same_corpus=True)
        assert as_read(run) == before
