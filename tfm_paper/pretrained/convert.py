"""Converts a pretrained Marian model, such as one of OPUS-MT's, into a run folder."""

import dataclasses
import logging
from typing import Any

from tfm_paper.config import Config
from tfm_paper.config.presets import FINETUNE
from tfm_paper.errors import UserError
from tfm_paper.pretrained import marian
from tfm_paper.pretrained.marian import MarianConfig, UnsupportedModelError
from tfm_paper.pretrained.repository import Repository
from tfm_paper.pretrained.weight_files import read_weights
from tfm_paper.runs import provenance
from tfm_paper.runs.model_card import write_card
from tfm_paper.runs.provenance import Provenance
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import files, records
from tfm_paper.storage.arrays import weights_digest
from tfm_paper.storage.checkpoints import Checkpoint
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.characters import truncate
from tfm_paper.text.marian_vocabulary import FILES, pack
from tfm_paper.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)


def convert(pretrained: str, model_dir: str) -> TrainedRun:
    """Converts a pretrained Marian model into a new run folder, and returns the opened run.

    A failed conversion leaves no partial run behind. The model's configuration and vocabulary are
    checked first, so that the large weights file is not downloaded if they are unsuitable.
    """
    run, repository = RunDir(model_dir), Repository(pretrained)
    _check_is_new(run)
    try:
        network, settings = _read_settings(repository)
        tokenizer, original_ids = _read_tokenizer(repository, network)
        config = _config(run, settings | {"vocab_size": len(tokenizer)})
        theirs = read_weights(repository)
        weights = marian.from_marian_weights(theirs, network, config, original_ids)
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
    final = Provenance(0, data, inputs=inputs, weights="the pretrained weights", origin=origin)
    with files.atomic_writes(run.path, last="config.json", shared=True) as folder:
        draft = RunDir(folder)
        Checkpoint.final(draft).save(dataclasses.asdict(final), weights=weights)
        del weights
        files.write(draft.vocabulary, tokenizer.serialized)
        dataclasses.replace(config, model_dir=folder).save()
        write_card(TrainedRun.open(folder), folder)
    return TrainedRun.open(run.path)


def _check_is_new(run: RunDir) -> None:
    files.check_utf8_name(run.path)
    if files.list_dir(run.path):
        raise UserError(f"--model_dir={run.path} is not empty. Name a new folder.")


def _read_settings(repository: Repository) -> tuple[MarianConfig, dict[str, Any]]:
    found = repository.read_json("config.json", required=True)
    if "format_version" in found:
        raise UnsupportedModelError("it is a run already, which every command takes as it is")
    if (kind := found.get("model_type")) != "marian":
        raise UnsupportedModelError(
            f"its model_type is {truncate(str(kind))}, and only marian is read"
        )
    try:
        network = records.convert(found, MarianConfig)
    except ValueError as error:
        raise UnsupportedModelError(f"its config.json is not understood ({error})") from error
    texts = repository.read_json("tokenizer_config.json")
    if texts.get("separate_vocabs"):
        raise UnsupportedModelError("it has a vocabulary for each side, and our model shares one")
    search = found | repository.read_json("generation_config.json")
    alpha = search.get("length_penalty")
    return network, network.settings() | {
        **{side: texts.get(side) or "" for side in ("source_lang", "target_lang")},
        "beam_size": search.get("num_beams") or Config.defaults()["beam_size"],
        "alpha": 1.0 if alpha is None else alpha,  # transformers then divides by the length.
    }


def _read_tokenizer(repository: Repository, network: MarianConfig) -> tuple[Tokenizer, list[int]]:
    """Builds this package's tokenizer from a pretrained Marian model's vocabulary files.

    The tokens get new ids. So the result is the tokenizer, and a list that maps each new id to the
    token's id in the Marian model.
    """
    contents = {name: files.read(repository.require(name)) for name in FILES}
    try:
        tokenizer = Tokenizer(pack(contents))
    except (RuntimeError, ValueError, TypeError) as error:
        cause = truncate(str(error), 200)
        raise UnsupportedModelError(f"one of {', '.join(FILES)} is damaged ({cause})") from error
    assert tokenizer.marian
    ids = tokenizer.marian.original_ids
    size = len(tokenizer) - 1  # Marian has no BOS.
    if size != network.vocab_size:
        raise UnsupportedModelError(
            f"vocab.json has {size:,} pieces, and the model {network.vocab_size:,}"
        )
    if ids[tokenizer.EOS] != network.eos_token_id or network.decoder_start_token_id not in ids:
        raise UnsupportedModelError("config.json and vocab.json disagree about the special ids")
    return tokenizer, ids


def _config(run: RunDir, settings: dict[str, Any]) -> Config:
    try:
        return Config(model_dir=run.path, preset=FINETUNE, **settings)
    except UserError as error:
        raise UnsupportedModelError(f"as our settings, {str(error).rstrip('.')}") from error
