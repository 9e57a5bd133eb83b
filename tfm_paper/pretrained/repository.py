"""A pretrained model's files, in a folder or on the Hugging Face Hub."""

import logging
import os
from typing import Any

import huggingface_hub
import yaml
from huggingface_hub import errors

from tfm_paper.errors import CorruptFileError, UserError
from tfm_paper.runs.provenance import Origin
from tfm_paper.storage import files, records
from tfm_paper.text.characters import truncate

log = logging.getLogger(__name__)

_LONGEST_CARD = 100_000  # Characters. Every checkpoint of a fine-tuned run has a copy.
_OPUS_MT = (
    "OPUS-MT is by the Language Technology Research Group at the University of Helsinki "
    "(Tiedemann and Thottingal 2020)."
)


class Repository:
    """A file on the Hub is downloaded when it is first asked for, into the Hub's usual cache."""

    def __init__(self, name: str) -> None:
        self.name, path = name, os.path.expanduser(name)
        self._folder = path if os.path.isdir(path) else None
        self._commit: str | None = None  # Of the first file, so that all are of one version.
        if not self._folder and os.path.exists(path):
            raise UserError(f"--pretrained={name} is a file. Name the folder that holds it.")

    def find(self, file: str) -> str | None:
        """Returns a local path, or None if the model has no such file."""
        if self._folder:
            return path if os.path.isfile(path := os.path.join(self._folder, file)) else None
        try:
            path = huggingface_hub.hf_hub_download(self.name, file, revision=self._commit)
        except errors.RemoteEntryNotFoundError:
            return None
        except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
            raise UserError(
                f"--pretrained={truncate(self.name)} is neither a folder nor a model that the "
                "Hugging Face Hub shows you. A name looks like Helsinki-NLP/opus-mt-en-de."
            ) from error
        except (OSError, errors.HTTPError) as error:
            cause = truncate(" ".join(str(error.__cause__ or error).split()), 200)
            raise UserError(
                f"{file} of {self.name} cannot be downloaded ({cause}). Try again, or fetch the "
                "model's files another way and give --pretrained their folder."
            ) from error
        self._commit = os.path.basename(os.path.dirname(path))
        return path

    def require(self, file: str) -> str:
        if not (path := self.find(file)):
            raise UserError(f"{self.name} has no {file}, which a Marian model needs.")
        return path

    def record(self, file: str, *, required: bool = False) -> dict[str, Any]:
        """Returns a JSON file's object, or an empty one if there is no such file."""
        path = self.require(file) if required else self.find(file)
        return records.read_record(path, dict) if path else {}

    def origin(self) -> Origin:
        """Returns the model's makers and its licence, which differs from model to model."""
        name, credit, path = self.name, [], self.find("README.md")
        card = files.read(path).decode("utf-8-sig", "replace")[:_LONGEST_CARD] if path else ""
        if self._folder:
            name = os.path.basename(os.path.abspath(self._folder))
        else:
            credit.append(f"https://huggingface.co/{name}, commit {self._commit}.")
        if "opus-mt" in f"{name} {card}".lower():
            credit.append(_OPUS_MT)
        return Origin(name, _license(path) if path else "", " ".join(credit), card)


def _license(card: str) -> str:
    try:
        terms = (huggingface_hub.metadata_load(card) or {}).get("license") or []
    except (ValueError, yaml.YAMLError) as error:
        log.warning("%s", CorruptFileError(card, error))
        return ""
    return ", ".join(
        term for term in (terms if isinstance(terms, list) else [terms]) if isinstance(term, str)
    )
