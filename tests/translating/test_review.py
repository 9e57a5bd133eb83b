import dataclasses

import numpy as np
import pytest

from tfm_paper.inference.alignment import Alignment


@pytest.fixture
def review(translating_with):
    def review(source, target, uncovered=(), **options):
        def align(pairs):
            alignments = [Alignment.by_position(*pair) for pair in pairs]
            return [
                dataclasses.replace(a, coverage=1.0 * ~np.isin(a.source.texts, uncovered))
                for a in alignments
            ]

        return translating_with(str, align=align).review([source], [target], **options)[0]

    return review


@pytest.mark.parametrize(
    ("source", "target", "reasons"),
    [
        ("the dog sees 1,500 cats", "der Hund sieht 1.500 Katzen", []),
        ("the dog sees 1,500 cats", "der Hund sieht 150 Katzen", ["number differs: 1,500"]),
        ("the <b>dog</b>", "the  <b>dog</b>", ["unchanged"]),
        ("<b>%s</b>", "<b>%s</b>", []),
        ("the dog", "", ["no translation"]),
        ("the 狗 😀", "der 狗 😀", ["unknown characters: 狗"]),
        ("%1$s sees %2$s", "%2$s wird von %1$s gesehen", ["placeholders reordered"]),
    ],
)
def test_reasons_that_need_no_alignment(review, source, target, reasons):
    found = review(source, target)
    assert [reason for reason in found if "characters" not in reason or "狗" in reason] == reasons


def test_a_missing_glossary_term(review):
    assert review("the dog", "der Hund", glossary={"dog": "Hund"}) == []
    assert review("the dog", "der Köter", glossary={"dog": "Hund"}) == [
        "glossary term missing: Hund"
    ]


def test_a_run_of_words_that_nothing_attends_to(review):
    source = "the dog sees a cat in the café"
    assert review(source, "der Hund", ["sees", "a", "cat", "in"]) == [
        "not translated: sees a cat in"
    ]
    assert review(source, "der Hund sieht Katzen", ["a", "café"]) == []


def test_a_negation_counts_if_it_is_neither_aligned_nor_matched(review):
    source = "the dog does not see"
    assert review(source, "der Hund sieht", ["not"]) == ["negation not translated: not"]
    assert review(source, "der Hund sieht nicht", ["not"]) == []
    assert review(source, "der Hund ist blind") == []


def test_coverage_comes_from_the_models_attention(by_dictionary):
    (alignment,) = by_dictionary({"hund": "dog", "der": "the"})([("the dog sees", "der hund")])
    assert (alignment.coverage > 0.5).tolist() == [True, True, False]
