"""Checks that another program can run a model, and that the export's folder is safe to write."""

import os

from tfm_paper.errors import UserError
from tfm_paper.storage import files


def check_expressible(program: str, obstacles: list[str]) -> None:
    """Raises `UserError` if the program that a model is exported for could not run the model.

    Args:
        program: The program's name for the error message, such as "CTranslate2".
        obstacles: The reasons why the program cannot run the model. An empty list passes.
    """
    if obstacles:
        raise UserError(
            f"{program} cannot express the model: {'; '.join(obstacles)}. Use --format=saved_model."
        )


def output_folder(output: str, default: str, *marks: str) -> str:
    """Returns the folder to export a model to: `output`, or `default` if `output` is empty.

    Args:
        marks: The names of the files by which an earlier export of this format is recognised.

    Raises:
        UserError: If the path exists, and is neither an empty folder nor an earlier export.
    """
    folder = os.path.expanduser(output).rstrip("/") or default
    names = set(files.list_dir(folder))
    if os.path.isfile(folder) or (names and not names.issuperset(marks)):
        raise UserError(f"{folder} exists, and is not an export. Give --output a new folder.")
    return folder
