"""No interruption may change the result."""

import json
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from tests.training.conftest import RUN
from tfm_paper import Config, UserError, train
from tfm_paper.storage import checkpoints, files
from tfm_paper.storage.run_dir import RunDir

pytestmark = pytest.mark.usefixtures("shared_graphs")


def tensorboard_steps(folder, tag):
    paths = sorted((folder / "logs").glob("events*"))
    events = (event for path in paths for event in EventFileLoader(str(path)).Load())
    return [e.step for e in events if any(value.tag == tag for value in e.summary.value)]


def test_7_steps_and_then_13_equal_20(unbroken, config, record, tmp_path):
    assert train(config(tmp_path, **RUN | {"train_steps": 7})).step == 7
    train(config(tmp_path, **RUN))
    assert record(tmp_path) == record(unbroken)
    assert RunDir(tmp_path).export_versions() == [1, 2]
    assert tensorboard_steps(tmp_path, "train/loss") == list(range(2, 21, 2))
    assert tensorboard_steps(tmp_path, "valid/bleu") == [5, 10, 15, 20]


@pytest.mark.usefixtures("no_export")
@pytest.mark.slow
def test_a_run_on_weighted_corpora_resumes_exactly(config, record, tmp_path):
    (own := tmp_path / "own.csv").write_text("en,de\na b,b a\nc a d,d a c\n")
    flags = RUN | {"train_file": str(own), "corpus_weights": "3,1"}
    train(config(tmp_path / "whole", **flags))
    train(config(tmp_path / "cut", **flags | {"train_steps": 7}))
    train(Config.for_run(tmp_path / "cut", train_steps=20))
    assert record(tmp_path / "cut") == record(tmp_path / "whole")
    train(Config.for_run(tmp_path / "cut", train_steps=22, corpus_weights="1,0"))
    state = json.loads((tmp_path / "cut/checkpoints/step-00000022/state.json").read_text())
    stages = [(stage["updates"], stage["recipe"]["corpus_weights"]) for stage in state["history"]]
    assert stages == [(20, "3,1"), (2, "1,0")]


@pytest.mark.usefixtures("no_export")
@pytest.mark.slow
def test_signals_at_random_moments_change_nothing(unbroken, small, config, record, tmp_path):
    """`benchmarks/interrupt.py` is the long form of this."""
    flags = [f"--{name}={value}" for name, value in (small | RUN).items()]
    command = [sys.executable, "-m", "trainers.train", f"--model_dir={tmp_path}", *flags]
    metrics, moments = tmp_path / "metrics.jsonl", random.Random(0)
    for after, number in (('"step": 2,', signal.SIGTERM), ('"step": 12,', signal.SIGKILL)):
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while process.poll() is None and not (
                metrics.exists() and after in metrics.read_text()
            ):
                time.sleep(0.002)
            time.sleep(moments.uniform(0, 0.05))
            process.send_signal(number)
            errors = process.communicate()[1]
        if number == signal.SIGTERM:
            assert process.returncode == 143
            assert f"saved at step {checkpoints.saved_steps(RunDir(tmp_path))[-1]}." in errors
    train(config(tmp_path, **RUN))
    assert record(tmp_path) == record(unbroken)


@pytest.mark.usefixtures("no_export")
def test_a_damaged_checkpoint_gives_way_to_the_last_good_one(
    copy, unbroken, config, record, caplog
):
    shutil.rmtree(copy / "final")
    newest = copy / "checkpoints/step-00000020/weights.npz"
    newest.write_bytes(newest.read_bytes()[:-100])
    (copy / "checkpoints/step-00000023").mkdir()  # As a kill during a save leaves it.
    train(config(copy, **RUN))
    assert "step-00000020/weights.npz is damaged" in caplog.text
    assert record(copy) == record(unbroken)
    assert checkpoints.begun_steps(RunDir(copy)) == [10, 15, 20]


