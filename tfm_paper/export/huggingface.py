"""Writes a run's model as a folder that Hugging Face transformers loads."""

import json
import os

from tfm_paper.errors import require_extra
from tfm_paper.export.huggingface_marian import as_marian
from tfm_paper.export.huggingface_model import SEARCH
from tfm_paper.export.huggingface_t5 import as_t5
from tfm_paper.export.output_folder import output_folder
from tfm_paper.runs import model_card
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import files, records
from tfm_paper.text.languages import language_code

_WEIGHTS = "model.safetensors"


def export_huggingface(run: TrainedRun, output: str = "") -> str:
    """Writes the model for Hugging Face transformers, and returns the folder.

    A run that descends from T5 becomes a `T5ForConditionalGeneration`, and any other run a
    `MarianMTModel`. An earlier export in the folder is replaced only once the new one is complete.
    """
    require_extra("huggingface", "safetensors")
    import safetensors.numpy

    model = as_t5(run) if run.tokenizer.t5 else as_marian(run)
    folder = output_folder(output, run.folder.huggingface, SEARCH, model_card.JSON)
    card = model_card.card_files(run, scored=False)  # transformers has another search.
    contents = {
        **model.vocabulary_files,
        **{name: records.to_json(record) for name, record in model.json_files.items()},
        _WEIGHTS: safetensors.numpy.save(model.weights, {"format": "pt"}),
        model_card.JSON: card[model_card.JSON],
        "README.md": _front_matter(run) + card[model_card.MARKDOWN],
    }
    with files.atomic_writes(folder, last=_WEIGHTS, shared=True) as draft:
        for name, content in contents.items():
            files.write(os.path.join(draft, name), content)
    return folder


def _front_matter(run: TrainedRun) -> bytes:
    """Returns the YAML header of the README, from which the Hub reads the licence and languages."""
    origin, names = run.provenance.origin, (run.config.source_lang, run.config.target_lang)
    about = {
        "library_name": "transformers",
        "pipeline_tag": "translation",
        "language": list(filter(None, map(language_code, names))),
        "license": origin and origin.license,
        "base_model": origin and "/" in origin.name and origin.name,
    }
    lines = (f"{key}: {json.dumps(value)}\n" for key, value in about.items() if value)
    return f"---\n{''.join(lines)}---\n\n".encode()
