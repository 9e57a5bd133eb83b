"""Packs an explanation, with the styles and scripts of `static/`, into one HTML file."""

import base64
import dataclasses
import json
import string
from importlib import resources
from typing import TYPE_CHECKING, Any

import numpy as np

from tfm_paper.explain.trace import AttentionTrace

if TYPE_CHECKING:
    from tfm_paper.explain.explanation import Explanation

_SCRIPTS = ("draw.js", "vectors.js", "attention.js", "formula.js", "decoding.js", "main.js")
# The page is made to be passed on, so it gets none of the settings that name the user's files.
_SETTINGS = (
    *("depths", "num_heads", "d_model", "d_ff", "key_dim", "vocab_size", "norm", "positions"),
    *("activation", "attention", "beam_size", "alpha", "source_lang", "target_lang"),
)


def render(explanation: "Explanation") -> str:
    data = vars(explanation) | {
        "config": {name: getattr(explanation.config, name) for name in _SETTINGS}
        | {"is_demo": explanation.config.is_demo and not explanation.config.is_converted},
        "follows_formula": all(map(_follows_formula, explanation.attention.values())),
    }
    return string.Template(_static("page.html")).substitute(
        style=_static("page.css"),
        script="\n".join(map(_static, _SCRIPTS)),
        # With no "<", no text can end the element that holds it. The scripts set only text nodes.
        data=json.dumps(data, default=_plain, separators=(",", ":")).replace("<", "\\u003c"),
    )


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
