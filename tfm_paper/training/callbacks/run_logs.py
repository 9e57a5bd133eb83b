"""Writes a run's metrics to `metrics.jsonl` and to TensorBoard.

When a run resumes, entries from after its checkpoint are removed, so that no step is logged twice.
"""

import json
import os
import time

from tfm_paper.model import Transformer
from tfm_paper.runs.trainer_state import Metrics, TrainerState
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.training.callbacks import Callback
from tfm_paper.training.callbacks.tensorboard import EVENT_FILE, TensorBoard
from tfm_paper.training.validation import Validation

_SECONDS_BETWEEN_UPLOADS = 120  # On a bucket, each flush uploads the whole of a log again.


class RunLogs(Callback):
    """Appends each logged step and each validation to `metrics.jsonl` and to TensorBoard.

    Creating it first removes whatever was logged after the checkpoint that `state` comes from,
    since those steps are about to be repeated.
    """

    def __init__(self, run: RunDir, state: TrainerState, validation: Validation) -> None:
        self._run = run
        self._state = state
        self._first_step = state.step
        self._rewind()
        last_validated = max(state.valid_losses, default=None)
        self._tensorboard = TensorBoard(run.logs, validation, state.step, last_validated)
        self._unwritten_rows = ""
        self._last_flush = time.monotonic()

    def on_log(self, step: int, metrics: Metrics, model: Transformer) -> None:
        self._tensorboard.on_log(step, metrics, model)
        self._append({"step": step} | metrics)

    def on_validation(self, step: int, metrics: Metrics, model: Transformer) -> None:
        self._tensorboard.on_validation(step, metrics, model)
        self._append({"step": step} | {f"valid_{name}": v for name, v in metrics.items()})

    def flush(self) -> None:
        if self._unwritten_rows:
            with files.open_file(self._run.metrics, "a") as file:
                file.write(self._unwritten_rows.encode())
            self._unwritten_rows = ""
        self._tensorboard.flush()
        self._last_flush = time.monotonic()

    def close(self) -> None:
        self._tensorboard.close()

    def sizes(self) -> dict[str, int]:
        """Returns the size in bytes of each of the run's log files, by its path within the run."""
        run = self._run
        events = [name for name in files.list_dir(run.logs) if self._is_our_event_file(name)]
        paths = filter(files.exists, [run.metrics, *(os.path.join(run.logs, n) for n in events)])
        return {path.removeprefix(run.path).lstrip("/"): files.size(path) for path in paths}

    def _append(self, row: Metrics) -> None:
        self._unwritten_rows += f"{json.dumps(row)}\n"
        pause = _SECONDS_BETWEEN_UPLOADS if files.is_remote(self._run.path) else 0
        if time.monotonic() - self._last_flush >= pause:
            self.flush()

    def _rewind(self) -> None:
        """Cuts each log back to the size that it had when the checkpoint was saved."""
        saved_sizes = self._state.log_sizes
        for name, size in self.sizes().items():
            path = os.path.join(self._run.path, name)
            if name not in saved_sizes:
                files.remove(path)
            elif size > saved_sizes[name]:
                files.write(path, files.read(path)[: saved_sizes[name]])

    def _is_our_event_file(self, name: str) -> bool:
        """Whether this run wrote a TensorBoard event file, as opposed to a user having added it.

        It did if the checkpoint's state records the file's size, or if the file's name says that it
        was started at the checkpoint's step or later.
        """
        if f"logs/{name}" in self._state.log_sizes:
            return True
        match = EVENT_FILE.fullmatch(name)
        return match is not None and int(match[1]) >= self._first_step
