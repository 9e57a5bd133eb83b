"""Converts what earlier releases stored to today's format. No other module knows of old formats.

`config.json`, `state.json` and `manifest.json` each carry a `format_version`, and a file without
one has format 1. Readers convert each file in memory and change nothing. Only `train` and `prepare`
call `upgrade_folder`, which rewrites the files.

Format 1 has two variants, because release `fbee9af` added fields to it. This module spells out the
old names and limits, so that a later change to the package cannot change what an old file means.
"""

import contextlib
import functools
import hashlib
import io
import logging
import os
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tfm_paper.errors import CorruptFileError
from tfm_paper.storage import files, records
from tfm_paper.storage.arrays import Arrays, weights_digest
from tfm_paper.storage.records import Json

log = logging.getLogger(__name__)

FORMAT_VERSION = 2

_RENAMED_IN_STATE = {"basis": "inputs", "untouched": "parent", "journal": "log_sizes"}
_UPPER_LIMITS = {
    **dict.fromkeys(("num_layers", "encoder_layers", "decoder_layers"), 1_000),
    **dict.fromkeys(("vocab_size", "max_minutes"), 10**9),
    "batch_tokens": 10**7,
    "cpu_replicas": 256,
}
_TRAINING_FLAGS = ("dataset", "train_source", "train_target", "train_file")
_SET_BY_THE_DEMO = [
    "source_lang",
    "target_lang",
    "train_steps",
    "batch_tokens",
    "warmup_steps",
    "learning_rate_scale",
    "checkpoint_every",
    "average_checkpoints",
]
_RECIPE = [
    "dropout",
    "batch_tokens",
    "optimizer",
    "schedule",
    "warmup_steps",
    "learning_rate_scale",
    "weight_decay",
    "label_smoothing",
    "vary_pairs",
    "seed",
    "precision",
]
_SCORE_SETTINGS = [
    "max_length",
    "num_layers",
    "d_model",
    "d_ff",
    "num_heads",
    "d_k",
    "d_v",
    "norm",
    "positions",
    "attention",
    "beam_size",
    "alpha",
    "target_lang",
    "label_smoothing",
    "average_checkpoints",
]
_SETS = {"validation": "valid", "test": "test"}  # Each with the name of its files and its score.
_UNKNOWN_SET = "unknown"  # It equals no set's digest, so a score on such a set is never reported.


def upgrade_settings(settings: Json) -> Json:
    """Returns the contents of a `config.json` in the current format, whichever release wrote it."""
    if _is_current(settings):
        return settings
    settings = settings | {"format_version": FORMAT_VERSION}

    # Format 1 had no upper limits, and saved the time limit of whichever command ran last.
    for name, value in settings.items():
        if type(value) in (int, float):
            settings[name] = min(value, _UPPER_LIMITS.get(name, 10**18))
    if settings.get("train_steps") or not settings.get("max_minutes"):
        settings["max_minutes"] = None

    settings["from_corpus"] = settings.pop("from_labels", [])
    is_converted = settings.get("preset") == "finetune" and not settings.get("init_from")
    if not is_converted and not any(settings.get(flag) for flag in _TRAINING_FLAGS):
        settings["from_corpus"] = _SET_BY_THE_DEMO
    return settings


def upgrade_state(state: Json, run_path: str) -> Json:
    """Returns the contents of a checkpoint's or `final/`'s `state.json` in the current format."""
    if _is_current(state):
        return state
    state = {_RENAMED_IN_STATE.get(name, name): value for name, value in state.items()}
    state["format_version"] = FORMAT_VERSION
    inputs = records.convert(state.get("inputs", {}), Json)
    if state.get("origin") or inputs.keys() >= _SETS.keys():
        return state

    # The first release stored neither what trained the weights nor what they were scored on.
    # The folder's settings and data still say so, since `upgrade_folder` runs before they change.
    settings = upgrade_settings(_read_or_empty(f"{run_path}/config.json"))
    manifest = _read_or_empty(f"{run_path}/data/manifest.json")
    known = {"stop_loops": True, "recase": False} | _pick(settings, _SCORE_SETTINGS)
    known |= _pick(manifest, ["vocabulary"]) | _digests_of_sets(state, run_path)
    state["inputs"] = known | inputs
    if not state.get("history"):
        recipe = _pick(settings, _RECIPE)
        if settings.get("schedule") == "linear":
            recipe |= _pick(settings, ["train_steps"])
        stage = {"data": state.get("data", ""), "updates": state.get("step"), "recipe": recipe}
        state["history"] = [stage]
    if not state.get("overlap") and isinstance(manifest.get("report"), dict):
        state["overlap"] = manifest["report"].get("overlap", {})
    return state


def upgrade_manifest(manifest: Json, run_path: str) -> Json:
    """Returns the contents of a `data/manifest.json` in the current format."""
    if _is_current(manifest):
        return manifest
    manifest = manifest | {"format_version": FORMAT_VERSION}
    if "texts" not in manifest:
        # When a corpus was moved, the first release noted its new place only in `config.json`.
        flags = records.convert(manifest.get("flags"), Json)
        paths = [name for name in flags if name.startswith(("train_", "valid_", "test_", "data_"))]
        manifest["flags"] = flags | _pick(_read_or_empty(f"{run_path}/config.json"), paths)
        manifest["texts"] = {}
    return manifest


