"""Writes the model card that every export carries, as Markdown for people and JSON for programs."""

import contextlib
import dataclasses
import json
import os
from typing import Any

from tfm_paper.config.settings import ModelConfig, SearchConfig
from tfm_paper.data.manifest import Manifest
from tfm_paper.data.privacy import public_description
from tfm_paper.errors import CorruptFileError
from tfm_paper.metrics import Scores
from tfm_paper.runs.provenance import RECIPE
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import files, records
from tfm_paper.storage.run_dir import ASSETS, SAVED_MODEL_PARTS

JSON, MARKDOWN = "model_card.json", "model_card.md"
IN_SAVED_MODEL = f"{ASSETS}/{JSON}"

_SETTINGS = ("preset", *ModelConfig.names(), *RECIPE, *SearchConfig.names())


def card_files(run: TrainedRun, *, scored: bool = True) -> dict[str, bytes]:
    """Returns the model card as Markdown and as JSON, in a dict from file name to contents.

    Args:
        scored: Whether to include the run's validation and test scores. Pass False for an export
            that translates differently from the run, such as one with int8 weights.
    """
    card = card_of(run) | ({} if scored else {"valid": None, "test": None})
    return {
        JSON: json.dumps(card, indent=2).encode(),
        MARKDOWN: _markdown(card).encode(errors="replace"),
    }


def write_card(run: TrainedRun, folder: str, *, scored: bool = True) -> None:
    for name, content in card_files(run, scored=scored).items():
        files.write(os.path.join(folder, name), content)


def path_in(saved_model: str) -> str:
    return os.path.join(saved_model, IN_SAVED_MODEL)


def current_export(run: TrainedRun) -> str | None:
    """Returns the path of the run's up-to-date SavedModel export, or None if it has none.

    An export is up to date if none of its files is missing, and its model card matches the run's
    current weights and settings.
    """
    current = card_of(run)
    for version in reversed(run.folder.export_versions()):
        path = os.path.join(run.folder.export, str(version))
        with contextlib.suppress(CorruptFileError):
            card = records.read_record(path_in(path), dict)
            same = "step" in card and card.items() <= current.items()
            if same and all(files.exists(f"{path}/{part}") for part in SAVED_MODEL_PARTS):
                return path
    return None


def card_of(run: TrainedRun) -> dict[str, Any]:
    """Returns the facts for a run's model card, as a dictionary.

    The hyperparameters come from the last stage of the weights' training history. They do not come
    from `config.json`, which a later command may have changed.
    """
    about = dataclasses.asdict(run.provenance)
    history = run.provenance.history
    if not (run.config.disclose_data or run.config.is_converted):  # A converted run names no files.
        for record in (about, *about["history"]):
            record["data"] = public_description(record["data"])
    manifest = Manifest.read(run.folder)
    return {
        **{name: getattr(run.config, name) for name in ("source_lang", "target_lang", *_SETTINGS)},
        **(history[-1].full_recipe if history else dict.fromkeys(RECIPE)),
        **{name: about[name] for name in ("step", "data", "weights", "valid", "test")},
        **{name: about[name] for name in ("overlap", "history", "origin")},
        "training_pairs": manifest.report.kept if manifest else None,
    }


def _markdown(card: dict[str, Any]) -> str:
    def scores(metrics: dict[str, Any] | None, name: str) -> str:
        seen = card["overlap"].get(name)
        note = f", with {seen:,} of its source sentences in the training set" if seen else ""
        return f"{Scores(**metrics)}{note}" if metrics else "not scored"

    def stage(data: str, updates: int, recipe: dict[str, Any]) -> str:
        other = {
            name: value for name, value in recipe.items() if value not in (None, card.get(name))
        }
        return _block({"Data": data, "Updates": f"{updates:,}", **other})

    facts = {
        "Languages": f"{card['source_lang'] or 'unnamed'} to {card['target_lang'] or 'unnamed'}",
        "Data": card["data"],
        **({"Training pairs": f"{card['training_pairs']:,}"} if card["training_pairs"] else {}),
        "Updates": f"{card['step']:,}",
        "Weights": card["weights"] or "the newest checkpoint",
        "Validation": scores(card["valid"], "validation"),
        "Test": scores(card["test"], "test"),
    }
    settings = {name: card[name] for name in _SETTINGS if card[name] not in (None, "")}
    settings |= {name: card[name] for name in ("corpus_weights", "loss") if name in card}
    stages, origin = [stage(**each) for each in card["history"]], card["origin"]
    made = "trained"
    if origin:
        made = "fine-tuned" if stages else "converted"
    parts = [
        "# Model card",
        f'A Transformer ("Attention Is All You Need") {made} with tfm-paper. It knows only its '
        "training data, and will mistranslate text that is unlike it.",
        "Its vocabulary holds the frequent words of the corpus that it was learnt from, names "
        "among them. The model can also repeat sentences that it was trained on.",
        _block(facts),
        "## Settings",
        _block(settings),
    ]
    if len(stages) > 1:
        parts += ["## Stages of training, with the settings that differed", *stages]
    return "\n\n".join(parts + (_pretrained(**origin) if origin else [])) + "\n"


def _pretrained(name: str, license: str, credit: str, card: str) -> list[str]:
    facts = {"Name": name, "Licence": license or "not stated", "Credit": credit or "its makers"}
    quoted = "\n".join(f"    {line}" for line in card.splitlines())
    return ["## The pretrained model", _block(facts), *(["Its own card:", quoted] if card else [])]


def _block(rows: dict[str, Any]) -> str:
    """Formats a dict as an indented Markdown code block, with a name and its value on each line.

    In a code block, characters such as `*` in a user's file name are not read as Markdown.
    """
    return "\n".join(f"    {name:<20}{' '.join(str(v).split())}" for name, v in rows.items())
