"""Checkpoints: arrays by name in `.npz` files, and a `state.json` that marks a finished save.

Nothing here loads TensorFlow. `tf.train.Checkpoint` is no option in any case: it silently leaves
out the layers that a Keras model holds in lists.
"""

import collections
import contextlib
import dataclasses
import functools
import json
import logging
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tfm_paper.errors import CorruptFileError, UserError
from tfm_paper.storage import files, records
from tfm_paper.storage.records import Arrays, Record
from tfm_paper.storage.run_dir import RunDir

log = logging.getLogger(__name__)

Parser = Callable[[dict[str, Any]], Record]  # Raises `ValueError` if a state will not do.

EMBEDDINGS, OUTPUT_BIAS = "embedding/embeddings", "embedding/output/bias"  # Among the weights.

_STEP = re.compile(r"step-([0-9]{8,})")
_FILES = ("state.json", "weights.npz", "optimizer.npz")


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
        return files.exists(self._marker)

    def save(self, state: dict[str, Any], **parts: Mapping[str, Any]) -> None:
        """Writes each part, then the marker. If that fails, all that was there before stays."""

        contents: dict[str, files.Content] = {
            os.path.join(self.path, f"{part}.npz"): functools.partial(records.write_arrays, arrays)
            for part, arrays in parts.items()
        }
        contents[self._marker] = json.dumps(state, indent=2).encode()
        try:
            files.write_together(contents.items())
        except OSError as error:
            if not self.is_finished():
                self.remove()
            raise UserError(
                f"Could not save {self.path}: {error}. The earlier checkpoints are safe. "
                "Free some space, and repeat the command to continue from the last one."
            ) from error

    def write_state(self, state: dict[str, Any]) -> None:
        files.write(self._marker, json.dumps(state, indent=2).encode())

    def remove(self) -> None:
        """Removes our files, the marker first, and then the folder unless it holds a user's."""
        for path in (os.path.join(self.path, name) for name in _FILES):
            files.remove(path)
            files.remove(files.draft_of(path))
        if files.is_empty_folder(self.path):
            files.remove(self.path)

    def state(self, parse: Parser[Record]) -> Record:
        def of_this_step(state: dict[str, Any]) -> Record:
            named = _STEP.fullmatch(os.path.basename(self.path))
            if named and state.get("step") != int(named[1]):
                raise ValueError("it does not hold its folder's step")
            return parse(state)

        return records.read_record(self._marker, of_this_step)

    def arrays(self, part: str = "weights") -> Arrays:
        return records.read_arrays(os.path.join(self.path, f"{part}.npz"))


def begun_steps(run: RunDir) -> list[int]:
    """Returns the steps of all checkpoints, finished or not, oldest first."""
    names = map(_STEP.fullmatch, files.list_dir(run.checkpoints))
    return sorted(int(name[1]) for name in names if name)


def saved_steps(run: RunDir) -> list[int]:
    return [step for step in begun_steps(run) if Checkpoint.at(run, step).is_finished()]


def newest_first(run: RunDir) -> list[Checkpoint]:
    return [Checkpoint.at(run, step) for step in reversed(saved_steps(run))]


def to_translate_with(run: RunDir) -> list[Checkpoint]:
    """Returns the newest weights first. A step's final weights are newer than its checkpoint."""
    steps, final = saved_steps(run)[::-1], Checkpoint(run.final)
    found = [Checkpoint.at(run, step) for step in steps]
    if final.is_finished():
        final_step = math.inf  # If it is damaged, so that the user hears of that.
        with contextlib.suppress(CorruptFileError):
            final_step = final.state(lambda state: records.convert(state.get("step"), int))
        found.insert(sum(step > final_step for step in steps), final)
    return found


def has_weights(run: RunDir) -> bool:
    return Checkpoint(run.final).is_finished() or bool(saved_steps(run))


def first_good(
    candidates: Iterable[Checkpoint], parse: Parser[Record], *parts: str
) -> tuple[Record, list[Arrays]]:
    """Returns the state and `parts` of the first candidate that is whole, warning of the others."""
    faults: list[CorruptFileError] = []
    for checkpoint in candidates:
        try:
            found = checkpoint.state(parse), [checkpoint.arrays(part) for part in parts]
        except CorruptFileError as fault:
            faults.append(fault)
            continue
        for passed_over in faults:
            log.warning("%s Falling back on %s.", passed_over, checkpoint.path)
        return found
    remedy = "No whole checkpoint is left. Restore one, or train anew in another --model_dir."
    raise UserError(" ".join([*map(str, faults[:1]), remedy]))


def first_state(candidates: Iterable[Checkpoint], parse: Parser[Record]) -> Record | None:
    """Returns the first state that can be read. Whoever loads the arrays warns of damage."""
    for checkpoint in candidates:
        with contextlib.suppress(CorruptFileError):
            return checkpoint.state(parse)
    return None


def average(checkpoints: Sequence[Checkpoint]) -> Arrays:
    """Returns the mean of the weights (section 6.1), holding one array of them at a time."""
    total: Arrays = {}
    for checkpoint in checkpoints:
        for name, array in records.each_array(os.path.join(checkpoint.path, "weights.npz")):
            if total.setdefault(name, np.zeros(array.shape)).shape != array.shape:
                raise CorruptFileError(
                    checkpoint.path, f"{name} has another shape in the one before"
                )
            total[name] += array
    return {name: (total.pop(name) / len(checkpoints)).astype(np.float32) for name in [*total]}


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
    """Sets every variable from the array of its name."""
    check_fit(variables, arrays)
    for name, variable in variables.items():
        variable.assign(arrays[name])


def matrix_shape(name: str, shape: Sequence[int]) -> tuple[int, int]:
    """Returns a kernel's (inputs, outputs). Those of attention have an axis for the heads."""
    inputs = math.prod(shape[:-1]) if "attention_output" in name else shape[0]
    return inputs, math.prod(shape) // inputs


def check_fit(variables: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Nothing may be missing on either side."""
    for name in sorted(variables.keys() | arrays.keys()):
        wanted, saved = (
            tuple(side[name].shape) if name in side else "absent" for side in (variables, arrays)
        )
        if wanted != saved:
            raise UserError(
                f"The checkpoint does not fit the model: {name} is {saved} there, and {wanted} "
                "in the model. Has config.json or a class of your own changed?"
            )
