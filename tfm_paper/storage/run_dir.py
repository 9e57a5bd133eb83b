"""The run folder: the paths of its parts, its settings file, and its lock."""

import contextlib
import fcntl
import json
import logging
import operator
import os
from collections.abc import Iterator
from typing import Any

from tfm_paper.errors import UserError
from tfm_paper.storage import files, migration, records
from tfm_paper.storage.migration import FORMAT_VERSION

log = logging.getLogger(__name__)

VOCABULARY = "vocab.model"
ASSETS = "assets.extra"  # The folder in a SavedModel for further files, such as its model card.
SAVED_MODEL_PARTS = (
    "saved_model.pb",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
)


class RunDir:
    """The paths of the files and folders inside one run's folder.

    They are worked out from the folder's path and never saved, so a run's folder can be moved.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.expanduser(path)
        if not self.path:
            raise UserError("--model_dir is required: it names the run's folder.")
        if os.path.isfile(self.path):
            raise UserError(f"--model_dir={self.path} is a file. Name a run's folder.")
        self.config = os.path.join(self.path, "config.json")
        self.vocabulary = os.path.join(self.path, VOCABULARY)
        self.data = os.path.join(self.path, "data")
        self.parent_data = os.path.join(self.data, "parent")
        self.pairs = os.path.join(self.path, "pairs")
        self.checkpoints = os.path.join(self.path, "checkpoints")
        self.final = os.path.join(self.path, "final")
        self.logs = os.path.join(self.path, "logs")
        self.metrics = os.path.join(self.path, "metrics.jsonl")
        self.export = os.path.join(self.path, "export")
        self.ctranslate2 = os.path.join(self.path, "ctranslate2")
        self.huggingface = os.path.join(self.path, "huggingface")
        self.keras = os.path.join(self.path, "model.keras")

    def read_settings(self) -> dict[str, Any]:
        """Returns the contents of `config.json`, or an empty dictionary for a new run."""
        if not files.exists(self.config):
            return {}
        try:
            settings = json.loads(files.read(self.config))
            version = operator.index(settings["format_version"])
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise UserError(
                f"{self.config} is damaged, or another program wrote it ({error}). "
                "Restore it, or name another --model_dir."
            ) from error
        if version > FORMAT_VERSION:
            raise UserError(
                f"{self.path} has format version {version}, and this tfm-paper reads up to "
                f"{FORMAT_VERSION}. Upgrade tfm-paper to open it."
            )
        settings = migration.upgrade_settings(settings)
        del settings["format_version"]
        return settings

    def write_settings(self, settings: dict[str, Any]) -> None:
        files.write(self.config, records.to_json({"format_version": FORMAT_VERSION, **settings}))

    def export_versions(self) -> list[int]:
        """Returns the numbers of the exported SavedModels, oldest first."""
        return numbered_versions(self.export)

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Locks the run's folder during a `with` block, so that only one process trains in it.

        Raises `UserError` if another process holds the lock. A remote folder is not locked.
        """
        if files.is_remote(self.path):
            yield
            return
        files.make_dirs(self.path)
        with open(os.path.join(self.path, ".lock"), "a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(
                    f"Another process is training in {self.path}. "
                    "Stop it first, or name another --model_dir."
                ) from None
            except OSError as error:  # Lustre and NFS can be mounted without locks.
                log.warning(
                    "%s cannot be locked (%s), so train there with only one command at a time.",
                    self.path,
                    error.strerror,
                )
            yield


def numbered_versions(folder: str) -> list[int]:
    """Returns the numbers of the SavedModels in `folder/1`, `folder/2` and so on, oldest first."""
    return sorted(int(name) for name in files.list_dir(folder) if name.isdecimal())
