"""What the training peers share: the batches, the recipe and the loop.

Each runs as `python -m benchmarks.peers.NAME MODEL_DIR BATCHES.npz`, and prints a row for every
step in the form of our `metrics.jsonl`.
"""

import json
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from tfm_paper.config import Config
from tfm_paper.text.tokenizer import Tokenizer

# Takes padded ids [sentences, length] of the source, the decoder's input and the target.
# Updates the weights, waits for the device, and returns the loss.
Step = Callable[[np.ndarray, np.ndarray, np.ndarray], float]
Pair = tuple[np.ndarray, np.ndarray]

# A schedule costs nothing, so the peers do without one. The rest is the paper's Adam.
LEARNING_RATE = 1e-4
BETA_1, BETA_2, EPSILON = 0.9, 0.98, 1e-9


def save_batches(path: Path, batches: Iterable[Pair]) -> None:
    np.savez(path, *(side for batch in batches for side in batch))


def load_batches(path: Path) -> list[Pair]:
    with np.load(path) as file:
        sides = [file[name] for name in file.files]
    return list(zip(sides[::2], sides[1::2], strict=True))


def train(build_step: Callable[[Config], Step]) -> None:
    """Takes one step on each of the batches that the command line names."""
    model_dir, batches = sys.argv[1:]
    step = build_step(Config.for_run(model_dir))
    total = 0
    for number, (source, target) in enumerate(load_batches(Path(batches)), start=1):
        start = time.perf_counter()
        shifted = np.pad(target[:, :-1], [(0, 0), (1, 0)], constant_values=Tokenizer.BOS)
        loss = step(source, np.where(target == Tokenizer.PAD, Tokenizer.PAD, shifted), target)
        tokens = int(np.sum(target != Tokenizer.PAD))
        total += tokens
        rate = tokens / (time.perf_counter() - start)
        row = {"step": number, "loss": loss, "target_tokens": total}
        print(json.dumps(row | {"target_tokens_per_second": rate}), flush=True)
