"""The model card that every export carries, for people as Markdown and for programs as JSON."""

import contextlib
import dataclasses
import json
import os
from typing import Any

from tfm_paper import storage, stored
from tfm_paper.config import ModelConfig, SearchConfig
from tfm_paper.errors import Damaged
from tfm_paper.metrics import Scores
from tfm_paper.provenance import RECIPE
from tfm_paper.run_dir import SAVED_MODEL_PARTS
from tfm_paper.trained_run import TrainedRun

ASSETS = "assets.extra"  # Where a SavedModel keeps files that are not its own.
JSON, MARKDOWN = "model_card.json", "model_card.md"
IN_SAVED_MODEL = f"{ASSETS}/{JSON}"

_SETTINGS = ("preset", *ModelConfig.names(), *RECIPE, *SearchConfig.names())


def card_files(run: TrainedRun, *, rounded: bool = False) -> dict[str, bytes]:
    """Returns the card of the run's weights, by file name. `rounded` ones have no scores."""
    card = _card(run) | ({"valid": None, "test": None} if rounded else {})
    return {
        JSON: json.dumps(card, indent=2).encode(),
        MARKDOWN: _markdown(card).encode(errors="replace"),
    }


def write_card(run: TrainedRun, folder: str, *, rounded: bool = False) -> None:
    for name, content in card_files(run, rounded=rounded).items():
        storage.write(os.path.join(folder, name), content)


def path_in(saved_model: str) -> str:
    return os.path.join(saved_model, IN_SAVED_MODEL)


def export_of(run: TrainedRun) -> str | None:
    """Returns the run's newest whole SavedModel that has the card which a new one would get."""
    current = _card(run)
    for version in reversed(run.folder.export_versions()):
        path = os.path.join(run.folder.export, str(version))
        with contextlib.suppress(Damaged):
            card = stored.read_record(path_in(path), dict)
            same = "step" in card and card.items() <= current.items()  # Older cards say less.
            if same and all(storage.exists(f"{path}/{part}") for part in SAVED_MODEL_PARTS):
                return path
    return None


def _card(run: TrainedRun) -> dict[str, Any]:
    """The recipe is the one that made the last updates, whatever the run's settings are now."""
    about = dataclasses.asdict(run.provenance)
    return {
        **{name: getattr(run.config, name) for name in ("source_lang", "target_lang", *_SETTINGS)},
        **(about["history"][-1]["recipe"] if about["history"] else {}),
        **{name: about[name] for name in ("step", "data", "weights", "valid", "test")},
        **{name: about[name] for name in ("overlap", "history")},
    }


def _markdown(card: dict[str, Any]) -> str:
    def scores(figures: dict[str, Any] | None, name: str) -> str:
        seen = card["overlap"].get(name)
        note = f", of whose sources {seen:,} were trained on" if seen else ""
        return f"{Scores(**figures)}{note}" if figures else "not scored"

    facts = {
        "Languages": f"{card['source_lang'] or 'unnamed'} to {card['target_lang'] or 'unnamed'}",
        "Data": card["data"],
        "Updates": f"{card['step']:,}",
        "Weights": card["weights"] or "the newest checkpoint",
        "Validation": scores(card["valid"], "validation"),
        "Test": scores(card["test"], "test"),
    }
    settings = {name: card[name] for name in _SETTINGS if card[name] not in (None, "")}

    def block(rows: dict[str, Any]) -> str:  # Indented, so that a file's name is never markup.
        return "\n".join(f"    {name:<20}{' '.join(str(v).split())}" for name, v in rows.items())

    def stage(data: str, updates: int, recipe: dict[str, Any]) -> str:
        other = {name: value for name, value in recipe.items() if value != card.get(name)}
        return block({"Data": data, "Updates": f"{updates:,}", **other})

    stages = [stage(**each) for each in card["history"]]
    history = "\n\n".join(["\n## Stages of training, with the settings that differed", *stages])
    return (
        '# Model card\n\nA Transformer ("Attention Is All You Need") trained with tfm-paper. It '
        "knows only its training data, and will mistranslate text that is unlike it.\n\n"
        f"{block(facts)}\n\n## Settings\n\n{block(settings)}\n"
    ) + (f"{history}\n" if len(stages) > 1 else "")
