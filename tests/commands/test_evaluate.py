"""`evaluate`'s intervals and paired test, against sacreBLEU's own command."""

import json
import random
import re
import subprocess
import sys

import pytest


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, draw = tmp_path_factory.mktemp("systems"), random.Random(0)
    words = ["the", "a", "dog", "cat", "sees", "runs", "home", "fast"]
    sentences = [draw.choices(words, k=draw.randint(5, 12)) for _ in range(80)]
    for name, errors in {"reference": 0, "good": 0.1, "near": 0.12, "bad": 0.4}.items():
        lines = (" ".join("x" if draw.random() < errors else w for w in s) for s in sentences)
        (folder / name).write_text("\n".join(lines) + "\n")
    return folder


def evaluate(cli, folder, *flags):
    return cli("evaluate", "--hypothesis=good", "--reference=reference", *flags, cwd=folder)


def test_intervals_and_p_values_are_sacrebleus(cli, folder):
    flags = ["reference", "-i", "near", "good", "--paired-bs", "-m", "bleu", "chrf", "-f", "text"]
    command = [sys.executable, "-m", "sacrebleu", *flags, "--width=4"]
    table = subprocess.check_output(command, cwd=folder, encoding="utf-8")
    ours = json.loads(evaluate(cli, folder, "--baseline=near", "--json").stdout)
    metrics = ("bleu", "chrf")
    assert re.findall(r"([\d.]+) \([\d.]+ ± ([\d.]+)\)", table) == [
        (f"{system[name]:.4f}", f"{system[f'{name}_interval']:.4f}")
        for system in (ours["baseline"], ours)
        for name in metrics
    ]
    assert re.findall(r"\(p = ([\d.]+)", table) == [f"{ours[f'{n}_p_value']:.4f}" for n in metrics]


@pytest.mark.parametrize(
    ("baseline", "verdict"), [("bad", "p = 0.001: significant"), ("good", "p = 1.000: not")]
)
def test_the_verdict_comes_with_the_signature(cli, folder, baseline, verdict):
    printed = evaluate(cli, folder, f"--baseline={baseline}").stdout
    assert printed.count(verdict) == 2
    assert "±" in printed
    assert "|tok:13a|" in printed


def test_a_baseline_of_another_length_is_refused(cli, folder):
    done = cli(
        "evaluate",
        "--hypothesis=good",
        "--reference=reference",
        "--baseline=-",
        cwd=folder,
        stdin=b"a",
    )
    assert done.returncode == 2
    assert "has 1 lines, and reference has 80" in done.stderr


def test_a_run_keeps_spans_and_terms_unless_it_is_told_not_to(cli, trained_run, tmp_path):
    (tmp_path / "source").write_text("我爱{name}。\n他是<b>猫</b>。\n", "utf-8")
    (tmp_path / "terms.csv").write_text("猫,moggy\n", "utf-8")
    flags = f"--model_dir={trained_run}", "--glossary=terms.csv"
    cli("translate", *flags, "--input=source", "--output=ours", cwd=tmp_path)
    assert re.search(r"\{name\}.*\n.*\b[Mm]oggy\b", (tmp_path / "ours").read_text("utf-8"))

    flags += "--source=source", "--reference=ours"
    printed = cli("evaluate", *flags, cwd=tmp_path).stdout
    assert "100.00" in printed
    assert "emoji kept: 100.0%" in printed
    bare = cli("evaluate", *flags, "--noprotect", "--json", cwd=tmp_path).stdout
    assert json.loads(bare)["spans_kept"] == 0  # The demo's corpus has no markup.
