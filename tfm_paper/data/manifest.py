"""The record of a preparation. It is written last, so only a whole preparation has one."""

import dataclasses
import hashlib
import json
import os
from dataclasses import dataclass
from typing import Any, Self

from tfm_paper import storage
from tfm_paper.data.report import Report
from tfm_paper.run_dir import RunDir

_NAME = "manifest.json"


@dataclass(frozen=True)
class Manifest:
    flags: dict[str, Any]  # The corpus and vocabulary settings that it was made with.
    inputs: str  # A digest of the files' bytes, and of how they were read.
    pairs: str  # A digest of the training pairs' text.
    holds_out: bool  # Whether the validation set came out of the training set.
    inherited: bool  # Whether the vocabulary came from --init_from.
    vocabulary: str  # A digest of vocab.model.
    fingerprint: str  # A digest of the training ids.
    shards: list[str]
    sizes: dict[str, int]  # The bytes of every other file in the folder.
    report: Report

    @classmethod
    def read(cls, run: RunDir) -> Self | None:
        """Returns the run's manifest, if it has one that can be read."""
        try:
            fields = _known(cls, json.loads(storage.read(os.path.join(run.data, _NAME))))
            fields["report"] = Report(**_known(Report, fields["report"]))
            return cls(**fields)
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def is_whole(self, run: RunDir) -> bool:
        """Tells whether every file is still there, as after a copy that was not cut short."""
        try:
            return digest(storage.read(run.vocabulary)) == self.vocabulary and all(
                storage.size(os.path.join(run.data, name)) == size
                for name, size in self.sizes.items()
            )
        except OSError:
            return False

    def publish(self, run: RunDir, draft: str, vocabulary: bytes) -> None:
        """Replaces the run's prepared data with that in the local folder `draft`."""
        storage.remove(os.path.join(run.data, _NAME))
        for name in storage.list_dir(run.data):
            # Only ours: with --model_dir=. this folder may well hold the user's own corpus.
            if name.startswith("train-") and name.endswith(".npz"):
                storage.remove(os.path.join(run.data, name))
        storage.make_dirs(run.data)
        for name in self.sizes:
            source, target = os.path.join(draft, name), os.path.join(run.data, name)
            storage.write(target, storage.read(source))
            os.remove(source)
        storage.write(run.vocabulary, vocabulary)
        text = json.dumps(dataclasses.asdict(self), indent=2)
        storage.write(os.path.join(run.data, _NAME), f"{text}\n".encode())


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _known(kind: type, fields: dict[str, Any]) -> dict[str, Any]:
    """Leaves out what a later release has added."""
    return {field.name: fields[field.name] for field in dataclasses.fields(kind)}
