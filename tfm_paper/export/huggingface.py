"""Writes a run's model as a folder that transformers loads as a `MarianMTModel`."""

import dataclasses
import json
import os
from typing import Any

from tfm_paper.errors import require_extra
from tfm_paper.export.output_folder import check_expressible, output_folder
from tfm_paper.pretrained import marian
from tfm_paper.pretrained.marian import MarianConfig
from tfm_paper.runs import model_card
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import files, records
from tfm_paper.text.languages import language_code
from tfm_paper.text.marian_vocabulary import SOURCE, TARGET, VOCABULARY
from tfm_paper.text.tokenizer import Tokenizer

_SUPPORTED = ("activation", "output_bias")
_WEIGHTS, _SEARCH = "model.safetensors", "generation_config.json"


def export_huggingface(run: TrainedRun, output: str = "") -> str:
    """Writes the model for Hugging Face transformers, and returns the folder.

    An earlier export in the folder is replaced only once the new one is complete.
    """
    require_extra("huggingface", "safetensors")
    import safetensors.numpy

    config = run.config
    # Marian's ε is fixed. Beside a variance near 1, a smaller one differs by parts in a million.
    supported = (
        [*_SUPPORTED, "norm_epsilon"] if config.norm_epsilon <= marian.EPSILON else _SUPPORTED
    )
    check_expressible("Hugging Face's Marian", config.unsupported_by(supported))
    folder = output_folder(output, run.folder.huggingface, _SEARCH, model_card.JSON)

    contents, their_ids = _vocabulary(run.tokenizer)
    # Where BOS and PAD are one piece there, the later of the two gives it its row.
    our_ids = [ours for _, ours in sorted({t: o for o, t in enumerate(their_ids)}.items())]
    weights = marian.to_marian_weights(run.weights, config, our_ids)
    contents[_WEIGHTS] = safetensors.numpy.save(weights, {"format": "pt"})
    for name, record in _records(run, their_ids).items():
        contents[name] = records.to_json(record)
    card = model_card.card_files(run, scored=False)  # transformers has another search.
    contents |= {model_card.JSON: card[model_card.JSON]}
    contents |= {"README.md": _front_matter(run) + card[model_card.MARKDOWN]}
    with files.atomic_writes(folder, last=_WEIGHTS, shared=True) as draft:
        for name, content in contents.items():
            files.write(os.path.join(draft, name), content)
    return folder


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


def _records(run: TrainedRun, their_ids: list[int]) -> dict[str, dict[str, Any]]:
    config, eos = run.config, their_ids[Tokenizer.EOS]
    ids = {
        "pad_token_id": their_ids[Tokenizer.PAD],
        "decoder_start_token_id": their_ids[Tokenizer.BOS],
        "eos_token_id": eos,
    }
    network = MarianConfig.of(config, vocab_size=max(their_ids) + 1, **ids)
    longest = network.max_position_embeddings
    return {
        "config.json": {
            "model_type": "marian",
            "architectures": ["MarianMTModel"],
            **dataclasses.asdict(network),
            "forced_eos_token_id": eos,
        },
        _SEARCH: {
            **ids,
            "forced_eos_token_id": eos,
            "bad_words_ids": [[i] for i in sorted({their_ids[i] for i in Tokenizer.NEVER_WRITTEN})],
            "begin_suppress_tokens": [eos],
            "max_length": longest,
            "num_beams": config.beam_size,
            **({"length_penalty": config.alpha} if config.beam_size > 1 else {}),
        },
        "tokenizer_config.json": {
            "tokenizer_class": "MarianTokenizer",
            "source_lang": config.source_lang,
            "target_lang": config.target_lang,
            "model_max_length": longest,
            "clean_up_tokenization_spaces": False,
        },
    }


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
