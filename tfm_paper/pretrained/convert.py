"""Converts a pretrained model into a run folder: T5, or a Marian model such as OPUS-MT's."""

import dataclasses
import logging
from typing import Any

from tfm_paper import log_filter
from tfm_paper.config import Config
from tfm_paper.config.presets import FINETUNE
from tfm_paper.errors import UserError
from tfm_paper.pretrained import marian, t5
from tfm_paper.pretrained.checks import UnsupportedModelError
from tfm_paper.pretrained.description import Description
from tfm_paper.pretrained.repository import Repository
from tfm_paper.pretrained.weight_files import read_weights
from tfm_paper.runs import provenance
from tfm_paper.runs.alignment_rule import AlignmentRule
from tfm_paper.runs.model_card import write_card
from tfm_paper.runs.provenance import Provenance
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import checkpoints, files
from tfm_paper.storage.arrays import Arrays, weights_digest
from tfm_paper.storage.checkpoints import Checkpoint
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.characters import truncate
from tfm_paper.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)


def convert(pretrained: str, model_dir: str, target_lang: str = "") -> TrainedRun:
    """Converts a pretrained model into a new run folder, and returns the opened run.

    A failed conversion leaves no partial run behind. The model's configuration and vocabulary are
    checked first, so that the large weights file is not downloaded if they are unsuitable.

    Args:
        pretrained: A name on the Hugging Face Hub, or a folder with such a model's files.
        target_lang: For T5, which of its languages the run is to translate into.
    """
    run, repository = RunDir(model_dir), Repository(pretrained)
    _check_is_new(run)
    try:
        settings, tokenizer, convert_weights = _describe(repository, target_lang)
        config = _config(run, settings | {"vocab_size": len(tokenizer)})
        weights = convert_weights(read_weights(repository), config)
    except UnsupportedModelError as reason:
        raise UserError(f"{pretrained} cannot be converted: {reason}.") from reason

    origin = repository.origin()
    if not origin.license:
        log.warning(
            "The header of the model's card names no licence. Look for one before you share it."
        )
    inputs = provenance.current_inputs(run, config)
    inputs |= {"vocabulary": tokenizer.digest, "weights": weights_digest(weights)}
    data = f"that of {origin.name}"
    final = Provenance(
        0,
        data,
        inputs=inputs,
        weights="the pretrained weights",
        origin=origin,
        alignment=_alignment_rule(config, tokenizer, weights),
    )
    with files.atomic_writes(run.path, last="config.json", shared=True) as folder:
        draft = RunDir(folder)
        Checkpoint.final(draft).save(dataclasses.asdict(final), weights=weights)
        del weights
        files.write(draft.vocabulary, tokenizer.serialized)
        dataclasses.replace(config, model_dir=folder).save()
        write_card(TrainedRun.open(folder), folder)
    return TrainedRun.open(run.path)


def _alignment_rule(config: Config, tokenizer: Tokenizer, weights: Arrays) -> AlignmentRule:
    """Runs the model in TensorFlow, to choose the attention that aligns its words."""
    with log_filter.hide_native_logs():
        from tfm_paper.model import new_model
        from tfm_paper.runs.alignment_choice import choose_alignment_rule

        model = new_model(config, tokenizer)
        checkpoints.assign(checkpoints.by_name(model.weights), weights)
        return choose_alignment_rule(model, tokenizer)


def _check_is_new(run: RunDir) -> None:
    files.check_utf8_name(run.path)
    if files.list_dir(run.path):
        raise UserError(f"--model_dir={run.path} is not empty. Name a new folder.")


def _describe(repository: Repository, target_lang: str) -> Description:
    contents = repository.read_json("config.json", required=True)
    if "format_version" in contents:
        raise UnsupportedModelError("it is a run already, which every command takes as it is")
    kind = contents.get("model_type")
    if kind == "marian":
        return marian.describe(repository, contents, target_lang)
    if kind == "t5":
        return t5.describe(repository, contents, target_lang)
    if kind in ("mt5", "umt5"):
        raise UnsupportedModelError(
            f"{kind} is a later version of T5, with a gated feed-forward network and an output "
            "matrix of its own, and only the first version is read"
        )
    raise UnsupportedModelError(
        f"its model_type is {truncate(str(kind))}, and only marian and t5 are read"
    )


def _config(run: RunDir, settings: dict[str, Any]) -> Config:
    try:
        return Config(model_dir=run.path, preset=FINETUNE, **settings)
    except UserError as error:
        raise UnsupportedModelError(f"as our settings, {str(error).rstrip('.')}") from error
