"""Compares BLEU after so many minutes with OpenNMT-tf's: `python -m benchmarks.time_to_quality`."""

import dataclasses
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt

from benchmarks.comparison import report
from benchmarks.comparison.opennmt_run import OpenNMTRun
from benchmarks.peers import environments
from tfm_paper import Config, Translator, metrics
from tfm_paper.config.flags import Settings, setting
from tfm_paper.config.settings import CorpusConfig
from tfm_paper.data.prepare import PreparedData
from tfm_paper.runs.setup import prepare_run
from tfm_paper.storage import checkpoints
from tfm_paper.storage.run_dir import RunDir
from trainers import command

_OURS, _PEER = "tfm-paper, --preset=tuned", "OpenNMT-tf"
_OUR_SHARES = (0.1, 0.2, 0.35, 1.0)  # Of the minutes. Each is a run of its own.
_PEER_SHARES = (0.25, 0.5, 0.75, 1.0)  # Of one run.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    """Comparison."""

    minutes: float = setting(20.0, "The length of OpenNMT-tf's run, and of our longest.", least=1)
    output: str = setting("time_to_quality.png", "Where the plot goes.")
    runs_dir: str = setting("", "A new folder to keep the runs in. Default: they are deleted.")
    peers_dir: str = setting("", "Where OpenNMT-tf is installed. Default: the user's cache.")


class Point(NamedTuple):
    minutes: float  # From the start of the command until it had saved these weights.
    bleu: float


def compare(given: command.Given) -> None:
    """Trains us and OpenNMT-tf in turn on the CPU, and plots validation BLEU against minutes.

    Both get the same prepared pairs and vocabulary. Our rate falls to 0 at the end of a run, so
    each of our points is a whole run. It takes about three times --minutes.
    """
    options = Options(**{name: given.pop(name) for name in Options.names() if name in given})
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    peers = Path(options.peers_dir or environments.DEFAULT_ROOT).expanduser().absolute()
    opennmt = environments.opennmt(peers)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(options.runs_dir or temporary).absolute()
        config = Config(model_dir=folder / "prepared", preset="tuned", **given)
        data = prepare_run(config)
        config = Config.for_run(config.model_dir)  # With the corpus's languages.
        peer_run = OpenNMTRun(opennmt, folder / "opennmt", config, data)
        curves = {
            _OURS: [_our_point(config, data, share * options.minutes) for share in _OUR_SHARES],
            _PEER: _peer_points(peer_run, config, data, options.minutes),
        }
    print(_table(data.report.description, curves))
    plot(data.report.description, curves, options.output)


def _our_point(config: Config, data: PreparedData, minutes: float) -> Point:
    folder = Path(config.model_dir).with_name(f"ours-{minutes:g}")
    run = RunDir(shutil.copytree(config.model_dir, folder))
    flags = [f"--model_dir={run.path}", f"--max_minutes={minutes}"]
    started = time.time()
    subprocess.run(
        [sys.executable, "-m", "trainers.train", *flags],
        env=environments.ours().variables,
        stdout=sys.stderr,
        check=True,
    )
    saved = os.path.getmtime(checkpoints.newest_first(run)[0].path)
    # As for the peer, the bare model translates, with no help for sentences or markup.
    translator = Translator.load(run.path, protect=False)
    translations = translator.translate([source for source, _ in data.valid], split_sentences=False)
    return _point((saved - started) / 60, translations, config, data)


def _peer_points(
    run: OpenNMTRun, config: Config, data: PreparedData, minutes: float
) -> list[Point]:
    """Scores the peer at several times, by its last checkpoint or its average, if better."""
    times = run.train(minutes)
    points = []
    for share in _PEER_SHARES:
        saved = [path for path, taken in times.items() if taken <= share * minutes]
        translations = map(run.translate, [saved[-1], run.average(saved)])
        points.append(max(_point(times[saved[-1]], one, config, data) for one in translations))
    return points


def _point(minutes: float, translations: list[str], config: Config, data: PreparedData) -> Point:
    references = [target for _, target in data.valid]
    point = Point(minutes, metrics.score(translations, references, config.target_lang).bleu)
    print(f"{point.bleu:.2f} BLEU after {minutes:.1f} minutes.", file=sys.stderr)
    return point


def _table(corpus: str, curves: dict[str, list[Point]]) -> str:
    rows = [
        [name, f"{point.minutes:.1f}", f"{point.bleu:.2f}"]
        for name, points in curves.items()
        for point in points
    ]
    best = max(point.bleu for point in curves[_PEER])
    reached = next((point for point in curves[_OURS] if point.bleu >= best), None)
    when = f"after {reached.minutes:.1f} minutes" if reached else "in none of these runs"
    note = f"We reach {_PEER}'s best, {best:.2f}, {when}."
    return report.section(corpus, ["", "Minutes", "Validation BLEU"], rows, note)


def plot(corpus: str, curves: dict[str, list[Point]], path: str) -> None:
    figure, axes = plt.subplots(figsize=(4.4, 3.2), layout="constrained")
    for name, points in curves.items():
        axes.plot(*zip(*points, strict=True), marker="o", label=name)
    axes.axhline(max(point.bleu for point in curves[_PEER]), color="grey", linestyle=":")
    axes.set(title=corpus, xlabel="Minutes of training", ylabel="Validation BLEU", xlim=0)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    command.run(compare, Options, CorpusConfig)
