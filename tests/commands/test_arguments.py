"""Which value of a flag counts, where the command line and flagfiles give several."""

import pytest

from tfm_paper import UserError
from trainers import command, evaluate, train, translate

FILES = {
    "one": "# A recipe.\n--train_file=a\n\n--seed=1\n--valid_file=v",
    "two": "--train_file=b\n--columns=1,2\n--train_file=c\n--columns=2,1",
    "outer": "--flagfile=two\n--train_file=d",
    "loop": "--flagfile=loop",
}


@pytest.fixture(autouse=True)
def flagfiles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, "utf-16", newline="\r\n")  # As PowerShell writes them.


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("--train_file=x", "train_file", "x"),
        ("--train_file=x -train_file y", "train_file", ("x", "y")),
        ("--flagfile=one --train_file=x", "train_file", "x"),
        ("--train_file=x --flagfile one --train_file=y", "train_file", ("x", "y")),
        ("--flagfile=one --flagfile=two", "train_file", ("b", "c")),
        ("--flagfile=one --flagfile=two", "valid_file", "v"),
        ("--flagfile=outer", "train_file", "d"),
        ("--flagfile=two --columns=3,4", "columns", "3,4"),
        ("--flagfile=one --train_file=", "train_file", ""),
        ("--test_file=x --test_file=y", "test_file", ("x", "y")),
        ("--seed=2 --seed=3", "seed", 3),
        ("--flagfile=one --seed=2", "seed", 2),
        ("--seed=2 --flagfile=one", "seed", 1),
        ("--model_dir=x --model_dir=y", "model_dir", "y"),
    ],
)
def test_files_add_up_in_one_place_and_else_the_last_wins(line, name, value):
    assert command.parse(train.GROUPS, line.split())[name] == value


@pytest.mark.parametrize(
    ("group", "line", "message"),
    [
        (translate.Options, "--input=a --input=b", "--input takes one file.* a and b"),
        (translate.Protection, "--glossary=a --glossary=b", "--glossary takes one file"),
        (evaluate.EvaluateFlags, "--hypothesis=a --hypothesis=b", "--hypothesis takes one file"),
        (translate.Options, "--flagfile=loop", "does not include itself"),
        (translate.Options, "--flagfile", "must name a file"),
    ],
)
def test_a_file_is_never_dropped_in_silence(group, line, message):
    with pytest.raises(UserError, match=message):
        command.parse([group], line.split())
