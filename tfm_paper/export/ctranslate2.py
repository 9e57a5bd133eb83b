"""Exports a run's model for CTranslate2, an inference engine that needs no TensorFlow."""

import dataclasses
import os

from tfm_paper.export.output_folder import check_expressible, output_folder
from tfm_paper.inference.engines import ctranslate2_model
from tfm_paper.inference.engines.ctranslate2_model import DIGEST_FILE, MODEL_FILE, RULE_FILE
from tfm_paper.runs.model_card import write_card
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import files, records
from tfm_paper.storage.run_dir import VOCABULARY


def export_ctranslate2(run: TrainedRun, output: str = "", quantization: str = "float32") -> str:
    """Exports a run's model for CTranslate2 to a folder, and returns that folder's path.

    The folder also gets the vocabulary and the model card, which describes the model. An earlier
    export in the folder is replaced only once the new export is complete.
    """
    check_expressible("CTranslate2", ctranslate2_model.obstacles(run.config))
    folder = output_folder(output, run.folder.ctranslate2, DIGEST_FILE)
    int8 = quantization == "int8"
    with files.atomic_writes(folder, last=MODEL_FILE, shared=True) as draft:
        ctranslate2_model.write_model(run, draft, int8)
        rule = records.to_json(dataclasses.asdict(run.alignment_rule))
        files.write(os.path.join(draft, RULE_FILE), rule)
        files.write(os.path.join(draft, VOCABULARY), run.tokenizer.serialized)
        files.write(os.path.join(draft, DIGEST_FILE), run.digest.encode())
        write_card(run, draft, scored=not int8)
    return folder
