"""What may be said of a run's data to whoever gets an export, or opens the server's page.

A file's name and a validation sentence can each give away what a corpus is about. Without
`--disclose_data`, they are shown only for the demo and the catalogue's corpora, which are public.
"""

import re

from tfm_paper.data import catalogue, demo
from tfm_paper.data.manifest import Manifest
from tfm_paper.storage.run_dir import RunDir

PRIVATE_CORPUS = "a private corpus"

_CATALOGUE_CORPUS = re.compile(rf"({'|'.join(catalogue.LANGUAGES)}) \([^()]*\)")  # `wmt14 (en-de)`


def public_description(description: str) -> str:
    """Returns a public corpus's description, and `PRIVATE_CORPUS` for one that names files."""
    is_public = description == demo.DESCRIPTION or _CATALOGUE_CORPUS.fullmatch(description)
    return description if is_public else PRIVATE_CORPUS


def has_public_validation_set(run: RunDir) -> bool:
    """A run on a public corpus may still be validated on a file of the user's."""
    manifest = Manifest.read(run)
    own_files = ("train_file", "train_source", "valid_file", "valid_source")
    return manifest is not None and not any(manifest.flags[flag] for flag in own_files)
