"""What a machine without a TPU can check of finding one. No real resolver or libtpu is used."""

import json
import os
import socket
import subprocess
import sys

import pytest

from tfm_paper import Config, train
from tfm_paper.training import tpu_runtime
from trainers import train as command

VARIABLES = ("PJRT_DEVICE", "NEXT_PLUGGABLE_DEVICE_USE_C_API", "TF_PLUGGABLE_DEVICE_LIBRARY_PATH")

# A TPU's host runs plain TensorFlow, without tensorflow-text.
REMOTE_HOST = """
import sys
import tensorflow as tf
tf.distribute.Server({"worker": [sys.argv[1]]}).join()
"""
TRAIN_REMOTELY = """
import json, sys
import tensorflow as tf
import tfm_paper
from tfm_paper.training import devices

def connect(address):
    cluster = tf.train.ClusterSpec({"worker": [address]})
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(cluster, master=address)
    tf.config.experimental_connect_to_cluster(resolver)
    return tf.distribute.OneDeviceStrategy("/job:worker/replica:0/task:0/device:CPU:0")

devices._tpu = connect
print(tfm_paper.train(tfm_paper.Config(**json.loads(sys.argv[1]))).valid.sentences)
"""


class Stop(Exception):
    pass


@pytest.fixture
def environment(monkeypatch):
    """Keeps the variables from outliving the test."""
    clean = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    monkeypatch.setattr(os, "environ", clean)
    return lambda: [clean.get(name) for name in VARIABLES]


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Puts an empty stand-in for the package on the path, and returns its library's path."""
    (tmp_path / "libtpu").mkdir()
    (tmp_path / "libtpu/__init__.py").write_text("raise AssertionError('It was imported.')")
    monkeypatch.syspath_prepend(tmp_path)
    return str(tmp_path / "libtpu/libtpu.so")


def stop(*_, **__):
    raise Stop


@pytest.mark.parametrize(
    ("flags", "is_set"),
    [({"strategy": "tpu"}, True), ({"strategy": "tpu", "tpu": "remote"}, False), ({}, False)],
)
@pytest.mark.parametrize("through", ["the command", "Python"])
def test_pjrt_is_chosen_before_the_run_folder_is_read(
    environment, library, monkeypatch, flags, is_set, through
):
    """Reading a folder on a bucket imports TensorFlow, after which it would be too late."""
    monkeypatch.setattr("tfm_paper.storage.run_dir.RunDir.__init__", stop)
    with pytest.raises(Stop):
        command.train(dict(flags)) if through == "the command" else train(Config(**flags))
    assert environment() == (["TPU", "true", library] if is_set else [None] * 3)


def test_the_users_own_variables_stay(environment, library):
    os.environ["TF_PLUGGABLE_DEVICE_LIBRARY_PATH"] = "/lib/libtpu.so"
    tpu_runtime.select_pjrt()
    assert environment() == ["TPU", "true", "/lib/libtpu.so"]


def test_without_libtpu_nothing_is_set(environment, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    tpu_runtime.select_pjrt()
    assert environment() == [None] * 3


@pytest.mark.slow
def test_with_a_remote_tpu_validation_and_export_stay_in_our_process(small, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    settings = small | {"model_dir": str(tmp_path), "train_steps": 5}
    settings |= {"strategy": "tpu", "tpu": address}
    with subprocess.Popen([sys.executable, "-c", REMOTE_HOST, address]) as host:
        try:
            arguments = [sys.executable, "-c", TRAIN_REMOTELY, json.dumps(settings)]
            done = subprocess.run(arguments, capture_output=True, text=True, timeout=300)
        finally:
            host.kill()
    assert done.stdout == "5\n", done.stderr[-3_000:]
    assert os.listdir(tmp_path / "export") == ["1"]
