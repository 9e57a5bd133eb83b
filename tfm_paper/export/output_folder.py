"""The checks before an export for another program: that it can run the model, and where it goes."""

import os

from tfm_paper.errors import UserError
from tfm_paper.storage import files


def check_expressible(program: str, obstacles: list[str]) -> None:
    """Refuses to export for a program if there are reasons why it cannot express the model."""
    if obstacles:
        raise UserError(
            f"{program} cannot express the model: {'; '.join(obstacles)}. Use --format=saved_model."
        )


def output_folder(output: str, default: str, *marks: str) -> str:
    """Returns the folder to export to, which must be new, empty, or an earlier export.

    Args:
        marks: The names of the files by which an earlier export of this format is recognised.
    """
    folder = os.path.expanduser(output).rstrip("/") or default
    names = set(files.list_dir(folder))
    if os.path.isfile(folder) or (names and not names.issuperset(marks)):
        raise UserError(f"{folder} exists, and is not an export. Give --output a new folder.")
    return folder
