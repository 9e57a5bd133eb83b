"""The record of a run: `metrics.jsonl` and TensorBoard's events, with each step in them once."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence

import tensorflow as tf

from tfm_paper import storage
from tfm_paper.run_dir import RunDir


class Journal:
    def __init__(self, run: RunDir, mark: Mapping[str, int]) -> None:
        """Continues from a checkpoint's `mark`. What was written after it will be written again."""
        self._run = run
        for name, size in self._sizes().items():
            path = os.path.join(run.path, name)
            if name not in mark:
                storage.remove(path)
            elif size > mark[name]:
                storage.write(path, storage.read(path)[: mark[name]])
        self._writer = tf.summary.create_file_writer(run.logs)

    def mark(self) -> dict[str, int]:
        """Returns how long each file of the record is now."""
        return self._sizes()

    def write(self, group: str, step: int, row: Mapping[str, float | None]) -> None:
        """Adds a row of the "train" or "valid" group to both records."""
        prefix = "" if group == "train" else f"{group}_"
        named = {prefix + name: value for name, value in row.items()}
        with storage.open_file(self._run.metrics, "a") as file:
            file.write(f"{json.dumps({'step': step} | named)}\n".encode())
        with self.tensorboard():
            for name, value in row.items():
                if value is not None and name not in ("target_tokens", "tokens", "sentences"):
                    tf.summary.scalar(f"{group}/{name}", value, step)

    def write_samples(self, step: int, samples: Sequence[tuple[str, str, str]]) -> None:
        """Shows (source, reference, translation) under TensorBoard's text tab."""
        labels = ("source:     ", "reference:  ", "translation:")
        # TensorBoard reads Markdown. In an indented block, markup in a sentence stays text.
        blocks = (
            "\n".join(
                f"    {label} {' '.join(text.split())}"
                for label, text in zip(labels, sample, strict=True)
            )
            for sample in samples
        )
        with self.tensorboard():
            tf.summary.text("valid/samples", "\n\n".join(blocks), step)

    @contextlib.contextmanager
    def tensorboard(self) -> Iterator[None]:
        try:
            with self._writer.as_default():
                yield
            self._writer.flush()
        except tf.errors.ResourceExhaustedError as error:  # TensorFlow's name for a full disk.
            raise OSError(error.message) from error

    def close(self) -> None:
        with contextlib.suppress(tf.errors.OpError):  # A failed write has been reported.
            self._writer.close()

    def _sizes(self) -> dict[str, int]:
        events = (
            n for n in storage.list_dir(self._run.logs) if n.startswith("events.out.tfevents")
        )
        paths = [self._run.metrics, *(os.path.join(self._run.logs, name) for name in events)]
        return {
            path.removeprefix(self._run.path).lstrip("/"): storage.size(path)
            for path in paths
            if storage.exists(path)
        }
