"""Tags and links by word alignment, round a stand-in model whose attention a test chooses."""

import itertools
import random

import numpy as np
import pytest

from tfm_paper.inference.alignment import Alignment, Words

FRENCH = {"chien": "dog", "rouge": "red", "un": "a", "gros": "big", "court": "runs"}


def backwards(text, rank):
    return " ".join(reversed(text.rstrip(".").split())) + "." * text.endswith(".")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("A big <b>red</b> dog runs.", "Un gros chien <b>rouge</b> court."),
        ("A big <b>red</b> <i>dog</i> runs.", "Un gros <i>chien</i> <b>rouge</b> court."),
        ("A <a>big <b>red</b> dog</a> runs.", "Un <a>gros chien <b>rouge</b></a> court."),
        ("<b>A big red dog runs</b>.", "<b>Un gros chien rouge court</b>."),
        ("A big red 🔴 dog runs.", "Un gros chien rouge 🔴 court."),
        ("A big <x/>red dog runs.", "Un gros chien <x/>rouge court."),
        ("<b> A big </b>red dog runs.", "<b> Un gros </b>chien rouge court."),
    ],
)
def test_tags_enclose_the_translation_of_their_words(
    translating_with, by_dictionary, source, expected
):
    answer = "Un gros chien rouge court."
    translator = translating_with(lambda *_: answer, align=by_dictionary(FRENCH))
    assert translator.translate([source]) == [expected]


def test_random_elements_keep_their_words_when_the_order_is_reversed(
    translating_with, by_dictionary
):
    rng = random.Random(0)

    def content(words, depth):
        """Returns marked-up words, forwards and backwards."""
        cuts = sorted(rng.sample(range(1, len(words)), rng.randrange(len(words))))
        parts = []
        for start, stop in itertools.pairwise([0, *cuts, len(words)]):
            part = words[start:stop]
            if depth and rng.random() < 0.5:
                parts.append(
                    [f'<g id="{part[0]}{depth}">{x}</g>' for x in content(part, depth - 1)]
                )
            else:
                parts.append([" ".join(part), " ".join(reversed(part))])
        return " ".join(p[0] for p in parts), " ".join(p[1] for p in reversed(parts))

    words = ["the", "dog", "sees", "a", "cat", "in", "café", "zoo"]
    sources, expected = zip(*(content(words, 3) for _ in range(100)), strict=True)
    translator = translating_with(backwards, align=by_dictionary({}))
    assert translator.translate(sources) == list(expected)


def test_the_best_run_of_words_is_that_of_a_brute_force_search():
    rng, words = np.random.default_rng(0), Words("a b c d e f g h")
    for _ in range(200):
        sources, weights = rng.integers(0, 8, 8), rng.uniform(0.1, 1, 8)
        is_free = rng.random(8) < 0.8
        gains = np.where((sources >= 2) & (sources < 6), weights, -weights)
        runs = [range(*ends) for ends in itertools.combinations(range(9), 2)]
        best = max((run for run in runs if is_free[run].all()), key=lambda run: gains[run].sum())
        if gains[best].sum() > 0:
            alignment = Alignment(words, words, sources, weights, np.arange(8), np.ones(8))
            assert alignment.translation_of(range(2, 6), is_free) == best


def test_links_count_the_words_of_the_whole_line(translating_with, by_dictionary):
    translator = translating_with(backwards, align=by_dictionary({}))
    lines = [' <p>A <a href="x">do\xadg</a> sees. The {x} cat.</p>', "", "42"]
    (found,), *others = translator.aligned(lines)
    assert found.text == ' <p>sees <a href="x">dog</a> A. cat {x} The.</p>'
    assert found.links == [(0, 3), (2, 2), (3, 0), (4, 6), (5, 5), (6, 4)]
    assert [best.links for (best,) in others] == [[], []]


def test_given_pairs_are_aligned_and_a_long_one_in_parts(translating_with, by_dictionary):
    translator = translating_with(None, align=by_dictionary(FRENCH))
    found = translator.align(
        ["a red dog", "%s and {b}", "", "a"], ["un chien rouge", "{b} and %s", "a", ""]
    )
    assert found == [[(0, 0), (1, 2), (2, 1)], [(0, 2), (1, 1), (2, 0)], [], []]

    line = "the dog sees a cat in " * 20
    (links,) = translating_with(None, align=by_dictionary({}, max_length=8)).align([line], [line])
    assert sum(i == j for i, j in links) > 0.9 * 120


def test_tags_nest_as_deep_as_they_like(translating_with):
    line = "a " + "<b>" * 3000 + "dog" + "</b>" * 3000 + " runs"
    assert translating_with(lambda text, _: text).translate([line]) == [line]
