"""A `.keras` file of the model alone: ids in, logits out."""

import os
import tempfile
import zipfile

from tfm_paper import storage
from tfm_paper.config import Config
from tfm_paper.errors import UserError
from tfm_paper.export import card
from tfm_paper.run_dir import RunDir


def export_keras(config: Config, output: str = "") -> str:
    """Writes the file, with the vocabulary and the card as further members of its archive."""
    run = RunDir(config.model_dir)
    path = os.path.expanduser(output) or run.keras
    if not path.endswith(".keras"):
        raise UserError(f"--output={output} must end in .keras, or Keras will not open it.")

    from tfm_paper.inference.loading import load_model

    extras = card.card_files(config) | {"vocab.model": storage.read(run.vocabulary)}
    with tempfile.TemporaryDirectory() as folder:
        draft = os.path.join(folder, "model.keras")
        load_model(config).save(draft)
        with zipfile.ZipFile(draft, "a") as archive:
            for name, content in extras.items():
                archive.writestr(name, content)
        storage.write(path, storage.read(draft))
    return path
