"""Packs an explanation, with the styles and scripts of `static/`, into one HTML file."""

import base64
import dataclasses
import html
import json
import string
from collections.abc import Mapping
from importlib import resources
from typing import TYPE_CHECKING, Any

import numpy as np

from tfm_paper.config.settings import EXTRA_LENGTH
from tfm_paper.explain.patterns import patterns_of
from tfm_paper.explain.trace import AttentionTrace
from tfm_paper.inference.length_penalty import length_penalty

if TYPE_CHECKING:
    from tfm_paper.explain.explanation import Explanation

_SCRIPTS = (
    *("draw.js", "keyboard.js", "summary.js", "pieces.js", "vectors.js", "attention.js"),
    *("heads.js", "formula.js", "decoding.js", "live.js", "main.js"),
)
# The page is made to be passed on, so it gets none of the settings that name the user's files.
_SETTINGS = (
    *("depths", "num_heads", "d_model", "d_ff", "key_dim", "vocab_size", "norm", "positions"),
    *("activation", "attention", "beam_size", "alpha", "recase", "source_lang", "target_lang"),
    "feed_forward",
)


def render(explanation: "Explanation", live: Mapping[str, Any] | None = None) -> str:
    """`live` is for a page that a server sends, which may ask that server for more."""
    config, attention = explanation.config, explanation.attention
    limit = len(explanation.source_ids) + EXTRA_LENGTH
    data = vars(explanation) | {
        "config": {name: getattr(config, name) for name in _SETTINGS}
        | {"is_demo": config.is_demo and not config.is_converted},
        "follows_formula": all(map(_follows_formula, attention.values())),
        "patterns": {
            kind: [pattern._asdict() for pattern in patterns_of(kind, own)]
            for kind, own in attention.items()
        },
        "length_limit": limit,
        "penalties": [length_penalty(length, config.alpha) for length in range(limit + 1)],
        "live": live,
    }
    return _filled(
        "page.html",
        server="'self'" if live else "'none'",
        script="\n".join(map(_static, _SCRIPTS)),
        # With no "<", no text can end the element that holds it. The scripts set only text nodes.
        data=json.dumps(data, default=_plain, separators=(",", ":")).replace("<", "\\u003c"),
    )


def render_refusal(cause: str, asked: Mapping[str, str]) -> bytes:
    """Returns a server's page for a sentence that gets no report, with a form to try again."""
    texts = {"cause": cause} | {name: asked.get(name, "") for name in ("text", "source", "target")}
    page = _filled("refusal.html", **{name: html.escape(text) for name, text in texts.items()})
    return page.encode(errors="replace")


def _filled(template: str, **parts: str) -> str:
    style = _static("theme.css") + _static("page.css")
    return string.Template(_static(template)).substitute(parts, style=style)


def _follows_formula(attention: AttentionTrace) -> bool:
    """Whether the page may call these weights softmax(QKᵀ/√d_k). A custom layer's may not be."""
    scores = attention.queries @ attention.keys.swapaxes(-1, -2) / attention.keys.shape[-1] ** 0.5
    scores = np.where(attention.mask, scores, -np.inf)
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.allclose(powers / powers.sum(axis=-1, keepdims=True), attention.weights, atol=1e-3)


def _plain(value: Any) -> dict[str, Any]:
    """Turns a dataclass into its fields, and an array into 16-bit floats: ample for the eye."""
    if dataclasses.is_dataclass(value):
        return vars(value)
    most = np.finfo(np.float16).max
    halves = value.astype(np.float32).clip(-most, most).astype("<f2")
    return {"shape": value.shape, "float16": base64.b64encode(halves.tobytes()).decode()}


def _static(name: str) -> str:
    return (resources.files(__package__) / "static" / name).read_text(encoding="utf-8")
