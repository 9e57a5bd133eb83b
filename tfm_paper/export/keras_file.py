"""Exports a run's model as a `.keras` file, which maps token ids to logits."""

import io
import os
import tempfile
import zipfile

from tfm_paper.errors import UserError
from tfm_paper.runs.model_card import JSON, card_files
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import VOCABULARY


def export_keras(run: TrainedRun, output: str = "") -> str:
    """Writes the `.keras` file and returns its path. The vocabulary and model card go inside it."""
    path = os.path.expanduser(output) or run.folder.keras
    if not path.endswith(".keras"):
        raise UserError(f"--output={output} must end in .keras, or Keras will not open it.")
    if not output and files.exists(path) and not _is_ours(path):
        raise UserError(f"{path} exists, and is not an export. Move it, or give --output.")

    extras = card_files(run) | {VOCABULARY: run.tokenizer.serialized}
    with tempfile.TemporaryDirectory() as folder:
        draft = os.path.join(folder, "model.keras")
        run.load_model().save(draft)
        with zipfile.ZipFile(draft, "a") as archive:
            for name, content in extras.items():
                archive.writestr(name, content)
        files.write(path, files.read(draft))
    return path


def _is_ours(path: str) -> bool:
    try:
        return JSON in zipfile.ZipFile(io.BytesIO(files.read(path))).namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return False
