"""Chooses the layer and the moment whose cross-attention aligns words best, without gold links.

Two signs of a good alignment need none. Source and target share their embeddings, in which a word
lies close to its translation, so links should join such neighbours. And links should be one to one:
attention that only matches words cannot tell two `the` apart.
"""

import random
from collections.abc import Sequence

import numpy as np
import regex
import tensorflow as tf

from tfm_paper.model import Transformer, shifted_right
from tfm_paper.runs.alignment_rule import AlignmentRule
from tfm_paper.text.tokenizer import Tokenizer

_PAIRS = 64
_LONGEST = 40  # Pieces. Longer sentences are cut.
_COMMON_WORDS = 1_000
_WORD = regex.compile(r"▁\p{L}{2,}")

Pieces = list[int]  # A text's ids, without a prefix or EOS.


def choose_alignment_rule(
    model: Transformer, tokenizer: Tokenizer, pairs: Sequence[tuple[str, str]] = ()
) -> AlignmentRule:
    """Returns the rule whose links look best on some sentence pairs.

    Without `pairs`, the model translates made-up lists of common words.
    """
    longest = min(_LONGEST, model.config.max_length - len(tokenizer.prefix) - 1)
    if pairs:
        sources = [tokenizer.encode_bare(source)[:longest] for source, _ in pairs[:_PAIRS]]
        targets = [tokenizer.encode_bare(target, True)[:longest] for _, target in pairs[:_PAIRS]]
    else:
        sources = [words[:longest] for words in _word_lists(tokenizer)]
        targets = _translate_greedily(model, _padded(sources, tokenizer.prefix), longest)
    rows = [row for row in range(len(sources)) if sources[row] and targets[row]]
    if not rows:
        return AlignmentRule.default(model.config)

    embeddings = np.asarray(model.embedding.embeddings)
    mean = embeddings.mean(axis=0)
    neighbours = {row: _neighbours(sources[row], targets[row], embeddings, mean) for row in rows}
    layers = model.cross_attention(
        _padded(sources, tokenizer.prefix), shifted_right(_padded(targets))
    )
    scores = {}
    for layer, weights in enumerate(layers):
        for rule in (AlignmentRule(layer, read_back=False), AlignmentRule(layer, read_back=True)):
            by_piece = rule.rows_by_piece(np.asarray(weights))[:, :, len(tokenizer.prefix) :]
            attention = [by_piece[row, : len(targets[row]), : len(sources[row])] for row in rows]
            scores[rule] = _score(attention, list(neighbours.values()))
    return max(scores, key=scores.__getitem__)


def _score(attention: list[np.ndarray], neighbours: list[np.ndarray]) -> float:
    """Returns the number of links that join neighbours, times the number that are one to one.

    Both arguments have an array `[target pieces, source pieces]` for each sentence pair.
    """
    between_neighbours = one_to_one = 0
    for weights, are_neighbours in zip(attention, neighbours, strict=True):
        weights = weights / (weights.sum(axis=1, keepdims=True) + 1e-9)
        pieces, links = np.arange(len(weights)), weights.argmax(axis=1)
        between_neighbours += are_neighbours[pieces, links].sum()
        one_to_one += (weights.argmax(axis=0)[links] == pieces).sum()
    return float(between_neighbours * one_to_one)


def _neighbours(
    source: Pieces, target: Pieces, embeddings: np.ndarray, mean: np.ndarray
) -> np.ndarray:
    """Marks the pieces that are each other's nearest by cosine, as `[target, source]`."""

    def directions(ids: Pieces) -> np.ndarray:
        vectors = embeddings[ids] - mean
        return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)

    cosines = directions(target) @ directions(source).T
    is_nearest_source = np.isclose(cosines, cosines.max(axis=1, keepdims=True))
    return is_nearest_source & np.isclose(cosines, cosines.max(axis=0))


def _word_lists(tokenizer: Tokenizer) -> list[Pieces]:
    """Makes up sources for a model of any language: ten common words each, with some repeated."""
    words = [
        id_
        for id_, piece in enumerate(tokenizer.pieces)
        if _WORD.fullmatch(piece) and tokenizer.encode_bare(piece[1:]) == [id_]
    ][:_COMMON_WORDS]
    rng = random.Random(0)
    return [rng.choices(rng.choices(words, k=7), k=10) if words else [] for _ in range(_PAIRS)]


def _translate_greedily(model: Transformer, source: tf.Tensor, longest: int) -> list[Pieces]:
    """Translates padded ids eagerly, which for so few steps is quicker than tracing the search."""
    memory, source_mask = model.encode(source)
    caches = model.start_caches(memory)
    written = np.full((len(source), 1), Tokenizer.BOS, np.int32)
    for _ in range(min(longest, 2 * source.shape[1])):
        states = model.decode(tf.constant(written[:, -1:]), None, source_mask, caches)
        newest = np.argmax(model.embedding(states, reverse=True), axis=2).astype(np.int32)
        written = np.hstack([written, newest])
        if (written == Tokenizer.EOS).any(axis=1).all():
            break
    return [ids[: [*ids, Tokenizer.EOS].index(Tokenizer.EOS)] for ids in written[:, 1:].tolist()]


def _padded(texts: list[Pieces], prefix: Sequence[int] = ()) -> tf.Tensor:
    return tf.ragged.constant([[*prefix, *ids, Tokenizer.EOS] for ids in texts]).to_tensor()
