"""What LibreTranslate's clients ask of a server before they translate: its languages and limits."""

from collections.abc import Sequence

import langcodes

from tfm_paper.serving.models import Model
from tfm_paper.serving.options import Limits
from tfm_paper.serving.protocol import Json
from tfm_paper.text.languages import language_code, script


def client_code(tag: str) -> str:
    """Returns a language's code as LibreTranslate spells it, which for Chinese names the script.

    Weblate falls back from `zh_Hant` to a bare `zh`, and would get Simplified text from that.
    """
    return f"zh-{script(tag)}" if language_code(tag) == "zh" else tag


def languages(models: Sequence[Model]) -> list[Json]:
    """Answers `GET /languages`."""
    targets: dict[str, list[str]] = {}
    for model in models:
        if model.source and model.target:
            source, target = client_code(model.source), client_code(model.target)
            targets.setdefault(source, []).append(target)
            targets.setdefault(target, [])
    return [_named(code) | {"targets": own} for code, own in targets.items()]


def frontend_settings(first: Model, limits: Limits) -> Json:
    """Answers `GET /frontend/settings`."""
    pair = {"source": first.source, "target": first.target}
    return {
        "charLimit": limits.max_characters,
        "frontendTimeout": 500,  # Milliseconds that a page should wait after the last key.
        "apiKeys": False,
        "keyRequired": False,
        "suggestions": False,
        "filesTranslation": False,
        "supportedFilesFormat": [],
        "language": {side: _named(client_code(tag or "und")) for side, tag in pair.items()},
    }


def specification() -> Json:
    """Answers `GET /spec`, in Swagger 2.0. Dialect accepts a server only by this title."""

    def operation(summary: str, required: Sequence[str] = (), optional: Sequence[str] = ()) -> Json:
        parameters = [
            {"name": name, "in": "formData", "type": "string", "required": name in required}
            for name in (*required, *optional)
        ]
        responses = {"200": {"description": "The answer, as JSON"}}
        return {"summary": summary, "parameters": parameters, "responses": responses}

    translate = operation("Translate text", ["q", "source", "target"], ["format", "alternatives"])
    return {
        "swagger": "2.0",
        "info": {
            "title": "LibreTranslate",
            "description": "The part of LibreTranslate's API that tfm-paper serves.",
            "version": "1.9.6",
        },
        "paths": {
            "/translate": {"post": translate},
            "/detect": {"post": operation("Name a text's language", ["q"])},
            "/languages": {"get": operation("List the languages")},
            "/frontend/settings": {"get": operation("Give the limits and the default pair")},
        },
    }


def _named(code: str) -> Json:
    return {"code": code, "name": langcodes.get(code).display_name()}
