"""Which export is served, and the command from its start to SIGTERM."""

import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import requests

from tfm_paper.errors import UserError
from tfm_paper.serving.options import ServerOptions
from tfm_paper.serving.server import serve
from tfm_paper.serving.versions import Watcher, find_exports

TEXTS = ["我爱你。", "", "他看书。她喝茶。", "<b>\n🙂"]


def test_the_watcher_follows_the_newest_export_that_works(tmp_path, monkeypatch):
    loads, calls = [], []

    def load(path, d_model, stop_loops):
        loads.append(path)
        if (tmp_path / path / "saved_model.pb").read_text() != "whole":
            raise OSError("cut short")
        return mock.Mock(side_effect=lambda texts, n_best: calls.append(n_best))

    def export(name, content="whole"):
        (tmp_path / name / "assets.extra").mkdir(parents=True, exist_ok=True)
        card = {"d_model": 8, "max_length": 9, "beam_size": 4}
        card |= {"source_lang": "zh", "target_lang": "en"}
        (tmp_path / name / "assets.extra/model_card.json").write_text(json.dumps(card))
        (tmp_path / name / "saved_model.pb").write_text(content)

    monkeypatch.setattr("tfm_paper.inference.engines.saved_model.SavedModelEngine", load)
    monkeypatch.setattr("tfm_paper.serving.graph_check.check_saved_model", lambda path: None)
    export("9")
    export("10", "wh")
    export("11.tmp")
    watcher = Watcher(find_exports(str(tmp_path), "tensorflow", 64))
    assert watcher.current.number == 9
    assert sorted(calls) == [1, 4]  # Both signatures are warm.
    assert not watcher.refresh()
    assert len(loads) == 2

    export("10")
    assert watcher.refresh()
    assert watcher.current.number == 10
    os.utime(tmp_path / "10/saved_model.pb", (0, 0))  # Made anew, and of the same size.
    assert watcher.refresh()
    shutil.rmtree(tmp_path / "10")
    assert watcher.refresh()
    assert watcher.current.number == 9
    shutil.rmtree(tmp_path / "9")
    assert not watcher.refresh()
    assert watcher.current.number == 9


def test_mistakes_name_their_remedy(tmp_path):
    with pytest.raises(UserError, match="holds no model"):
        serve(ServerOptions(model_dir=tmp_path))
    (tmp_path / "config.json").write_text('{"format_version": 1, "seed": 1}')
    with pytest.raises(UserError, match="holds no model"):
        serve(ServerOptions(model_dir=tmp_path, engine="ctranslate2"))
    (tmp_path / "export/1").mkdir(parents=True)
    (tmp_path / "export/1/saved_model.pb").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="--port"):
        serve(ServerOptions(model_dir=tmp_path, port=taken.getsockname()[1]))
    with pytest.raises(UserError, match=r"No export in .* can be loaded"):
        serve(ServerOptions(model_dir=tmp_path, port=0))
    for wrong in ({"host": ""}, {"model_name": "a/b"}):
        with pytest.raises(UserError, match=f"--{next(iter(wrong))}"):
            ServerOptions(**wrong)


@pytest.fixture
def command():
    """Returns a function that starts `serve` without a module, and returns process and port."""
    processes = []

    def command(*flags, without, first=""):
        script = f"import sys; sys.modules[{without!r}] = None; {first}"
        script += "import trainers.serve as s; s.main()"
        argv = [sys.executable, "-c", script, "--port=0", *flags]
        processes.append(process := subprocess.Popen(argv, stderr=subprocess.PIPE, text=True))
        log = ""
        for line in process.stderr:
            log += line
            if ready := re.search(r"Serving version 1 at http://127\.0\.0\.1:(\d+)", line):
                return process, int(ready[1])
        pytest.fail(log)

    yield command
    for process in processes:
        process.kill()
        process.communicate()


def predict(model, **body):
    response = requests.post(f"{model}:predict", json={"inputs": TEXTS, **body}, timeout=60)
    response.raise_for_status()
    return response.json()["outputs"]


