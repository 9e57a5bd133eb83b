"""We touch only what we wrote, and what is replaced stays until its replacement is whole."""

import shutil

import pytest

from tfm_paper import UserError, train
from tfm_paper.runs.setup import prepare_run
from tfm_paper.runs.trained_run import TrainedRun
from trainers.explain import explain
from trainers.export import export

pytestmark = pytest.mark.usefixtures("shared_graphs")


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("theirs")


@pytest.mark.parametrize("command", [prepare_run, train])
@pytest.mark.parametrize(
    "name",
    [
        *("data/train-features.npz", "data/valid.source.txt", "data/manifest.json", "data"),
        *("vocab.model", "metrics.jsonl", "logs/a", "logs", "final/a", "checkpoints/a", "export/a"),
    ],
)
def test_a_folder_with_other_things_under_our_names_is_refused(
    config, tmp_path, contents, name, command
):
    put(tmp_path, name)
    with pytest.raises(UserError, match=f"{name.removesuffix('/a')}.* exists.*would overwrite it"):
        command(config(tmp_path))
    assert contents(tmp_path) == {name: b"theirs"}


@pytest.mark.usefixtures("no_export")
def test_the_users_files_inside_a_run_outlive_its_training(copy, config, contents):
    names = ["final/notes", "checkpoints/step-00000010/notes", "logs/events.out.tfevents.1.mine"]
    names += ["config.json.tmp", "data/train-features.npz", ".lock"]
    names += ["logs/events.out.tfevents.1.another-runs.from-0.v2"]
    put(copy, *names)
    train(config(copy, train_steps=35))
    assert not (copy / "checkpoints/step-00000010/weights.npz").exists()
    assert dict.fromkeys(names, b"theirs").items() <= contents(copy).items()


def test_a_default_output_that_we_did_not_write_is_refused(copy, monkeypatch):
    monkeypatch.chdir(copy)
    put(copy, "model.keras", "explain.html")
    with pytest.raises(UserError, match=r"model.keras exists"):
        export({"model_dir": ".", "format": "keras"})
    with pytest.raises(UserError, match=r"explain.html exists"):
        explain({"model_dir": ".", "text": "a"})


@pytest.mark.parametrize(
    ("full_at", "flags"),
    [
        ("final/*/weights", {}),
        ("final/*/state", {"average_checkpoints": 1}),
        ("optimizer", {"train_steps": 21}),
        ("config.json", {"train_steps": 21}),
    ],
)
def test_a_full_disk_loses_nothing(copy, config, contents, full_disk, full_at, flags):
    def saved():
        return {n: c for n, c in contents(copy).items() if n.startswith(("final", "config"))}

    shutil.rmtree(copy / "export")  # So that repeating the command has work to do.
    before, checkpoints = saved(), {*contents(copy / "checkpoints")}
    full_disk(full_at)
    with pytest.raises((UserError, OSError), match="No space left"):
        train(config(copy, **flags))
    assert (saved(), {*contents(copy / "checkpoints")}) == (before, checkpoints)
    assert not [name for name in contents(copy) if "draft" in name]


def test_old_final_weights_stay_until_new_ones_are_whole_but_give_way(
    copy, config, contents, full_disk
):
    before = contents(copy / "final")
    full_disk("final/")
    with pytest.raises(UserError, match="No space left"):
        train(config(copy, train_steps=25))
    assert contents(copy / "final") == before
    assert TrainedRun.open(copy).provenance.step == 25


def test_final_weights_are_not_replaced_by_those_of_an_earlier_step(copy, config, contents):
    before = contents(copy / "final")
    for step in (15, 20):
        shutil.rmtree(copy / f"checkpoints/step-000000{step}")
    with pytest.raises(UserError, match=r"ended at step 11.*step 20, which stay"):
        train(config(copy, max_minutes=0))
    assert contents(copy / "final") == before
