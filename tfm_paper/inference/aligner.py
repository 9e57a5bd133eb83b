"""Aligns the words of sentence pairs, from the cross-attention of a model that reads both."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tfm_paper.data.batching import padded_batches
from tfm_paper.inference.alignment import Alignment, Words
from tfm_paper.inference.engines import SCORED_TOKENS, Ids
from tfm_paper.text.case import Recaser
from tfm_paper.text.tokenizer import Tokenizer

# For each source and target, the attention `[target pieces, source pieces]`, both without EOS.
Attend = Callable[[Sequence[Ids], Sequence[Ids]], list[np.ndarray]]


class _Part(NamedTuple):
    """One side of what the model reads at once: a whole sentence, unless that is too long."""

    words: range
    ids: list[int]  # Without a prefix, a language tag or EOS.
    overlaps: np.ndarray  # `[pieces, words]`: whether the two share a character.


class Aligner:
    """Aligns sources with their translations. It is called with a list of such pairs.

    Args:
        attend: Runs the model, and returns its attention.
        max_length: The most pieces that the model reads at once.
        recase: Whether the model reads text in capitals in its usual case.
    """

    def __init__(self, attend: Attend, tokenizer: Tokenizer, max_length: int, recase: bool) -> None:
        self._attend = attend
        self._tokenizer = tokenizer
        self._room = max(max_length - len(tokenizer.prefix) - 2, 1)  # A language tag, and EOS.
        self._recase = Recaser(tokenizer) if recase else str

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[Alignment]:
        source_ids, target_ids, sentences = [], [], []
        for tagged_source, target in pairs:
            tag, source = self._tokenizer.split_tag(tagged_source)
            words = Words(source), Words(target)
            parts = self._cut(source, target, *words)
            lead = self._tokenizer.prefix + (self._tokenizer.encode_bare(tag) if tag else [])
            source_ids += [[*lead, *part.ids, Tokenizer.EOS] for part, _ in parts]
            target_ids += [[*part.ids, Tokenizer.EOS] for _, part in parts]
            sentences.append((words, parts))
        attention = iter(self._attend(source_ids, target_ids))
        return [
            _alignment(*words, parts, [next(attention) for _ in parts])
            for words, parts in sentences
        ]

    def _cut(
        self, source: str, target: str, source_words: Words, target_words: Words
    ) -> list[tuple[_Part, _Part]]:
        """Encodes a pair. If it is too long, both sides are cut into equally many parts."""
        if not (source_words and target_words):
            return []
        source_ids, source_ends = self._encode(source, target=False)
        target_ids, target_ends = self._encode(target, target=True)
        count = math.ceil(max(len(source_ids), len(target_ids)) / self._room)
        count = min(count, len(source_ids), len(target_ids))
        sources = _parts(source_ids, source_ends, source_words, count, self._room)
        targets = _parts(target_ids, target_ends, target_words, count, self._room)
        return [pair for pair in zip(sources, targets, strict=True) if all(p.words for p in pair)]

    def _encode(self, text: str, target: bool) -> tuple[list[int], list[int]]:
        recased = self._recase(text)
        return self._tokenizer.encode_with_ends(
            recased if len(recased) == len(text) else text, target
        )


def in_padded_batches(attend: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Attend:
    """Wraps a function that takes padded batches of ids, so that it takes lists of any length."""

    def attend_to_all(sources: Sequence[Ids], targets: Sequence[Ids]) -> list[np.ndarray]:
        found = {}
        for rows, source, target in padded_batches(sources, targets, SCORED_TOKENS):
            for row, weights in zip(rows, np.asarray(attend(source, target)), strict=True):
                found[row] = weights[: len(targets[row]) - 1, : len(sources[row]) - 1]
        return [found[row] for row in range(len(sources))]

    return attend_to_all


def _parts(ids: list[int], ends: list[int], words: Words, count: int, room: int) -> list[_Part]:
    """Cuts a text's pieces into `count` parts of equal length, but of at most `room`."""
    starts = [0, *ends[:-1]]
    parts = []
    for part in range(count):
        pieces = range(len(ids) * part // count, len(ids) * (part + 1) // count)[:room]
        own_words = words.within(starts[pieces[0]], ends[pieces[-1]] + 1)
        overlaps = np.zeros((len(pieces), len(own_words)), np.float32)
        for row, piece in enumerate(pieces):
            covered = words.within(starts[piece], ends[piece])
            first = covered.start - own_words.start
            # A lone space, or a character's first byte, belongs to the word that follows.
            overlaps[row, first : first + max(len(covered), 1)] = 1
        parts.append(_Part(own_words, ids[pieces.start : pieces.stop], overlaps))
    return parts


def _alignment(
    source: Words, target: Words, parts: list[tuple[_Part, _Part]], attention: list[np.ndarray]
) -> Alignment:
    """Reads a pair's links from the attention within each of its parts."""
    sources, weights = np.zeros(len(target), int), np.zeros(len(target))
    targets, coverage = np.zeros(len(source), int), np.ones(len(source))
    for (source_part, target_part), by_piece in zip(parts, attention, strict=True):
        by_piece = by_piece[:, -len(source_part.ids) :]  # Without T5's prefix or a language tag.
        shares = _normalised(target_part.overlaps.T @ by_piece @ source_part.overlaps, axis=1)
        coverage[source_part.words] = shares.max(axis=0)
        by_word = _balanced(shares)
        sources[target_part.words] = source_part.words.start + by_word.argmax(axis=1)
        weights[target_part.words] = by_word.max(axis=1)
        targets[source_part.words] = target_part.words.start + by_word.argmax(axis=0)
    return Alignment(source, target, sources, weights, targets, coverage)


def _balanced(attention: np.ndarray) -> np.ndarray:
    """Rescales attention `[target words, source words]` so that each source word gets as much.

    Heads with nothing to look for rest on a word such as the full stop, which would otherwise draw
    many links. The rows of the result sum to 1.
    """
    return _normalised(_normalised(attention, axis=0), axis=1)


def _normalised(attention: np.ndarray, axis: int) -> np.ndarray:
    return attention / (attention.sum(axis, keepdims=True) + 1e-9)
