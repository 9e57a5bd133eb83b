"""Training: our `train` and three peers, on the same batches in the same order."""

import contextlib
import itertools
import json
import shutil
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.comparison import arithmetic, report
from benchmarks.comparison.process import Process
from benchmarks.peers import environments, training
from tfm_paper.config import Config
from tfm_paper.data.pipeline import training_batches
from tfm_paper.runs.setup import prepare_run
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.tokenizer import Tokenizer

_WARM_UP = {"tiny": 10, "base": 2}  # Steps before the first round.
_STEPS = {"tiny": 24, "base": 3}  # In a round.
_OURS = "**`train`**"


def compare(config: Config, peers: Path, rounds: int) -> str:
    """Returns the table for the model of `config`, whose folder is new."""
    ends = [_WARM_UP[config.preset] + n * _STEPS[config.preset] for n in range(rounds + 1)]
    folder = Path(config.model_dir)
    batches = _save_batches(config, folder / "batches.npz", count=ends[-1] + 10)
    tokens = np.cumsum(
        [(0, 0), *([np.sum(side != Tokenizer.PAD) for side in b] for b in batches)], axis=0
    )

    run = RunDir(shutil.copytree(folder, f"{folder}-ours"))
    ours = our_command(run)
    ours += [f"--{name}={len(batches)}" for name in ("train_steps", "checkpoint_every")]
    contenders = {_OURS: (environments.ours(), ours, Path(run.metrics))}
    for name, module, environment in (
        ("PyTorch", "train_torch", environments.torch(peers)),
        ("OpenNMT-tf", "train_opennmt", environments.opennmt(peers)),
        ("keras-nlp", "train_keras_nlp", environments.peer()),
    ):
        command = [f"benchmarks.peers.{module}", str(folder), str(folder / "batches.npz")]
        contenders[name] = (environment, command, folder / f"{module}.jsonl")

    def train_until(name: str, step: int) -> float:
        process, metrics = processes[name], contenders[name][2]

        def train() -> None:  # The count of tokens shows that the batches were the same.
            row = wait_for(process, metrics, step)
            if row["target_tokens"] != tokens[step, 1] or not np.isfinite(row["loss"]):
                raise RuntimeError(f"{metrics} has {row} after {tokens[step, 1]} tokens.")

        return process.turn(train)

    processes, results, limits = {}, {}, []
    with contextlib.ExitStack() as stack:
        for name, (environment, command, metrics) in contenders.items():
            rows = stack.enter_context(open(folder / "stdout" if name == _OURS else metrics, "wb"))
            process = Process(environment, command, rows)
            processes[name] = stack.enter_context(contextlib.closing(process))
            results[name] = report.Result(name, train_until(name, 1))
            train_until(name, ends[0])
        for first, last in itertools.pairwise(ends):
            source, target = map(int, tokens[last] - tokens[first])
            for name, result in results.items():
                result.rates.append(target / train_until(name, last))
            flops = arithmetic.training_flops(config, source, target)
            limits.append(target * arithmetic.flops_per_second() / flops)
        for name, result in results.items():
            result.peak_bytes = processes[name].finish()
    return _table(config, list(results.values()), limits)


def our_command(run: RunDir) -> list[str]:
    """Trains a prepared run, with the settings that it has saved."""
    return ["trainers.train", f"--model_dir={run.path}", "--log_every=1"]


def _save_batches(config: Config, path: Path, count: int) -> list[training.Pair]:
    """Writes the settings and the first batches of a run, for the peers."""
    shards = prepare_run(config).shards
    dataset = training_batches(shards, config.batch_tokens, config.seed)
    batches = [(batch.source, batch.target) for batch in dataset.take(count).as_numpy_iterator()]
    training.save_batches(path, batches)
    return batches


def wait_for(process: Process, metrics: Path, step: int) -> dict[str, float]:
    """Returns the row of `step`, once it is logged."""
    size = 0
    while True:
        if metrics.exists() and size != (size := metrics.stat().st_size):
            for row in map(json.loads, metrics.read_text().split("\n")[:-1]):
                if row["step"] == step and "target_tokens" in row:
                    return row
        process.check_alive()
        time.sleep(0.01)


def _table(config: Config, results: Sequence[report.Result], limits: Sequence[float]) -> str:
    def share(result: report.Result) -> str:
        return f"{statistics.median(np.divide(result.rates, limits)):.0%}"

    ours = results[0]
    return report.section(
        f"Training, {config.preset}",
        ["", "Target tokens a second", "Ours ÷ it", "Of the limit", "Memory", "First step"],
        [
            [
                r.name,
                report.rate(r),
                "" if r is ours else report.ratio(ours, r),
                share(r),
                *report.costs(r),
            ]
            for r in results
        ],
        f"Batches of {config.batch_tokens:,} tokens. The limit, the matrix products alone at the "
        f"machine's best rate, is {statistics.median(limits):,.0f} target tokens a second.",
    )
