"""Trains OpenNMT-tf by its own command line, on a prepared run's pairs and vocabulary."""

import contextlib
import json
import subprocess
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.peers.environments import Environment
from tfm_paper.config import Config
from tfm_paper.data.prepare import PreparedData
from tfm_paper.data.shards import read_shard
from tfm_paper.text.tokenizer import Tokenizer

_MODEL = Path(__file__).parents[1] / "peers" / "opennmt_transformer.py"
_D_MODEL = 128  # The width of the model in opennmt_transformer.py.
_AVERAGED = 8  # Checkpoints, as its `--auto_config` has it.


class OpenNMTRun:
    """A training run with `--auto_config`, its recommended settings, scaled to minutes on a CPU.

    Those settings are for days on GPUs: 8,000 steps of warm-up, at 25,000 tokens each. Here they
    get the batch of our own run, a warm-up that it can finish, and half the recommended learning
    rate. With the full rate it learnt far more slowly, and with a quarter of it and a shorter
    warm-up it ended lower. It also gets our search.
    """

    def __init__(
        self, environment: Environment, folder: Path, config: Config, data: PreparedData
    ) -> None:
        self._environment = environment
        self._folder = folder
        self._tokenizer = data.tokenizer
        folder.mkdir()
        self._write_corpus(data)
        settings = {
            "model_dir": "model",
            "data": {
                "train_features_file": "train.source",
                "train_labels_file": "train.target",
                "source_vocabulary": "vocabulary",
                "target_vocabulary": "vocabulary",
            },
            "params": {
                "learning_rate": 1.0,
                "decay_params": {"model_dim": _D_MODEL, "warmup_steps": 1_000},
                "beam_width": config.beam_size,
                "length_penalty": config.alpha,
            },
            "train": {
                "batch_size": config.batch_tokens,
                "effective_batch_size": None,
                "save_checkpoints_steps": 100,
                "keep_checkpoint_max": 10_000,
                "sample_buffer_size": 100_000,  # The pairs are shuffled already.
            },
        }
        (folder / "config.yml").write_text(json.dumps(settings))

    def train(self, minutes: float) -> dict[Path, float]:
        """Trains for so long. Returns each checkpoint, in order, with the minutes that it took."""
        started = time.time()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._run("train", seconds=60 * minutes)
        indexes = sorted(self._folder.glob("model/ckpt-*.index"), key=lambda p: p.stat().st_mtime)
        return {path.with_suffix(""): (path.stat().st_mtime - started) / 60 for path in indexes}

    def average(self, checkpoints: Sequence[Path]) -> Path:
        """Averages the last few of these checkpoints, as it does when a run ends with them."""
        # Its command averages what the index of checkpoints lists.
        index = [f'model_checkpoint_path: "{checkpoints[-1].name}"']
        index += [f'all_model_checkpoint_paths: "{path.name}"' for path in checkpoints]
        (self._folder / "model" / "checkpoint").write_text("\n".join(index))
        output = self._folder / f"average-{checkpoints[-1].name}"
        self._run("average_checkpoints", f"--output_dir={output}", f"--max_count={_AVERAGED}")
        return output

    def translate(self, checkpoint: Path) -> list[str]:
        """Returns a checkpoint's translations of the validation set."""
        files = ["--features_file=valid.source", "--predictions_file=valid.output"]
        self._run(f"--checkpoint_path={checkpoint}", "infer", *files)
        lines = (self._folder / "valid.output").read_text().splitlines()
        ids = ([int(token) for token in line.split() if token.isdecimal()] for line in lines)
        return [self._tokenizer.decode(row) for row in ids]

    def _write_corpus(self, data: PreparedData) -> None:
        """Writes text in which each word is the id of one of our pieces."""

        def write(name: str, sentences: Iterable[Sequence[int]]) -> None:
            with (self._folder / name).open("a") as file:
                file.writelines(" ".join(map(str, ids[:-1])) + "\n" for ids in sentences)  # No EOS.

        for path in data.shards:
            sources, targets = zip(*read_shard(path).rows(), strict=True)
            write("train.source", sources)
            write("train.target", targets)
        write("valid.source", (data.tokenizer.encode(source) for source, _ in data.valid))
        ids = range(Tokenizer.EOS + 1, len(data.tokenizer))
        words = ["<blank>", "<s>", "</s>", *map(str, ids)]
        (self._folder / "vocabulary").write_text("".join(f"{word}\n" for word in words))

    def _run(self, *arguments: str, seconds: float | None = None) -> None:
        command = [str(self._environment.python), "-m", "opennmt.bin.main", f"--model={_MODEL}"]
        command += ["--config", "config.yml", "--auto_config", *arguments]
        with (self._folder / "log.txt").open("a") as log:
            subprocess.run(
                command,
                cwd=self._folder,
                env=self._environment.variables,
                stdout=log,
                stderr=log,
                timeout=seconds,
                check=True,
            )
