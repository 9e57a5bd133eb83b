"""Someone else's run is data: no code inside it runs unless the user says so."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tfm_paper import Config, UserError
from tfm_paper.runs import trust
from trainers.__main__ import COMMANDS

FROZEN = Path(__file__).parents[1] / "promises/format_1/stopped"
THEIRS = """
open("it_ran", "w").close()
from tfm_paper.layers import Attention
class Theirs(Attention): ...
"""
FLAGS = {"evaluate": ["--source=text", "--reference=text"], "explain": ["--text=a"]}
FLAGS["score"] = ["--source=text", "--target=text"]


@pytest.fixture
def theirs(tmp_path, monkeypatch):
    """Makes `run`, whose attention is `name`, with the class in each of `files`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("text").write_text("我爱你\n")

    def make(name, *files):
        shutil.copytree(FROZEN, "run")
        settings = json.loads(Path("run/config.json").read_text())
        Path("run/config.json").write_text(json.dumps(settings | {"attention": name}))
        for file in map(Path, files):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(THEIRS)
        return Config.for_run("run")

    return make


@pytest.mark.parametrize("command", [*sorted(COMMANDS.keys() - {"convert"}), "fine-tune"])
def test_every_command_refuses_and_says_how_to_allow_it(theirs, cli, command):
    theirs("run.extra:Theirs", "run/extra.py")
    if command == "fine-tune":
        done = cli("train", "--model_dir=child", "--init_from=run")
    else:
        done = cli(command, "--model_dir=run", *FLAGS.get(command, []))
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "run/extra.py" in done.stderr and "--trust_code" in done.stderr
    assert not Path("it_ran").exists()


@pytest.mark.slow
def test_with_the_flag_a_class_is_found_in_the_run(theirs, cli):
    theirs("extra:Theirs", "run/extra.py")
    done = cli("translate", "--model_dir=run", "--input=text", "--trust_code")
    assert (done.returncode, done.stdout.count("\n"), Path("it_ran").exists()) == (0, 1, True)


@pytest.mark.parametrize(
    ("name", "file", "on_the_path"),
    [
        ("run.extra.Theirs", "run/extra.py", "."),
        ("run:Theirs", "run/__init__.py", "."),
        ("run.a.b.extra:Theirs", "run/a/b/extra.py", "."),
        ("run.absent:Theirs", "run/__init__.py", "."),
        ("extra:Theirs", "run/extra.py", "run"),
        ("link.extra:Theirs", "run/extra.py", "."),
    ],
)
def test_any_way_into_the_run_is_refused(theirs, monkeypatch, name, file, on_the_path):
    config = theirs(name, file)
    Path("link").symlink_to("run")
    monkeypatch.syspath_prepend(on_the_path)
    with pytest.raises(UserError, match="--trust_code"):
        trust.check_classes(config)
    assert not Path("it_ran").exists()


def test_a_class_outside_the_run_or_already_imported_passes(theirs, monkeypatch):
    config = theirs("extra:Theirs", "extra.py", "run/extra.py")
    trust.check_classes(config)
    monkeypatch.syspath_prepend("run")
    with pytest.raises(UserError):
        trust.check_classes(config)
    monkeypatch.setitem(sys.modules, "extra", sys)
    trust.check_classes(config)
