"""Decides what a model card or the server's page may reveal about a run's training data.

A file's name or a validation sentence can give away what a corpus is about. Without
`--disclose_data`, both are shown only for public corpora: the built-in demo, and the corpora that
`--dataset` downloads.
"""

import re

from tfm_paper.data import catalogue, demo
from tfm_paper.data.manifest import Manifest
from tfm_paper.storage.run_dir import RunDir

PRIVATE_CORPUS = "a private corpus"

_CATALOGUE_CORPUS = re.compile(rf"({'|'.join(catalogue.LANGUAGES)}) \([^()]*\)")  # `wmt14 (en-de)`


def public_description(description: str) -> str:
    """Returns a corpus's description if the corpus is public, and else "a private corpus".

    The description of a user's corpus holds its file names, which may be confidential.
    """
    is_public = description == demo.DESCRIPTION or _CATALOGUE_CORPUS.fullmatch(description)
    return description if is_public else PRIVATE_CORPUS


def has_public_validation_set(run: RunDir) -> bool:
    """Whether a run's validation set comes from a public corpus, and from no file of the user's."""
    manifest = Manifest.read(run)
    file_flags = ("train_file", "train_source", "valid_file", "valid_source")
    return manifest is not None and not any(manifest.flags[flag] for flag in file_flags)