@pytest.mark.slow
def test_the_command_serves_a_saved_model_through_an_update_and_sigterm(
    trained_run, tmp_path, command, until
):
    import tensorflow as tf
    import tensorflow_text  # noqa: F401

    tmp_path /= "run [v2]"
    shutil.copytree(trained_run / "export/1", tmp_path / "export/1")
    shutil.copytree(trained_run / "export/1", tmp_path / "next")
    process, port = command(f"--model_dir={tmp_path}", without="tfm_paper.model")
    model = f"http://127.0.0.1:{port}/v1/models/translator"

    saved = tf.saved_model.load(str(trained_run / "export/1"))
    described = requests.get(f"{model}/metadata").json()["metadata"]["signature_def"]
    for name in ("serving_default", "n_best"):
        served = predict(model, signature_name=name)
        direct = saved.signatures[name](text=tf.constant(TEXTS))
        assert tf.reduce_all(served["translation"] == direct["translation"])
        assert served["score"] == pytest.approx(direct["score"].numpy(), abs=1e-4)
        for key, tensor in described["signature_def"][name]["outputs"].items():
            shape = [int(dim["size"]) for dim in tensor["tensor_shape"]["dim"]]
            assert shape == [-1, *direct[key].shape[1:]]
            assert {"DT_STRING": tf.string, "DT_FLOAT": tf.float32}[tensor["dtype"]] == direct[
                key
            ].dtype

    report = requests.get(f"http://127.0.0.1:{port}/explain?text=我爱你")
    assert (report.status_code, "no weights to explain" in report.text) == (404, True)

    expected, updated = predict(model)["translation"], threading.Event()

    def client():
        while not updated.wait(0.2):
            assert predict(model)["translation"] == expected

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(client) for _ in range(2)]
        (tmp_path / "next").rename(tmp_path / "export/2")
        try:
            until(lambda: requests.get(f"{model}/versions/2").ok)
        finally:
            updated.set()
    for future in clients:
        future.result()

    # This request is certainly under way at the signal: the end of its body comes afterwards.
    body = json.dumps({"inputs": TEXTS}).encode()
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request(
        "POST", "/v1/models/translator:predict", body[:5], {"Content-Length": len(body)}
    )
    assert requests.get(model).ok
    process.send_signal(signal.SIGTERM)
    until(lambda: is_closed(port))
    connection.send(body[5:])
    assert json.load(connection.getresponse())["outputs"]["translation"] == expected
    connection.close()
    assert process.wait(60) == 0
    assert process.stderr.read() == "Serving version 2\n"


def test_sigterm_does_not_wait_for_a_search_that_never_ends(command, until):
    stand_in = (
        "import threading, types; from tfm_paper.serving import server, versions;"
        "engine = lambda *_: threading.Event().wait();"
        "tokenizer = types.SimpleNamespace(encode=str.encode, split_tag=lambda x: ('', x));"
        "vars(tokenizer).update(normalize=str, tags=(), marian=None, t5=None);"
        "version = versions.Version(1, engine, tokenizer, 1, '', '');"
        "server.find_exports = lambda *_: types.SimpleNamespace(folder='');"
        "server.Watcher = lambda _: types.SimpleNamespace(current=version, refresh=engine);"
    )
    process, port = command("--drain_seconds=1.1", without="tensorflow", first=stand_in)
    url = f"http://127.0.0.1:{port}"
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(requests.post, f"{url}/translate", json={"text": "a"}, timeout=60)
        until(lambda: "tfm_batch_texts_count 1" in requests.get(f"{url}/metrics").text)
        process.send_signal(signal.SIGTERM)
        assert (process.wait(25), asked.result().status_code) == (0, 503)  # Under the default 30.
    assert "Traceback" not in process.stderr.read()


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_ctranslate2_is_served_without_an_export_and_renewed_by_one(
    trained_run, tmp_path, command, until
):
    from tfm_paper.export.ctranslate2 import export_ctranslate2
    from tfm_paper.inference.translator import Translator
    from tfm_paper.runs.trained_run import TrainedRun

    run = shutil.copytree(trained_run, tmp_path / "run", ignore=shutil.ignore_patterns("export"))
    _, port = command(f"--model_dir={run}", "--engine=ctranslate2", without="tensorflow")
    model = f"http://127.0.0.1:{port}/v1/models/translator"
    expected = Translator.load(run, engine="ctranslate2").translate(TEXTS)
    assert predict(model)["translation"] == expected
    export_ctranslate2(TrainedRun.open(run))
    until(lambda: requests.get(f"{model}/versions/2").ok)
    assert predict(model)["translation"] == expected
