"""Describes a converted or fine-tuned T5 run as transformers' `T5ForConditionalGeneration`."""

import dataclasses

from tfm_paper.export.huggingface_model import SEARCH, HuggingFaceModel, our_ids_of, search_settings
from tfm_paper.pretrained.t5_config import T5Config
from tfm_paper.pretrained.t5_weights import to_t5_weights
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.text.t5_vocabulary import PIECES

_MAX_LENGTH = 512
_NAMED_SENTINELS = 100  # transformers calls these `<extra_id_N>`. Any further rows have no name.


def as_t5(run: TrainedRun) -> HuggingFaceModel:
    """Converts the model of a run that descends from T5 back to T5's form."""
    config, vocabulary = run.config, run.tokenizer.t5
    assert vocabulary
    their_ids = vocabulary.original_ids
    task = f"translation_{config.source_lang}_to_{config.target_lang}"
    json_files = {
        "config.json": {
            "model_type": "t5",
            "architectures": ["T5ForConditionalGeneration"],
            **dataclasses.asdict(T5Config.of(config, vocabulary.task.rows)),
            "task_specific_params": {task: {"prefix": vocabulary.task.prefix}},
        },
        SEARCH: search_settings(run, their_ids, _MAX_LENGTH),
        "tokenizer_config.json": {
            "tokenizer_class": "T5Tokenizer",
            "extra_ids": min(vocabulary.sentinels, _NAMED_SENTINELS),
            "model_max_length": _MAX_LENGTH,
            "clean_up_tokenization_spaces": False,
        },
    }
    weights = to_t5_weights(run.weights, config, our_ids_of(their_ids))
    return HuggingFaceModel(weights, {PIECES: vocabulary.files[PIECES]}, json_files)
