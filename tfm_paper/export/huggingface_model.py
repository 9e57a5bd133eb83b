"""What the exports to Hugging Face's Marian and T5 have in common."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage.arrays import Arrays
from tfm_paper.text.tokenizer import Tokenizer

SEARCH = "generation_config.json"


class HuggingFaceModel(NamedTuple):
    """A model in the form that transformers reads."""

    weights: Arrays
    vocabulary_files: Mapping[str, bytes]  # By file name.
    json_files: dict[str, dict[str, Any]]


def our_ids_of(their_ids: list[int]) -> list[int]:
    """Inverts a list of their id for each of ours. Where PAD and BOS share an id, BOS wins."""
    by_their_id = {theirs: ours for ours, theirs in enumerate(their_ids)}
    return [by_their_id[theirs] for theirs in sorted(by_their_id)]


def special_ids(their_ids: list[int]) -> dict[str, int]:
    """Returns the ids of PAD, BOS and EOS in the exported vocabulary, by transformers' names."""
    return {
        "pad_token_id": their_ids[Tokenizer.PAD],
        "decoder_start_token_id": their_ids[Tokenizer.BOS],
        "eos_token_id": their_ids[Tokenizer.EOS],
    }


def search_settings(run: TrainedRun, their_ids: list[int], max_length: int) -> dict[str, Any]:
    """Returns the contents of `generation_config.json`: the search that is nearest to the run's."""
    config = run.config
    never_written = {their_ids[id_] for id_ in Tokenizer.NEVER_WRITTEN}
    never_written.update(their_ids[run.tokenizer.writable :])
    eos = their_ids[Tokenizer.EOS]
    return {
        **special_ids(their_ids),
        "forced_eos_token_id": eos,
        "bad_words_ids": [[id_] for id_ in sorted(never_written)],
        "begin_suppress_tokens": [eos],
        "max_length": max_length,
        "num_beams": config.beam_size,
        **({"length_penalty": config.alpha} if config.beam_size > 1 else {}),
    }
