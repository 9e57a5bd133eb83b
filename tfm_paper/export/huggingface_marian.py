"""Describes a run's model as a `MarianMTModel` of Hugging Face transformers."""

import dataclasses
import json

from tfm_paper.export.huggingface_model import (
    SEARCH,
    HuggingFaceModel,
    our_ids_of,
    search_settings,
    special_ids,
)
from tfm_paper.export.output_folder import check_expressible
from tfm_paper.pretrained.marian_config import EPSILON, MarianConfig
from tfm_paper.pretrained.marian_weights import to_marian_weights
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.text.marian_vocabulary import SOURCE, TARGET, VOCABULARY
from tfm_paper.text.tokenizer import Tokenizer


def as_marian(run: TrainedRun) -> HuggingFaceModel:
    """Converts a run's model to Marian's form, or raises `UserError` if it has none."""
    config = run.config
    supported = ["activation", "output_bias"]
    # Marian's ε is fixed. Beside a variance near 1, a smaller one differs by parts in a million.
    if config.norm_epsilon <= EPSILON:
        supported.append("norm_epsilon")
    check_expressible("Hugging Face's Marian", config.unsupported_by(supported))

    vocabulary_files, their_ids = _vocabulary(run.tokenizer)
    network = MarianConfig.of(config, vocab_size=max(their_ids) + 1, **special_ids(their_ids))
    longest = network.max_position_embeddings
    json_files = {
        "config.json": {
            "model_type": "marian",
            "architectures": ["MarianMTModel"],
            **dataclasses.asdict(network),
            "forced_eos_token_id": network.eos_token_id,
        },
        SEARCH: search_settings(run, their_ids, longest),
        "tokenizer_config.json": {
            "tokenizer_class": "MarianTokenizer",
            "source_lang": config.source_lang,
            "target_lang": config.target_lang,
            "model_max_length": longest,
            "clean_up_tokenization_spaces": False,
        },
    }
    weights = to_marian_weights(run.weights, config, our_ids_of(their_ids))
    return HuggingFaceModel(weights, vocabulary_files, json_files)


def _vocabulary(tokenizer: Tokenizer) -> tuple[dict[str, bytes], list[int]]:
    """Returns the vocabulary in the form that Hugging Face's `MarianTokenizer` reads.

    Returns:
        The contents of the tokenizer's files by file name, and a list that maps each of this
        package's token ids to the same token's id in those files.
    """
    if tokenizer.marian:
        return dict(tokenizer.marian.files), tokenizer.marian.original_ids
    table = json.dumps({piece: i for i, piece in enumerate(tokenizer.pieces)}).encode()
    contents = dict.fromkeys((SOURCE, TARGET), tokenizer.serialized) | {VOCABULARY: table}
    return contents, list(range(len(tokenizer)))