def test_ctrl_c_before_the_export_says_how_to_finish(
    copy, unbroken, config, record, monkeypatch, caplog
):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    caplog.set_level("INFO", "tfm_paper")
    shutil.rmtree(copy / "export")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("tfm_paper.export.saved_model.export_graph", interrupt)
        train(config(copy))
    assert "Training is saved: repeat the command" in caplog.text
    train(config(copy))
    assert RunDir(copy).export_versions() == [1]
    assert record(copy) == record(unbroken)


def test_repeating_a_finished_run_changes_nothing(copy, config):
    before = (copy / "metrics.jsonl").read_bytes()
    result = train(config(copy))
    assert (result.step, result.valid.sentences) == (20, 5)
    assert RunDir(copy).export_versions() == [1]
    assert (copy / "metrics.jsonl").read_bytes() == before


def test_validation_counts_each_pair_once(unbroken, small, record):
    last = record(unbroken)[0][-1]
    with open(small["valid_target"]) as file:
        assert (last["valid_sentences"], last["valid_tokens"]) == (5, len(file.read().split()) + 5)


@pytest.mark.parametrize(
    "flag",
    [
        {"d_model": 32},
        {"d_k": 4},
        {"norm": "pre"},
        {"vocab_size": 300},
        {"preset": "base"},
        {"optimizer": "muon"},
    ],
    ids=str,
)
def test_a_flag_that_contradicts_the_model_is_refused(copy, config, flag):
    before = (copy / "config.json").read_bytes()
    with pytest.raises(UserError, match=f"--{next(iter(flag))}="):
        train(config(copy, **flag))
    assert (copy / "config.json").read_bytes() == before


def test_changed_training_data_is_refused(copy, config, small):
    with pytest.raises(UserError, match="--train_source"):
        train(config(copy, train_source=small["train_target"], train_target=small["train_source"]))


def test_changed_data_is_refused_even_if_the_prepared_data_has_gone(copy, config, small):
    shutil.rmtree(copy / "data")
    with pytest.raises(UserError, match="training data is not what"):
        train(config(copy, train_source=small["train_target"], train_target=small["train_source"]))


def test_a_second_trainer_is_refused(copy, config):
    with RunDir(copy).lock(), pytest.raises(UserError, match="Another process is training"):
        train(config(copy))


def test_a_newer_format_is_refused(copy, config):
    (copy / "config.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(UserError, match=r"format version 3.*Upgrade"):
        config(copy)


@pytest.mark.slow
@pytest.mark.usefixtures("no_export")
def test_fine_tuning_starts_from_the_parent_and_can_stop_early(unbroken, config, small, tmp_path):
    swapped = {"train_source": small["train_target"], "train_target": small["train_source"]}
    frozen = {"learning_rate_scale": 0, "patience": 2, "keep_checkpoints": 1}
    result = train(config(tmp_path, init_from=str(unbroken), **swapped, **frozen))
    assert (tmp_path / "vocab.model").read_bytes() == (unbroken / "vocab.model").read_bytes()
    assert result.valid_loss == pytest.approx(train(config(unbroken)).valid_loss)
    assert result.step == 10  # The best at step 0, and then two that are no better.
    assert checkpoints.saved_steps(RunDir(tmp_path)) == [0, 10]


def test_a_loss_that_stays_non_finite_stops_the_run(config, tmp_path):
    with pytest.raises(UserError, match=r"diverged.*--learning_rate_scale"):
        train(config(tmp_path, learning_rate_scale=1e30, checkpoint_every=100))
    assert not checkpoints.saved_steps(RunDir(tmp_path))


def test_a_run_on_another_file_system_resumes_and_ends_in_time(config, caplog):
    folder = "ram://runs/remote"
    assert train(config(folder, max_minutes=0)).step == 1  # Every invocation takes a step.
    assert "Time is up at step 1, before the end of training" in caplog.text
    assert train(config(folder, train_steps=4)).step == 4  # The bound was that command's alone.
    assert files.list_dir(f"{folder}/export") == ["1", "2"]
    assert "serving_default" in tf.saved_model.load(f"{folder}/export/2").signatures
