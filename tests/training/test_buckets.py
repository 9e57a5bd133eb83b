"""Run folders on a cluster's file system, or on an object store, for which `ram://` stands in."""

import errno
import fcntl
import json
import os

import pytest

from tfm_paper import Callback, train
from tfm_paper.serving.versions import _SavedModels
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.training.callbacks import run_logs
from tfm_paper.training.callbacks.tensorboard import EVENT_FILE


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK], ids=errno.errorcode.get)
def test_a_file_system_without_locks_earns_a_warning(tmp_path, monkeypatch, caplog, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)
    with RunDir(tmp_path).lock():
        assert f"cannot be locked ({os.strerror(number)})" in caplog.text


@pytest.mark.parametrize("scheme", ["s3", "hdfs"])
def test_a_scheme_that_tensorflow_lacks_is_explained(config, scheme):
    with pytest.raises(OSError, match=f"{scheme}://bucket/run.* only for file://, gs://, ram://"):
        config(f"{scheme}://bucket/run")


@pytest.mark.usefixtures("shared_graphs", "no_export")
@pytest.mark.parametrize(("pause", "uploads"), [(1_000, 3), (0, 27)])
def test_logs_are_uploaded_by_the_clock_and_at_checkpoints(config, monkeypatch, pause, uploads):
    folder, appends, sizes = f"ram://logs/{pause}", [], set()

    def open_file(path, mode, real=files.open_file):
        appends.extend([path] * (mode == "a"))
        return real(path, mode)

    class Watcher(Callback):
        def on_log(self, step, metrics, model):
            events = filter(EVENT_FILE.fullmatch, files.list_dir(f"{folder}/logs"))
            sizes.add(sum(files.size(f"{folder}/logs/{name}") for name in events))

    monkeypatch.setattr(files, "open_file", open_file)
    monkeypatch.setattr(run_logs, "_SECONDS_BETWEEN_UPLOADS", pause)
    train(config(folder, train_steps=25, log_every=1, checkpoint_every=20), callbacks=[Watcher()])
    assert len(appends) == uploads
    assert len(sizes) == (2 if pause else 25)
    rows = map(json.loads, files.read(f"{folder}/metrics.jsonl").splitlines())
    assert [row["step"] for row in rows if "loss" in row] == [*range(1, 26)]


@pytest.mark.usefixtures("shared_graphs")
def test_the_graph_of_an_export_arrives_last_and_the_server_waits_for_it(config, monkeypatch):
    folder, arrived = "ram://exports/run", {}

    def rename(source, target, real=files.rename):
        real(source, target)
        if "/export/1/" in target and "." in os.path.basename(target).removeprefix("assets."):
            arrived[os.path.basename(target)] = bool(
                _SavedModels(f"{folder}/export", True).stamps()
            )

    monkeypatch.setattr(files, "rename", rename)
    train(config(folder, train_steps=2))
    assert {"fingerprint.pb", "variables.index", "model_card.json"} < arrived.keys()
    assert [name for name, served in arrived.items() if served] == ["saved_model.pb"]