def upgrade_folder(run_path: str, *, same_corpus: bool) -> None:
    """Rewrites a run's JSON files in today's format. The caller must hold the run's lock.

    `config.json` is written last, so an interrupted upgrade is finished by the next command.

    Args:
        same_corpus: Whether the command that is about to run names the same corpus as the run.
    """
    steps = files.list_dir(f"{run_path}/checkpoints")
    for folder in ["final", *(f"checkpoints/{step}" for step in steps)]:
        # A set that was deleted will be prepared again, perhaps from other text. Its old score is
        # kept only if the corpus is the same, and there is no checkpoint to score again.
        trusts_new_sets = same_corpus and not (folder == "final" and steps)
        upgrade = functools.partial(_state_to_store, run_path, trusts_new_sets)
        _rewrite(f"{run_path}/{folder}/state.json", upgrade)
    _rewrite(f"{run_path}/data/manifest.json", lambda old: upgrade_manifest(old, run_path))
    _rewrite(f"{run_path}/config.json", upgrade_settings)


def upgrade_model_card(card: Json, export_path: str) -> Json:
    """Adds the fields that the model cards of the first release lack."""
    if "stop_loops" not in card:
        log.warning("%s cannot stop repetition. For that, export its run again.", export_path)
    history = [{"data": card.get("data", ""), "updates": card.get("step"), "recipe": {}}]
    return {"stop_loops": False, "recase": False, "history": history, "origin": None} | card


def saved_model_vocabulary(assets_path: str, graph_def: Any) -> bytes:
    """Returns a SavedModel's vocabulary. The first release stored it only inside the graph."""
    path = os.path.join(assets_path, "vocab.model")
    if files.exists(path):
        return files.read(path)
    (op,) = (node for node in graph_def.node if node.op == "SentencepieceOp")
    return op.attr["model"].s


def upgrade_export_digest(stored: str, weights: Arrays) -> str:
    """Updates the hash by which a CTranslate2 export names the weights that it was made from.

    Earlier releases hashed the checksums of the `.npy` files inside `weights.npz`. If `stored` is
    that kind of hash of `weights`, this returns today's kind. Otherwise it returns `stored`.
    """
    checksums = []
    for name, array in weights.items():
        file = io.BytesIO()
        np.save(file, array)
        checksums.append((f"{name}.npy", zlib.crc32(file.getvalue())))
    old_digest = hashlib.sha256(repr(sorted(checksums)).encode()).hexdigest()
    return weights_digest(weights) if stored == old_digest else stored


def _is_current(record: Json) -> bool:
    return record.get("format_version") == FORMAT_VERSION


def _rewrite(path: str, upgrade: Callable[[Json], Json]) -> None:
    """Rewrites a JSON file in the current format, if an earlier release wrote it.

    A missing or damaged file is left alone, since the code that later loads it reports the error.
    """
    with contextlib.suppress(CorruptFileError):
        if not records.read_record(path, _is_current):
            files.write(path, records.to_json(records.read_record(path, upgrade)))


def _state_to_store(run_path: str, trusts_new_sets: bool, state: Json) -> Json:
    """Converts an old `state.json` for writing back to the disk.

    Old states do not say which validation and test sets their scores were measured on, so the sets
    in the run's folder are assumed. If those were deleted, the scores are marked as unusable,
    unless `trusts_new_sets` says that the same sets will be prepared again.
    """
    state = upgrade_state(state, run_path)
    inputs = records.convert(state.get("inputs", {}), Json)
    if state.get("origin") or inputs.keys() >= _SETS.keys():
        return state
    if trusts_new_sets:  # It stays in format 1, so its sets are looked up once they exist again.
        return state | {"format_version": 1}
    return state | {"inputs": dict.fromkeys(_SETS, _UNKNOWN_SET) | inputs}


def _digests_of_sets(state: Json, run_path: str) -> dict[str, str]:
    """Returns a hash of each of the validation and test sets that the run's folder still holds."""
    digests = {}
    for name, prefix in _SETS.items():
        with contextlib.suppress(OSError, ValueError):
            paths = [f"{run_path}/data/{prefix}.{side}.txt" for side in ("source", "target")]
            sides = [files.read(path).decode().split("\n")[:-1] for path in paths]
            pairs = list(zip(sides[0], sides[1], strict=True))
            scores = records.convert(state.get(prefix) or {}, Json)
            same_size = scores.get("sentences", len(pairs)) == len(pairs)
            digests[name] = records.pairs_digest(pairs) if same_size else _UNKNOWN_SET
    return digests


def _read_or_empty(path: str) -> Json:
    try:
        return records.read_record(path, dict)
    except CorruptFileError:
        return {}


def _pick(record: Json, names: list[str]) -> Json:
    return {name: record[name] for name in names if name in record}
