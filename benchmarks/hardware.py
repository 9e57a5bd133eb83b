"""Checks training on this machine's accelerators against its CPU, in about five minutes.

    python -m benchmarks.hardware

It needs no corpus and no network. Paste all that it prints into a bug report.
"""

import argparse
import importlib.metadata
import json
import logging
import multiprocessing
import platform
import resource
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tfm_paper
from benchmarks.comparison import report
from tfm_paper import Config, cpu
from tfm_paper.training import tpu_runtime
from trainers import console

Settings = dict[str, Any]

_PACKAGES = ("tfm-paper", "tensorflow", "tensorflow-tpu", "libtpu", "tensorflow-text", "keras")
# Without dropout, every device must make the same updates.
_SMALL: Settings = {
    "num_layers": 2,
    "dropout": 0,
    "train_steps": 30,
    "warmup_steps": 60,
    "log_every": 1,
}
_SMALL |= {"learning_rate_scale": 0.3, "beam_size": 1}
_TOLERANCE = {"float32": 0.02}  # GPUs and TPUs multiply float32 with fewer bits.
_MIXED_TOLERANCE = 0.1
_LENGTH = 32  # Of the random sentences that are timed.


class Machine(NamedTuple):
    devices: str
    settings: Settings  # Those that train on them.
    mixed: str  # Their mixed precision.
    preset: str  # A model that is worth timing there.


def find_devices() -> Machine:
    if any(importlib.metadata.distributions(name="tensorflow-tpu")):
        tpu_runtime.select_pjrt()
    import tensorflow as tf

    if tpus := tf.config.list_physical_devices("TPU"):
        return Machine(f"{len(tpus)} x TPU core", {"strategy": "tpu"}, "mixed_bfloat16", "base")
    if gpus := tf.config.list_physical_devices("GPU"):
        details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        ampere = all(own.get("compute_capability", (0,)) >= (8,) for own in details)
        names = ", ".join(own.get("device_name", "a GPU") for own in details)
        return Machine(names, {}, "mixed_bfloat16" if ampere else "mixed_float16", "base")
    return Machine(
        "no accelerator, so 2 logical CPUs", {"cpu_replicas": 2}, "mixed_bfloat16", "tiny"
    )


def losses(settings: Settings) -> list[float]:
    """Trains the demo as a user would, up to the export. The last loss is validation's."""
    with tempfile.TemporaryDirectory() as folder:
        result = tfm_paper.train(Config(model_dir=folder, **_SMALL | settings))
        rows = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
        assert result and result.valid_loss
        return [*(row["loss"] for row in rows if "loss" in row), result.valid_loss]


def speed(settings: Settings) -> list[str]:
    """Times the step on full batches of random ids. Returns micro-batches, tokens/s and memory."""
    if settings.get("strategy") == "tpu":
        tpu_runtime.select_pjrt()
    cpu.prefer_onednn()
    cpu.keep_freed_memory()
    import tensorflow as tf

    from tfm_paper.data.pipeline import Batch
    from tfm_paper.training import devices
    from tfm_paper.training.distributed_step import DistributedStep, FixedShapeStep

    class Vocabulary(list):  # All that the step asks of a tokenizer.
        frozen_ids = ()

    config = Config(dataset="wmt14", **settings)
    shape = config.batch_tokens // _LENGTH, _LENGTH
    with devices.workers(config, is_chief=True) as workers:
        ids = tf.constant(np.random.default_rng(0).integers(4, config.vocab_size, shape), tf.int32)
        vocabulary: Any = Vocabulary(range(config.vocab_size))
        parts = config, vocabulary, workers.strategy
        if config.fixed_shapes:
            step: DistributedStep = FixedShapeStep(*parts, [_LENGTH], True, workers.gpu_memory)
        else:
            step = DistributedStep(*parts, workers.gpu_memory)
        for count in (2, 10):  # The first call compiles.
            started = time.perf_counter()
            updates = step([Batch(ids, ids, None)] * count, 1, [1e-5] * count)
    rate = sum(update.tokens for update in updates) / (time.perf_counter() - started)
    if workers.gpu_memory:
        peak = tf.config.experimental.get_memory_info("GPU:0")["peak"]
        memory = f"{peak / 2**30:.1f} of {workers.gpu_memory / 2**30:.1f} GB"
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        memory = f"{peak / (2**30 if sys.platform == 'darwin' else 2**20):.1f} GB of the host's"
    return [str(step.micro_batches), f"{rate:,.0f}", memory]


def alone(work: Callable[..., Any], *arguments: Any) -> Any:
    """TensorFlow fixes a process's devices at its first op, so each trial has its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_quietly, work, *arguments).result()


def _quietly(work: Callable[..., Any], *arguments: Any) -> Any:
    with console.configure_output():
        logging.getLogger("tfm_paper").setLevel(logging.WARNING)
        return work(*arguments)


def versions() -> str:
    installed = {
        own.name.replace("_", "-"): own.version for own in importlib.metadata.distributions()
    }
    found = [f"{name} {installed[name]}" for name in _PACKAGES if name in installed]
    return ", ".join([platform.platform(), f"Python {platform.python_version()}", *found])


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(versions(), flush=True)
    machine = alone(find_devices)
    print(f"Devices: {machine.devices}; {cpu.cores()} cores\n", flush=True)
    on_tpu = machine.settings.get("strategy") == "tpu"
    trials = [("float32", on_tpu), (machine.mixed, on_tpu)]
    trials += [] if on_tpu else [(machine.mixed, True)]
    expected: dict[bool, list[float]] = {}
    rows, failed = [], False
    for precision, xla in trials:
        print(f"Trying {precision}{' with XLA' * xla}.", file=sys.stderr, flush=True)
        settings, cells = machine.settings | {"precision": precision, "xla": xla}, []
        try:
            if xla not in expected:  # XLA's batches are packed, and so are others.
                expected[xla] = alone(losses, {"cpu_replicas": 1, "xla": xla})
            gap = np.abs(np.subtract(alone(losses, settings), expected[xla])).max()
            agrees = gap <= _TOLERANCE.get(precision, _MIXED_TOLERANCE)
            cells.append(f"{gap:.4f}, {'agrees' if agrees else 'DIFFERS'}")
            if precision == machine.mixed:
                cells += alone(speed, settings | {"preset": machine.preset})
        except Exception:  # Whatever it is, it is what the report is for.
            traceback.print_exc(file=sys.stdout)
            agrees = False
            cells.append("FAILED")
        failed |= not agrees
        rows.append([f"{precision}{', XLA' * xla}", *cells, *[""] * (4 - len(cells))])
    header = ["Step", "Loss against the CPU's", "Micro-batches", "Target tokens/s", "Peak memory"]
    note = (
        f"The first column of figures is the largest gap in {_SMALL['train_steps']} updates and a "
        f"validation. The others are of `--preset={machine.preset}`."
    )
    print(report.section("Training", header, rows, note))
    sys.exit(failed)


if __name__ == "__main__":
    main()
