"""Fetches a pretrained model's files from a local folder or from the Hugging Face Hub."""

import logging
import os
from typing import Any

import huggingface_hub
import yaml
from huggingface_hub import constants, errors

from tfm_paper.errors import CorruptFileError, UserError
from tfm_paper.runs.provenance import Origin
from tfm_paper.storage import files, records
from tfm_paper.text.characters import truncate

log = logging.getLogger(__name__)

_MAX_CARD_CHARACTERS = 100_000  # Every checkpoint of a fine-tuned run holds a copy of the card.
_OPUS_MT = (
    "OPUS-MT is by the Language Technology Research Group at the University of Helsinki "
    "(Tiedemann and Thottingal 2020)."
)
_T5 = "T5 is by Google Research (Raffel et al. 2020)."


class Repository:
    """The files of one pretrained model, in a local folder or on the Hugging Face Hub.

    A file on the Hub is downloaded into the Hub's usual cache when it is first needed.

    Args:
        name: The path of a folder, or a name on the Hub such as `Helsinki-NLP/opus-mt-en-de`.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        path = os.path.expanduser(name)
        self._folder = path if os.path.isdir(path) else None
        # The first download fixes the commit, so that all files come from the same version.
        self._commit: str | None = None
        if not self._folder and os.path.exists(path):
            raise UserError(f"--pretrained={name} is a file. Name the folder that holds it.")

    def find(self, file: str) -> str | None:
        """Returns the local path of one of the model's files, or None if it has no such file."""
        if self._folder:
            path = os.path.join(self._folder, file)
            return path if os.path.isfile(path) else None
        try:
            path = huggingface_hub.hf_hub_download(self.name, file, revision=self._commit)
        except errors.RemoteEntryNotFoundError:
            return None
        except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
            raise UserError(
                f"--pretrained={truncate(self.name)} is neither a folder nor a model that the "
                "Hugging Face Hub shows you. A name looks like google-t5/t5-small."
            ) from error
        except (OSError, errors.HTTPError) as error:
            if isinstance(error, errors.LocalEntryNotFoundError) and constants.HF_HUB_OFFLINE:
                return None  # The cache is all there is.
            cause = truncate(" ".join(str(error.__cause__ or error).split()), 200)
            raise UserError(
                f"{file} of {self.name} cannot be downloaded ({cause}). Try again, or fetch the "
                "model's files another way and give --pretrained their folder."
            ) from error
        self._commit = os.path.basename(os.path.dirname(path))
        return path

    def require(self, file: str) -> str:
        """Returns the local path of one of the model's files, or raises `UserError` if absent."""
        if not (path := self.find(file)):
            raise self.lacks(f"{file}, which the conversion needs")
        return path

    def lacks(self, what: str) -> UserError:
        """Returns the error for a file that the model does not have."""
        is_offline = constants.HF_HUB_OFFLINE and not self._folder
        hint = " HF_HUB_OFFLINE is set, so only the Hub's cache was searched." if is_offline else ""
        return UserError(f"{self.name} has no {what}.{hint}")

    def read_json(self, file: str, *, required: bool = False) -> dict[str, Any]:
        """Reads one of the model's JSON files. A missing file gives `{}`, unless it is required."""
        path = self.require(file) if required else self.find(file)
        return records.read_record(path, dict) if path else {}

    def origin(self) -> Origin:
        """Returns the pretrained model's name, licence, attribution and model card."""
        card = ""
        license_name = ""
        if path := self.find("README.md"):
            card = files.read(path).decode("utf-8-sig", "replace")[:_MAX_CARD_CHARACTERS]
            license_name = _read_license(path)
        credit = []
        if self._folder:
            name = os.path.basename(os.path.abspath(self._folder))
        else:
            name = self.name
            credit.append(f"https://huggingface.co/{name}, commit {self._commit}.")
        if "opus-mt" in f"{name} {card}".lower():
            credit.append(_OPUS_MT)
        if "google-t5/" in f"{name} {card}":
            credit.append(_T5)
        return Origin(name, license_name, " ".join(credit), card)


def _read_license(card_path: str) -> str:
    """Returns the licences that a model card's YAML header names, or "" if it names none."""
    try:
        header = huggingface_hub.metadata_load(card_path) or {}
    except (ValueError, yaml.YAMLError) as error:
        log.warning("%s", CorruptFileError(card_path, error))
        return ""
    licenses = header.get("license")
    if not isinstance(licenses, list):
        licenses = [licenses]
    return ", ".join(name for name in licenses if isinstance(name, str))
