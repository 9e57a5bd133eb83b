"""Patterns are found in weights that were made to have them, and not in others."""

import numpy as np
import pytest

from tfm_paper.explain.patterns import find_patterns
from tfm_paper.explain.trace import AttentionTrace


def named(kind, where, queries=9, keys=9, share=0.8):
    """The second of two heads gives `share` to the key `where(i)`. The first looks at random."""
    mask = np.tri(queries, dtype=bool) if kind == "decoder" else np.ones((queries, keys), bool)
    weights = np.zeros((1, 2, queries, keys))
    random = np.random.default_rng(3)
    for i, seen in enumerate(mask):
        weights[0, 0, i, random.integers(seen.sum())] = 1
        weights[0, 1, i] = (1 - share) * seen / seen.sum()
        weights[0, 1, i, np.clip(where(i), 0, seen.sum() - 1)] += share
    found = find_patterns(kind, AttentionTrace(weights, None, None, None, mask))
    return [(name, layer, head, round(own, 2)) for name, layer, head, own in found]


@pytest.mark.parametrize(
    ("name", "where"),
    [
        ("previous piece", lambda i: i - 1),
        ("next piece", lambda i: i + 1),
        ("same position", lambda i: i),
        ("first piece", lambda i: 0),
        ("end of the source", lambda i: 8),
    ],
)
def test_the_encoders(name, where):
    assert named("encoder", where) == [(name, 0, 1, 0.82)]  # And a ninth of the other 20%.


def test_the_decoders_leave_out_the_row_that_has_no_choice():
    assert named("decoder", lambda i: i - 1, 30, 30, 1) == [("previous piece", 0, 1, 1)]
    assert named("decoder", lambda i: 0, 30, 30, 1) == [("first piece", 0, 1, 1)]


def test_a_longer_translation_follows_its_source():
    assert named("cross", lambda i: i // 2, 30, 15, 1) == [("source in order", 0, 1, 1)]
    assert named("cross", lambda i: 14 - i // 2, 30, 15, 1) == []


@pytest.mark.parametrize("kind", ["encoder", "decoder", "cross"])
def test_even_weights_are_no_other_pattern_however_short_the_sentence(kind):
    for length in (4, 30):
        found = [one for one in named(kind, lambda i: 0, length, length, 0) if one[2] == 1]
        assert found == [("all pieces evenly", 0, 1, 1)]


@pytest.mark.parametrize("length", [1, 2])
def test_too_few_pieces_show_none(length):
    for kind in ("encoder", "decoder", "cross"):
        assert named(kind, lambda i: i, length, length) == []
