"""Saves and loads checkpoints: named arrays in `.npz` files, and a `state.json` written last.

This module does not import TensorFlow, so that translating with CTranslate2 can load the weights
without it. It also avoids `tf.train.Checkpoint`, which silently skips layers that a Keras model
holds in lists.
"""

import collections
import contextlib
import dataclasses
import logging
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from tfm_paper.errors import CorruptFileError, UserError
from tfm_paper.storage import files, migration, records
from tfm_paper.storage.arrays import Arrays, each_array, read_arrays
from tfm_paper.storage.records import Json, Record
from tfm_paper.storage.run_dir import RunDir

log = logging.getLogger(__name__)

Parser = Callable[[Json], Record]  # Raises `ValueError` if the state is not valid.

EMBEDDINGS = "embedding/embeddings"
OUTPUT_BIAS = "embedding/output/bias"

_STATE = "state.json"
_STEP_FOLDER = re.compile(r"step-([0-9]{8,})")


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A folder with `weights.npz`, `state.json` and, if training can resume, `optimizer.npz`."""

    run_path: str
    step: int | None  # None stands for `final/`, which holds the weights chosen at the run's end.

    @classmethod
    def at(cls, run: RunDir, step: int) -> Self:
        return cls(run.path, step)

    @classmethod
    def final(cls, run: RunDir) -> Self:
        return cls(run.path, None)

    @property
    def path(self) -> str:
        run = RunDir(self.run_path)
        if self.step is None:
            return run.final
        return os.path.join(run.checkpoints, f"step-{self.step:08d}")

    @property
    def weights_path(self) -> str:
        return os.path.join(self.path, "weights.npz")

    @property
    def state_path(self) -> str:
        return os.path.join(self.path, _STATE)

    def is_finished(self) -> bool:
        return files.exists(self.state_path)

    def save(self, state: Json, **archives: Mapping[str, Any]) -> None:
        """Writes `state` to `state.json`, and the arrays of each keyword to `KEYWORD.npz`.

        If writing fails, it raises `UserError`, and the earlier checkpoints stay as they were.
        """
        try:
            with files.atomic_writes(self.path, last=_STATE) as draft:
                for name, arrays in archives.items():
                    with files.open_file(os.path.join(draft, f"{name}.npz"), "w") as file:
                        np.savez(file, **arrays)
                files.write(os.path.join(draft, _STATE), _serialize(state))
        except OSError as error:
            raise UserError(
                f"Could not save {self.path}: {error}. The earlier checkpoints are safe. "
                "Free some space, and repeat the command to continue from the last one."
            ) from error

    def write_state(self, state: Json) -> None:
        files.write(self.state_path, _serialize(state))

    def remove(self) -> None:
        """Removes the checkpoint's files, and its folder too unless that holds other files."""
        for name in (_STATE, "weights.npz", "optimizer.npz"):
            files.remove(os.path.join(self.path, name))
        if not files.list_dir(self.path):
            files.remove(self.path)

    def state(self, parse: Parser[Record]) -> Record:
        """Returns `parse` applied to `state.json`. Raises `CorruptFileError` for a damaged file."""

        def check_and_parse(state: Json) -> Record:
            if self.step is not None and state.get("step") != self.step:
                raise ValueError("it does not hold its folder's step")
            return parse(migration.upgrade_state(state, self.run_path))

        return records.read_record(self.state_path, check_and_parse)

    def arrays(self, archive: str = "weights") -> Arrays:
        return read_arrays(os.path.join(self.path, f"{archive}.npz"))


def _serialize(state: Json) -> bytes:
    return records.to_json(state | {"format_version": migration.FORMAT_VERSION})


def begun_steps(run: RunDir) -> list[int]:
    """Returns the steps of all checkpoint folders, finished or not, oldest first."""
    matches = map(_STEP_FOLDER.fullmatch, files.list_dir(run.checkpoints))
    return sorted(int(match[1]) for match in matches if match)


def saved_steps(run: RunDir) -> list[int]:
    """Returns the steps of the finished checkpoints, oldest first."""
    return [step for step in begun_steps(run) if Checkpoint.at(run, step).is_finished()]


def newest_first(run: RunDir) -> list[Checkpoint]:
    """Returns the checkpoints that training could resume from, newest first."""
    return [Checkpoint.at(run, step) for step in reversed(saved_steps(run))]


