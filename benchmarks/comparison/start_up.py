"""Start-up: how long our commands take to begin, against a bare import of TensorFlow."""

import contextlib
import shutil
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.comparison import report, training
from benchmarks.comparison.process import Process
from benchmarks.comparison.weights import save_clockwork
from benchmarks.peers import environments
from tfm_paper.config import Config
from tfm_paper.runs.setup import prepare_run
from tfm_paper.storage.run_dir import RunDir

_IMPORT = "`import tensorflow, tensorflow_text`"


def compare(config: Config, peers: Path, rounds: int) -> str:
    """Returns the table for the model of `config`, whose folder is new."""
    prepare_run(config)
    runs = [shutil.copytree(config.model_dir, f"{config.model_dir}-{n}") for n in range(rounds)]
    save_clockwork(config)
    translate = ["trainers.translate", f"--model_dir={config.model_dir}", "--nostop_loops"]
    seconds: dict[str, list[float]] = {}
    for run in map(RunDir, runs):
        for name, command, wait in (
            (_IMPORT, ["benchmarks.peers.bare_import"], _first_line),
            ("`translate`, to its first line", translate, _first_line),
            ("`translate --engine=tensorflow`", [*translate, "--engine=tensorflow"], _first_line),
            ("`train`, to its first step", training.our_command(run), _first_step(run)),
        ):
            seconds.setdefault(name, []).append(_time(command, wait))

    def row(name: str) -> list[str]:
        ratio = "" if name == _IMPORT else report.ratios(seconds[name], seconds[_IMPORT])
        return [name, f"{statistics.median(seconds[name]):.1f} s", ratio]

    header = ["", "Time", "÷ the import"]
    note = "`train` starts from prepared data."
    return report.section(f"Start-up, {config.preset}", header, [*map(row, seconds)], note)


def _time(command: Sequence[str], wait: Callable[[Process], object]) -> float:
    with contextlib.closing(Process(environments.ours(), command)) as process:
        return process.turn(lambda: wait(process))


def _first_line(process: Process) -> None:
    process.ask(["Two dogs play in the snow."])


def _first_step(run: RunDir) -> Callable[[Process], object]:
    return lambda process: training.wait_for(process, Path(run.metrics), step=1)
