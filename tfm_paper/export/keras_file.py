"""A `.keras` file of the model alone: ids in, logits out."""

import os
import tempfile
import zipfile

from tfm_paper import storage
from tfm_paper.errors import UserError
from tfm_paper.export.model_card import card_files
from tfm_paper.trained_run import TrainedRun


def export_keras(run: TrainedRun, output: str = "") -> str:
    """Writes the file, with the vocabulary and the card as further members of its archive."""
    path = os.path.expanduser(output) or run.folder.keras
    if not path.endswith(".keras"):
        raise UserError(f"--output={output} must end in .keras, or Keras will not open it.")

    extras = card_files(run) | {"vocab.model": run.tokenizer.serialized}
    with tempfile.TemporaryDirectory() as folder:
        draft = os.path.join(folder, "model.keras")
        run.load_model().save(draft)
        with zipfile.ZipFile(draft, "a") as archive:
            for name, content in extras.items():
                archive.writestr(name, content)
        storage.write(path, storage.read(draft))
    return path
