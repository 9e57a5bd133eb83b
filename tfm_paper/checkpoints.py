"""Checkpoints: arrays by name in `.npz` files, and a `state.json` that marks a finished save.

Nothing here loads TensorFlow. `tf.train.Checkpoint` is no option in any case: it silently leaves
out the layers that a Keras model holds in lists.
"""

import collections
import contextlib
import dataclasses
import io
import json
import logging
import os
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tfm_paper import storage
from tfm_paper.errors import UserError
from tfm_paper.run_dir import RunDir

log = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]


class DamagedCheckpoint(UserError):
    """A checkpoint that cannot be read, or whose checksums fail."""


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A folder with `weights.npz`, `state.json` and, for resuming, `optimizer.npz`."""

    path: str

    @classmethod
    def at(cls, run: RunDir, step: int) -> "Checkpoint":
        return cls(os.path.join(run.checkpoints, f"step-{step:08d}"))

    @property
    def _marker(self) -> str:
        return os.path.join(self.path, "state.json")

    def is_finished(self) -> bool:
        return storage.exists(self._marker)

    def save(self, state: dict[str, Any], **parts: Mapping[str, Any]) -> None:
        """Writes each part, then the marker. Whatever fails, no other checkpoint is touched."""
        try:
            storage.remove(self._marker)
            for part, arrays in parts.items():
                buffer = io.BytesIO()
                np.savez(buffer, **arrays)
                storage.write(os.path.join(self.path, f"{part}.npz"), buffer.getbuffer())
            self.write_state(state)
        except OSError as error:
            self.remove()
            raise UserError(
                f"Could not save {self.path}: {error}. The earlier checkpoints are safe. "
                "Free some space, and repeat the command to continue from the last one."
            ) from error

    def write_state(self, state: dict[str, Any]) -> None:
        storage.write(self._marker, json.dumps(state, indent=2).encode())

    def remove(self) -> None:
        storage.remove(self._marker)  # First, so that what a crash leaves is not taken for whole.
        storage.remove(self.path)

    def state(self) -> dict[str, Any]:
        try:
            return json.loads(storage.read(self._marker))
        except (OSError, ValueError) as error:
            raise DamagedCheckpoint(f"{self._marker} is damaged ({error}).") from error

    def arrays(self, part: str = "weights") -> Arrays:
        path = os.path.join(self.path, f"{part}.npz")
        try:
            # Reading a member of a zip file checks its CRC.
            with np.load(io.BytesIO(storage.read(path))) as archive:
                return dict(archive)
        except (OSError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile) as error:
            raise DamagedCheckpoint(f"{path} is damaged ({error}).") from error


def begun_steps(run: RunDir) -> list[int]:
    """Returns the steps of all checkpoints, finished or not, oldest first."""
    names = (re.fullmatch(r"step-(\d+)", name) for name in storage.list_dir(run.checkpoints))
    return sorted(int(name[1]) for name in names if name)


def saved_steps(run: RunDir) -> list[int]:
    return [step for step in begun_steps(run) if Checkpoint.at(run, step).is_finished()]


def newest_first(run: RunDir) -> list[Checkpoint]:
    return [Checkpoint.at(run, step) for step in reversed(saved_steps(run))]


def to_translate_with(run: RunDir) -> list[Checkpoint]:
    """The final weights of a finished run come first, and then the newest checkpoint."""
    return [*filter(Checkpoint.is_finished, [Checkpoint(run.final)]), *newest_first(run)]


def has_weights(run: RunDir) -> bool:
    return bool(to_translate_with(run))


def first_good(
    candidates: Iterable[Checkpoint], *parts: str
) -> tuple[dict[str, Any], list[Arrays]] | None:
    """Returns the state and `parts` of the first candidate that is whole, warning of the others."""
    for checkpoint in candidates:
        try:
            return checkpoint.state(), [checkpoint.arrays(part) for part in parts]
        except DamagedCheckpoint as error:
            log.warning("%s Falling back on the last good checkpoint.", error)
    return None


def newest_state(run: RunDir) -> dict[str, Any] | None:
    """Returns the newest state that can be read. Whoever loads the arrays warns of damage."""
    for checkpoint in newest_first(run):
        with contextlib.suppress(DamagedCheckpoint):
            return checkpoint.state()
    return None


def trained(run: RunDir, *parts: str) -> tuple[dict[str, Any], list[Arrays]]:
    """Returns the state and `parts` that a run translates with."""
    if not (found := first_good(to_translate_with(run), *parts)):
        raise UserError(f"{run.path} has no whole checkpoint. Restore one, or train again.")
    return found


def trained_weights(run: RunDir) -> Arrays:
    return trained(run, "weights")[1][0]


def average(checkpoints: Sequence[Checkpoint]) -> Arrays:
    """Returns the mean of the weights (section 6.1), reading one checkpoint at a time."""
    total: Arrays = {}
    for checkpoint in checkpoints:
        for name, array in checkpoint.arrays().items():
            total[name] = total.get(name, 0) + array.astype(np.float64)
    return {name: (array / len(checkpoints)).astype(np.float32) for name, array in total.items()}


def by_name(weights: Iterable[Any]) -> dict[str, Any]:
    """Names Keras weights by their paths, such as `encoder0/self_attention/query/kernel`.

    Keras numbers unnamed layers (`dense_7`) by what else the process has built, so those numbers
    give way to a count within the model.
    """
    named, seen = {}, collections.Counter[str]()
    for weight in weights:
        name = re.sub(r"_\d+(?=/|$)", "", weight.path)
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name}#{seen[name]}"] = weight
    return named


def values(variables: Mapping[str, Any]) -> Arrays:
    return {name: variable.numpy() for name, variable in variables.items()}


def assign(variables: Mapping[str, Any], arrays: Arrays) -> None:
    """Sets every variable from the array of its name. Nothing may be missing on either side."""
    for name in sorted(variables.keys() | arrays.keys()):
        wanted, saved = (
            tuple(side[name].shape) if name in side else "absent" for side in (variables, arrays)
        )
        if wanted != saved:
            raise UserError(
                f"The checkpoint does not fit the model: {name} is {saved} there, and {wanted} "
                "in the model. Has config.json or the attention class changed?"
            )
    for name, variable in variables.items():
        variable.assign(arrays[name])
