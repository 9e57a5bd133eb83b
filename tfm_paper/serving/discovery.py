"""Describes the server's languages, limits and API in the form that LibreTranslate clients read."""

from collections.abc import Sequence

import langcodes

from tfm_paper.documents.formats import FORMAT_OF_EXTENSION
from tfm_paper.serving.models import Model, client_code
from tfm_paper.serving.options import Limits
from tfm_paper.serving.protocol import Json


def languages(models: Sequence[Model]) -> list[Json]:
    """Returns the body of `GET /languages`: each language, and those it can be translated into."""
    targets: dict[str, list[str]] = {}
    for model in models:
        if model.source and model.target:
            source, target = client_code(model.source), client_code(model.target)
            targets.setdefault(source, []).append(target)
            targets.setdefault(target, [])
    return [_describe_language(code) | {"targets": codes} for code, codes in targets.items()]


def frontend_settings(default_model: Model, limits: Limits) -> Json:
    """Returns the body of `GET /frontend/settings`: the limits and the default language pair."""
    source = client_code(default_model.source or "und")  # "und" is the tag for "undetermined".
    target = client_code(default_model.target or "und")
    return {
        "charLimit": limits.max_characters,
        "frontendTimeout": 500,  # Milliseconds that a page should wait after the last keystroke.
        "apiKeys": False,
        "keyRequired": False,
        "suggestions": False,
        "filesTranslation": True,
        "supportedFilesFormat": [".txt", *FORMAT_OF_EXTENSION],
        "language": {"source": _describe_language(source), "target": _describe_language(target)},
    }


def specification() -> Json:
    """Returns the body of `GET /spec`: a Swagger 2.0 description of the LibreTranslate routes."""

    def operation(summary: str, required: Sequence[str] = (), optional: Sequence[str] = ()) -> Json:
        parameters = [
            {
                "name": name,
                "in": "formData",
                "type": "file" if name == "file" else "string",
                "required": name in required,
            }
            for name in (*required, *optional)
        ]
        responses = {"200": {"description": "The answer, as JSON"}}
        return {"summary": summary, "parameters": parameters, "responses": responses}

    translate = operation("Translate text", ["q", "source", "target"], ["format", "alternatives"])
    return {
        "swagger": "2.0",
        "info": {
            "title": "LibreTranslate",  # The Dialect app rejects a server with any other title.
            "description": "The part of LibreTranslate's API that tfm-paper serves.",
            "version": "1.9.6",
        },
        "paths": {
            "/translate": {"post": translate},
            "/translate_file": {
                "post": operation("Translate a file", ["file", "source", "target"])
            },
            "/detect": {"post": operation("Name a text's language", ["q"])},
            "/languages": {"get": operation("List the languages")},
            "/frontend/settings": {"get": operation("Give the limits and the default pair")},
        },
    }


def _describe_language(code: str) -> Json:
    return {"code": code, "name": langcodes.get(code).display_name()}
