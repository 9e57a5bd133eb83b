"""Decoding: our `translate` with each engine, OpenNMT-tf, and CTranslate2 called directly."""

import contextlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from benchmarks.comparison import report
from benchmarks.comparison.process import Process
from benchmarks.comparison.weights import save_clockwork
from benchmarks.peers import environments
from benchmarks.peers.decoding import STEPS
from tfm_paper.config import Config
from tfm_paper.export.ctranslate2 import export_ctranslate2
from tfm_paper.runs.setup import prepare_run
from tfm_paper.runs.trained_run import TrainedRun

BATCH = 32
SOURCE_PIECES = 13  # The commonest length in Multi30k.
# Requests in a round, so that the fastest contender works for a good part of a second.
_REQUESTS = {"tiny": {BATCH: 6, 1: 24}, "base": {BATCH: 2, 1: 6}}

_OURS = "**`translate`**"
_OURS_IN_TENSORFLOW = "`translate --engine=tensorflow`"
_OURS_INT8 = "**`translate --engine=ctranslate2`**, int8"
_DIRECT_INT8 = "CTranslate2, int8"


def compare(config: Config, peers: Path, rounds: int) -> str:
    """Returns the table for the model of `config`, whose folder is new."""
    sources = _sources(config)
    save_clockwork(config)
    export_ctranslate2(TrainedRun.open(config.model_dir))
    int8 = Config.for_run(shutil.copytree(config.model_dir, f"{config.model_dir}-int8"))
    export_ctranslate2(TrainedRun.open(int8.model_dir), quantization="int8")

    ours = ["trainers.translate", f"--batch_size={BATCH}", "--nosplit_sentences"]
    ours += ["--nostop_loops", "--model_dir"]  # The clockwork model's every answer is a loop.
    direct = "benchmarks.peers.translate_ctranslate2"
    opennmt = ["benchmarks.peers.translate_opennmt", config.model_dir]
    contenders = {
        _OURS: (environments.ours(), [*ours, config.model_dir]),
        "CTranslate2, float32": (environments.peer(), [direct, config.model_dir]),
        _OURS_IN_TENSORFLOW: (
            environments.ours(),
            [*ours, config.model_dir, "--engine=tensorflow"],
        ),
        "OpenNMT-tf": (environments.opennmt(peers), opennmt),
        _OURS_INT8: (environments.ours(), [*ours, int8.model_dir, "--engine=ctranslate2"]),
        _DIRECT_INT8: (environments.peer(), [direct, int8.model_dir]),
    }
    results: dict[int, dict[str, report.Result]] = {BATCH: {}, 1: {}}
    with contextlib.ExitStack() as stack:
        processes = {}
        for name, contender in contenders.items():
            process = processes[name] = stack.enter_context(contextlib.closing(Process(*contender)))
            seconds = _time(name, process, sources[:1], requests=1)
            _time(name, process, sources[:1], requests=4)  # Warms up.
            _time(name, process, sources, requests=2)
            for by_name in results.values():
                by_name[name] = report.Result(name, seconds)
        for _ in range(rounds):
            for size, requests in _REQUESTS[config.preset].items():
                seconds_of = dict.fromkeys(processes, 0.0)
                for _ in range(2):  # Short turns, so that a drift of the machine meets them all.
                    for name, process in processes.items():
                        seconds_of[name] += _time(name, process, sources[:size], requests // 2)
                for name, seconds in seconds_of.items():
                    results[size][name].rates.append(requests * size * STEPS / seconds)
        for name, process in processes.items():
            results[BATCH][name].peak_bytes = process.finish()
    return _table(config, results[BATCH], results[1])


def _sources(config: Config) -> list[str]:
    """Returns a batch of real sentences that are all of one length."""
    data = prepare_run(config)
    sources = [s for s, _ in data.valid if len(data.tokenizer.encode(s)[:-1]) == SOURCE_PIECES]
    return sources[:BATCH]


def _time(name: str, process: Process, lines: Sequence[str], requests: int) -> float:
    def ask() -> None:
        for _ in range(requests):
            words = {len(answer.split()) for answer in process.ask(lines)}
            if "`translate" in name and words != {STEPS - 1}:  # A peer checks itself.
                raise RuntimeError(f"{name} wrote {sorted(words)} pieces, and not {STEPS - 1}.")

    return process.turn(ask)


def _table(
    config: Config, batched: dict[str, report.Result], single: dict[str, report.Result]
) -> str:
    def speed(results: dict[str, report.Result], name: str) -> list[str]:
        ours = _OURS_INT8 if name in (_OURS_INT8, _DIRECT_INT8) else _OURS
        ratio = "" if name == ours else report.ratio(results[ours], results[name])
        return [report.rate(results[name]), ratio]

    return report.section(
        f"Decoding, {config.preset}",
        ["", f"Batches of {BATCH}", "Ours ÷ it", "Single", "Ours ÷ it", "Memory", "First line"],
        [
            [name, *speed(batched, name), *speed(single, name), *report.costs(result)]
            for name, result in batched.items()
        ],
        f"Tokens a second with a beam of {config.beam_size}. "
        "Each ratio is of the bold row above it.",
    )
