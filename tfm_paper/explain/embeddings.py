"""Nearest words and analogies in a run's embedding matrix. Nothing here loads TensorFlow."""

import logging
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tfm_paper.errors import UserError
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage.checkpoints import EMBEDDINGS
from tfm_paper.text.characters import SURROGATES, escaped, one_line
from tfm_paper.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

_SPACE = "▁"  # How a piece says that it starts a word.

Term = tuple[int, str]  # A sign and a word.


class Neighbour(NamedTuple):
    piece: str
    cosine: float


def neighbours(model_dir: str | os.PathLike[str], word: str, count: int = 10) -> list[Neighbour]:
    """Returns the pieces nearest to `word`, which stands for the mean of its pieces."""
    return _nearest(model_dir, [(1, checked_text(word, "--neighbours"))], count)


def analogy(model_dir: str | os.PathLike[str], words: str, count: int = 10) -> list[Neighbour]:
    """Returns the pieces nearest to a sum of words such as `北京 - 中国 + 法国`.

    As is usual for this test, each word is scaled to length 1, and none of them can be the answer.
    """
    return _nearest(model_dir, parse_sum(checked_text(words, "--analogy")), count)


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


class Embeddings:
    """The matrix `[vocabulary, d_model]` that source and target share, searched by cosine."""

    def __init__(self, run: TrainedRun) -> None:
        self._tokenizer, self._matrix = run.tokenizer, run.weights[EMBEDDINGS]
        self._norms = np.linalg.norm(self._matrix, axis=1).clip(min=1e-12)
        self._is_word = np.array(
            [self._tokenizer.is_text(i) and p != _SPACE for i, p in enumerate(run.tokenizer.pieces)]
        )

    def around(self, ids: Iterable[int], count: int = 10) -> dict[str, list[Neighbour]]:
        """Returns the neighbours of each of these pieces."""
        ids = [*dict.fromkeys(ids)]
        rows = zip(ids, self._cosines(self._matrix[ids]), strict=True)
        return {self._tokenizer.pieces[i]: self._best(row, [i], count) for i, row in rows}

    def nearest(self, terms: list[Term], count: int = 10) -> tuple[list[Neighbour], list[str]]:
        """Returns the pieces nearest to a sum of words, and warnings about those words."""
        if count < 1:
            raise UserError(f"count={count} must be at least 1.")
        ids = {word: self._ids(word) for _, word in terms}
        vectors = {word: _unit(self._matrix[own].mean(axis=0)) for word, own in ids.items()}
        query = np.sum([sign * vectors[word] for sign, word in terms], axis=0)
        if np.linalg.norm(query) < 1e-5:
            raise UserError("The words of the sum cancel out, so nothing is nearest. Change one.")
        found = self._best(self._cosines(query), [i for own in ids.values() for i in own], count)
        return found, [*filter(None, map(self._warning, ids, ids.values()))]

    def _cosines(self, queries: np.ndarray) -> np.ndarray:
        """Maps `[..., d_model]` to `[..., vocabulary]`."""
        return _unit(queries) @ self._matrix.T / self._norms

    def _best(self, cosines: np.ndarray, asked: list[int], count: int) -> list[Neighbour]:
        allowed = self._is_word.copy()
        allowed[asked] = False
        ids = np.flatnonzero(allowed)
        if count < len(ids):  # Sorting a whole vocabulary for each piece would take a second.
            ids = ids[np.argpartition(-cosines[ids], count)[:count]]
        ranked = sorted(ids.tolist(), key=lambda i: (-cosines[i], i))
        return [Neighbour(self._tokenizer.pieces[i], float(cosines[i])) for i in ranked]

    def _ids(self, word: str) -> list[int]:
        tokenizer = self._tokenizer
        # Chinese has no spaces, so its usual piece is the one without the space that encoding adds.
        caseless = word.lower() == word.upper()
        (whole,) = tokenizer.to_ids([word])
        if (caseless or word.startswith(_SPACE)) and tokenizer.is_text(whole):
            return [whole]
        # The word may be of either language. The side that needs fewer pieces knows it best.
        sides = (tokenizer.encode(word, target)[:-1] for target in (False, True))
        ids = min(sides, key=lambda ids: (Tokenizer.UNK in ids, len(ids)))
        if not (ids := [i for i in ids if tokenizer.pieces[i] != _SPACE]):
            raise UserError(f"{word!r} holds no word. Give one.")
        return ids

    def _warning(self, word: str, ids: list[int]) -> str | None:
        pieces = " ".join(map(escaped, self._tokenizer.to_pieces(ids)))
        if not all(map(self._tokenizer.is_text, ids)):
            return f"{word} is outside the vocabulary ({pieces}), so its neighbours mean little."
        if len(ids) > 1:
            return f"{word} is {len(ids)} pieces ({pieces}), so their mean stands for it."
        return None


def _nearest(model_dir: str | os.PathLike[str], terms: list[Term], count: int) -> list[Neighbour]:
    found, warnings = Embeddings(TrainedRun.open(model_dir)).nearest(terms, count)
    for warning in warnings:
        log.warning("%s", warning)
    return found


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)
