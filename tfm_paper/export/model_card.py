"""The model card that every export carries, for people as Markdown and for programs as JSON."""

import json
import os
from typing import Any

from tfm_paper import checkpoints, storage
from tfm_paper.config import LearningConfig, ModelConfig, SearchConfig
from tfm_paper.metrics import Scores
from tfm_paper.run_dir import RunDir
from tfm_paper.trained_run import TrainedRun

ASSETS = "assets.extra"  # Where a SavedModel keeps files that are not its own.
JSON, MARKDOWN = "model_card.json", "model_card.md"

_RECIPE = ("batch_tokens", *LearningConfig.names(), "seed")
_SETTINGS = ("preset", *ModelConfig.names(), *_RECIPE, "precision", *SearchConfig.names())


def card_files(run: TrainedRun) -> dict[str, bytes]:
    """Returns the card of the weights that the run translates with, by file name."""
    state, _ = checkpoints.trained(run.folder)
    card = {
        **{name: getattr(run.config, name) for name in ("source_lang", "target_lang", *_SETTINGS)},
        **{name: state.get(name) for name in ("step", "data", "weights", "valid", "test")},
    }
    return {JSON: json.dumps(card, indent=2).encode(), MARKDOWN: _markdown(card).encode()}


def write_card(run: TrainedRun, folder: str) -> None:
    for name, content in card_files(run).items():
        storage.write(os.path.join(folder, name), content)


def exported_step(run: RunDir) -> int | None:
    """Returns the step of the run's newest SavedModel, if it has one."""
    try:
        path = os.path.join(run.export, str(run.export_versions()[-1]), ASSETS, JSON)
        return json.loads(storage.read(path))["step"]
    except (LookupError, OSError, ValueError):
        return None


def _markdown(card: dict[str, Any]) -> str:
    facts = {
        "Languages": f"{card['source_lang'] or 'unnamed'} to {card['target_lang'] or 'unnamed'}",
        "Data": card["data"],
        "Updates": f"{card['step']:,}",
        "Weights": card["weights"] or "the newest checkpoint of an unfinished run",
        "Validation": Scores(**card["valid"]) if card["valid"] else "not scored",
        "Test": Scores(**card["test"]) if card["test"] else "not scored",
    }
    settings = {name: card[name] for name in _SETTINGS if card[name] not in (None, "")}

    def block(rows: dict[str, Any]) -> str:  # Indented, so that a file's name is never markup.
        return "\n".join(f"    {name:<20}{' '.join(str(v).split())}" for name, v in rows.items())

    return (
        '# Model card\n\nA Transformer ("Attention Is All You Need") trained with tfm-paper. It '
        "knows only its training data, and will mistranslate text that is unlike it.\n\n"
        f"{block(facts)}\n\n## Settings\n\n{block(settings)}\n"
    )
