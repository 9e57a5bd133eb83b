import json

import numpy as np
import pytest

from tfm_paper import Config, checkpoints
from tfm_paper.config import ModelConfig
from tfm_paper.run_dir import RunDir
from tfm_paper.training.callbacks import validation


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """The settings of a very small run, which reverses lists of words."""
    folder, random = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0)
    settings = {}
    for split, count in (("train", 120), ("valid", 5)):
        rows = [random.choice(list("abcdefgh"), random.integers(2, 12)) for _ in range(count)]
        for side, order in (("source", 1), ("target", -1)):
            path = folder / f"{split}.{side}"
            path.write_text("".join(" ".join(row[::order]) + "\n" for row in rows))
            settings[f"{split}_{side}"] = str(path)
    return settings | {
        "num_layers": 1,
        "d_model": 16,
        "d_ff": 16,
        "num_heads": 2,
        "batch_tokens": 96,
        "warmup_steps": 12,
        "learning_rate_scale": 0.2,
        "log_every": 2,
        "checkpoint_every": 5,
        "beam_size": 1,
    }


@pytest.fixture(scope="module")
def shared_validation():
    """Lets a file's runs share the graphs that they validate with, which take seconds to trace.

    Those hold nothing of a run: each validation begins by loading the trainer's weights.
    """
    made, new = {}, validation.Validation

    def shared(config, tokenizer, pairs):
        judged = (config.checkpoint_every, config.label_smoothing, config.alpha, config.target_lang)
        key = (*ModelConfig.of(config).values(), *judged, tokenizer.serialized, *pairs)
        return made.setdefault(key, new(config, tokenizer, pairs))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(validation, "Validation", shared)
        yield


@pytest.fixture(scope="session")
def record():
    """Returns a run's rows of metrics without their timings, and its final weights."""

    def read(folder):
        rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
        for row in rows:
            row.pop("target_tokens_per_second", None)
        weights = checkpoints.trained_weights(RunDir(folder))
        return rows, {name: array.tobytes() for name, array in weights.items()}

    return read


@pytest.fixture(scope="session")
def config(small):
    return lambda folder, **given: Config.for_run(folder, **small | given)