def to_translate_with(run: RunDir) -> list[Checkpoint]:
    """Returns all of a run's saved weights, newest first.

    They are the checkpoints, and the final weights that were chosen at the end of training. At the
    same step, the final weights come first.
    """
    steps = saved_steps(run)
    candidates = [Checkpoint.at(run, step) for step in reversed(steps)]
    final = Checkpoint.final(run)
    if final.is_finished():
        final_step = math.inf  # If it is damaged it comes first, so that the user is warned.
        with contextlib.suppress(CorruptFileError):
            final_step = final.state(lambda state: records.convert(state.get("step"), int))
        newer_checkpoints = sum(step > final_step for step in steps)
        candidates.insert(newer_checkpoints, final)
    return candidates


def has_weights(run: RunDir) -> bool:
    return Checkpoint.final(run).is_finished() or bool(saved_steps(run))


def load_first_intact(
    candidates: Iterable[Checkpoint], parse: Parser[Record], *archives: str
) -> tuple[Record, list[Arrays]]:
    """Loads the first checkpoint in `candidates` that is not damaged, warning of any skipped.

    Returns its parsed `state.json`, and the arrays of each file that `archives` names, such as
    "weights" or "optimizer". Raises `UserError` if every checkpoint is damaged.
    """
    errors: list[CorruptFileError] = []
    for checkpoint in candidates:
        try:
            state = checkpoint.state(parse)
            arrays = [checkpoint.arrays(archive) for archive in archives]
        except CorruptFileError as error:
            errors.append(error)
            continue
        for skipped in errors:
            log.warning("%s Falling back on %s.", skipped, checkpoint.path)
        return state, arrays
    cause = f"{errors[0]} " if errors else ""
    raise UserError(
        f"{cause}No whole checkpoint is left. Restore one, or train anew in another --model_dir."
    )


def first_state(candidates: Iterable[Checkpoint], parse: Parser[Record]) -> Record | None:
    """Returns the state of the first checkpoint whose `state.json` can be read, with no warning."""
    for checkpoint in candidates:
        with contextlib.suppress(CorruptFileError):
            return checkpoint.state(parse)
    return None


def average(checkpoints: Sequence[Checkpoint]) -> Arrays:
    """Returns the mean of several checkpoints' weights (section 6.1), summed in float64."""
    sums: Arrays = {}
    for checkpoint in checkpoints:
        for name, array in each_array(checkpoint.weights_path):
            if name not in sums:
                sums[name] = np.zeros(array.shape)
            if sums[name].shape != array.shape:
                cause = f"{name} has another shape in the one before"
                raise CorruptFileError(checkpoint.path, cause)
            sums[name] += array
    # Each sum is freed as soon as its mean exists.
    return {name: (sums.pop(name) / len(checkpoints)).astype(np.float32) for name in list(sums)}


def by_name(weights: Iterable[Any]) -> dict[str, Any]:
    """Returns Keras weights by their stored names, such as `encoder0/self_attention/query/kernel`.

    Keras numbers unnamed layers (`dense_7`) across the whole process. Those numbers are replaced by
    a count within the model, so that the names are the same in every process.
    """
    named = {}
    times_seen = collections.Counter[str]()
    for weight in weights:
        name = re.sub(r"_\d+(?=/|$)", "", weight.path)
        times_seen[name] += 1
        named[name if times_seen[name] == 1 else f"{name}#{times_seen[name]}"] = weight
    return named


def values(variables: Mapping[str, Any]) -> Arrays:
    return {name: variable.numpy() for name, variable in variables.items()}


def assign(variables: Mapping[str, Any], arrays: Arrays) -> None:
    """Sets each variable to the array of the same name."""
    check_shapes({name: tuple(variable.shape) for name, variable in variables.items()}, arrays)
    for name, variable in variables.items():
        variable.assign(arrays[name])


def check_shapes(expected: Mapping[str, tuple[int, ...]], arrays: Arrays) -> None:
    """Refuses saved arrays unless they have exactly the names and shapes that the model expects."""
    for name in sorted(expected.keys() | arrays.keys()):
        wanted = expected.get(name, "absent")
        saved = arrays[name].shape if name in arrays else "absent"
        if wanted != saved:
            raise UserError(
                f"The checkpoint does not fit the model: {name} is {saved} there, and {wanted} "
                "in the model. Has config.json or a custom class changed?"
            )


def matrix_shape(name: str, shape: Sequence[int]) -> tuple[int, int]:
    """Returns a kernel's shape as a plain matrix, (inputs, outputs).

    An attention kernel has a third axis, for the heads, which is merged into one of the two.
    """
    inputs = math.prod(shape[:-1]) if "attention_output" in name else shape[0]
    return inputs, math.prod(shape) // inputs
