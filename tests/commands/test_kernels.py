"""The commands choose TensorFlow's kernels while it can still be told."""

import os
import subprocess
import sys

import pytest

from tfm_paper import cpu

VARIABLE = "TF_ENABLE_ONEDNN_OPTS"

# Runs a command until it first imports TensorFlow, and prints what TensorFlow would find.
UNTIL_TENSORFLOW = f"""
import os, runpy, sys

def watch(event, arguments):
    if event == "import" and arguments[0].partition(".")[0] == "tensorflow":
        print(os.environ.get("{VARIABLE}"), flush=True)
        os._exit(0)

sys.addaudithook(watch)
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


@pytest.mark.parametrize(
    ("claimed", "d_model", "users", "expected"),
    [(True, 256, None, "0"), (True, 512, None, "1"), (True, 64, "1", "1"), (False, 64, None, None)],
)
def test_onednn_is_for_wide_models(monkeypatch, claimed, d_model, users, expected):
    monkeypatch.setattr(os, "environ", {VARIABLE: users} if users else {})
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setattr(cpu, "_claimed", claimed)
    cpu.choose_kernels_for_decoding(d_model)
    assert os.environ.get(VARIABLE) == expected


@pytest.mark.parametrize("command", [["translate"], ["serve", "--port=0"]], ids=lambda x: x[0])
def test_the_choice_is_made_before_tensorflow_loads(trained_run, command):
    name, *flags = command
    arguments = [f"trainers.{name}", f"--model_dir={trained_run}", "--engine=tensorflow", *flags]
    done = subprocess.run(
        [sys.executable, "-c", UNTIL_TENSORFLOW, *arguments],
        input=b"Text\n",
        env={key: value for key, value in os.environ.items() if key != VARIABLE},
        capture_output=True,
        timeout=120,
    )
    assert done.stdout == b"0\n", done.stderr
