"""Kills a run on two replicas at random moments, and compares its end with an unbroken run's.

python -m benchmarks.interrupt
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import checkpoints
from tfm_paper.storage.run_dir import RunDir

KILLS, STEPS = 20, 120
# Dropout is on. Saves are so frequent that some kills land in one.
FLAGS = (
    f"--cpu_replicas=2 --train_steps={STEPS} --checkpoint_every=4 --log_every=1 --num_layers=1 "
    "--d_model=32 --d_ff=64 --batch_tokens=256 --warmup_steps=40 --beam_size=1"
).split()


def start(folder: Path) -> subprocess.Popen[bytes]:
    """Starts or resumes a run that learns to reverse lists of words."""
    command = [sys.executable, "-m", "trainers.train", f"--model_dir={folder}", *FLAGS]
    for split, count in (("train", 500), ("valid", 5)):
        path, chance = folder.parent / f"{split}.tsv", random.Random(split)
        rows = [chance.choices("abcdefgh", k=chance.randint(2, 12)) for _ in range(count)]
        path.write_text("".join(f"{' '.join(row)}\t{' '.join(row[::-1])}\n" for row in rows))
        command.append(f"--{split}_file={path}")
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def kill_after(folder: Path, step: int, seconds: float) -> None:
    """Starts the run, and kills it a moment after it has logged `step`."""
    metrics, row = folder / "metrics.jsonl", f'"step": {step},'
    with start(folder) as process:
        while (
            step
            and process.poll() is None
            and not (metrics.exists() and row in metrics.read_text())
        ):
            time.sleep(0.002)
        time.sleep(seconds)
        if process.poll() is not None:
            sys.exit(f"The run ended by itself, with status {process.returncode}.")
        process.kill()


def finish(folder: Path) -> tuple[list[dict[str, Any]], dict[str, bytes]]:
    """Returns the run's metrics without their timings, and its final weights."""
    if start(folder).wait():
        sys.exit("The run failed.")
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    weights = TrainedRun.open(folder).weights
    return (
        [row | {"target_tokens_per_second": None} for row in rows],
        {name: array.tobytes() for name, array in weights.items()},
    )


def main() -> None:
    chance = random.Random(0)
    moments = [(step, chance.uniform(0, 0.1)) for step in chance.sample(range(1, STEPS), KILLS - 2)]
    moments += [(0, chance.uniform(0, 3)), (STEPS, chance.uniform(0, 1))]  # Start-up, and export.
    with tempfile.TemporaryDirectory() as name:
        broken, unbroken = Path(name, "broken"), Path(name, "unbroken")
        for step, seconds in sorted(moments):
            kill_after(broken, step, seconds)
            saved = checkpoints.saved_steps(RunDir(broken))
            print(f"Killed {seconds:.3f} s after step {step}. Checkpoints: {saved}", flush=True)
        if finish(broken) != finish(unbroken):
            sys.exit("The runs differ.")
    print(f"After {KILLS} kills, every loss and every weight is that of the unbroken run.")


if __name__ == "__main__":
    main()
