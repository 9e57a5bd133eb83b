"""Nearest words and analogies in a run's embedding matrix. Nothing here loads TensorFlow."""

import logging
import os
import re
from typing import NamedTuple

import numpy as np

from tfm_paper.checkpoints import EMBEDDINGS
from tfm_paper.errors import UserError
from tfm_paper.text import SURROGATES, escaped, one_line
from tfm_paper.tokenizer import Tokenizer
from tfm_paper.trained_run import TrainedRun

log = logging.getLogger(__name__)

_SPACE = "▁"  # How a piece says that it starts a word.

Term = tuple[int, str]  # A sign and a word.


class Neighbour(NamedTuple):
    piece: str
    cosine: float


def neighbours(model_dir: str | os.PathLike[str], word: str, count: int = 10) -> list[Neighbour]:
    """Returns the pieces nearest to `word`, which stands for the mean of its pieces."""
    terms = [(1, checked_text(word, "--neighbours"))]
    return _nearest(TrainedRun.open(model_dir), terms, count)


def analogy(model_dir: str | os.PathLike[str], words: str, count: int = 10) -> list[Neighbour]:
    """Returns the pieces nearest to a sum of words such as `北京 - 中国 + 法国`.

    As is usual for this test, each word is scaled to length 1, and none of them can be the answer.
    """
    terms = parse_sum(checked_text(words, "--analogy"))
    return _nearest(TrainedRun.open(model_dir), terms, count)


def parse_sum(text: str) -> list[Term]:
    """Splits `a - b + c`. Where the sum has spaces, a hyphen inside a word belongs to it."""
    minus = r"(?<!\S)-|-(?!\S)" if " " in text else "-"
    parts = ["+", *re.split(f"([+＋−－–]|{minus})", text)]
    signs, words = parts[::2], [word.strip() for word in parts[1::2]]
    if len(words) < 2 or not all(words):
        raise UserError(f'--analogy={text!r} is not a sum of words. Write it as "a - b + c".')
    return [(1 if sign in "+＋" else -1, word) for sign, word in zip(signs, words, strict=True)]


def checked_text(text: str, flag: str) -> str:
    """Returns `text` on one line, as the translator reads it, or says why it cannot be read."""
    if SURROGATES.search(text):
        raise UserError(f"{flag} is not valid UTF-8. Check the terminal's encoding.")
    if not (line := one_line(text)):
        raise UserError(f"{flag} is empty. Give it some text.")
    return line


def _nearest(run: TrainedRun, terms: list[Term], count: int) -> list[Neighbour]:
    if count < 1:
        raise UserError(f"count={count} must be at least 1.")
    tokenizer, matrix = run.tokenizer, run.weights[EMBEDDINGS]
    words = [(sign, _ids(tokenizer, word)) for sign, word in terms]
    query = np.sum([sign * _unit(matrix[ids].mean(axis=0)) for sign, ids in words], axis=0)
    if np.linalg.norm(query) < 1e-5:
        raise UserError("The words of --analogy cancel out, so nothing is nearest. Change one.")
    cosines = _unit(matrix) @ _unit(query)

    asked = set(tokenizer.to_ids([_SPACE])).union(*(ids for _, ids in words))
    ranked = np.argsort(-cosines, kind="stable").tolist()
    found = [i for i in ranked if i not in asked and tokenizer.is_text(i)]
    return [Neighbour(tokenizer.pieces[i], float(cosines[i])) for i in found[:count]]


def _ids(tokenizer: Tokenizer, word: str) -> list[int]:
    # Chinese has no spaces, so its usual piece is the one without the space that encoding adds.
    caseless = word.lower() == word.upper()
    (whole,) = tokenizer.to_ids([word])
    if (caseless or word.startswith(_SPACE)) and tokenizer.is_text(whole):
        return [whole]
    # The word may be of either language. That side knows it best which needs fewer pieces for it.
    sides = (tokenizer.encode(word, target)[:-1] for target in (False, True))
    ids = min(sides, key=lambda ids: (Tokenizer.UNK in ids, len(ids)))
    ids = [i for i in ids if tokenizer.pieces[i] != _SPACE]
    if not ids:
        raise UserError(f"{word!r} holds no word. Give one.")
    pieces = " ".join(map(escaped, tokenizer.to_pieces(ids)))
    if not all(map(tokenizer.is_text, ids)):
        log.warning(
            "%s is outside the vocabulary (%s), so its neighbours mean little.", word, pieces
        )
    elif len(ids) > 1:
        log.warning("%s is %d pieces (%s), so their mean stands for it.", word, len(ids), pieces)
    return ids


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)
