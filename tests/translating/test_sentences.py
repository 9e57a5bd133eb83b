import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfm_paper.inference.engines import Hypothesis
from tfm_paper.inference.sentences import join_translations, sentences_of


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", "A dog runs. |It barks! |Why? |Nobody knows."),
        ("en-US", "Dr. Smith paid $3.50 at example.com, e.g. by card. |He left."),
        ("en", "She wrote to Ms. Lee. |It was late."),
        ("", "a dog runs . |a cat sits ."),
        ("de", "Am 3. Mai kam z. B. Prof. Meier. |Er blieb."),
        ("de", "Zum 60. Jubiläum kam er 1990. |Er blieb."),
        ("tr", "Bugün 29. Uluslararası Kongre başladı. |II. Mehmet geldi."),
        ("pl", "To jest 25. Festiwal Filmowy. |Trwa dalej."),
        ("hu", "Ez a 12. Budapesti Vásár. |Jó."),
        ("en", "He is 60. |She is not."),
        ("zh", "我爱你。|你爱我吗？|太好了！"),
        ("cmn", "他说：“你好。|我很好。”|她走了。"),
        ("en", 'He said: "We won. |We are glad." |Then he left.'),
        ("en", '"Why?" he asked.'),
        ("en", '"Once they say, "O.K., this is it," we can go."'),
        ("en", "1. Open the box. |2. Look inside. 🙂"),
        ("en", "..."),
    ],
)
def test_sentences(language, marked):
    expected = [sentence.strip() for sentence in marked.split("|")]
    assert sentences_of(marked.replace("|", ""), language) == expected


@pytest.mark.parametrize(
    ("language", "form"), [("en", "Dr. Lee has {} dogs. "), ("zh", "我有{}只狗。")]
)
def test_a_line_of_many_windows_splits_as_a_short_one_does(language, form):
    sentences = [form.format(7**i % 10 ** (i % 9)) for i in range(2_000)]
    assert sentences_of("".join(sentences), language) == [s.strip() for s in sentences]


PARTS = [
    *"\"“”„«»「」'().!?。！…\r\t\u2028\xa0\u0301\u200d",
    " ",
    "  ",
    "Dr",
    "a",
    "É",
    "好",
    "1",
    "🙂",
]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    st.lists(st.sampled_from(PARTS), max_size=30).map("".join),
    st.sampled_from([1, 1, 300]),
    st.sampled_from(["en", "de", "zh", "ja", "el", "unknown"]),
)
def test_only_white_space_is_lost(text, repeats, language):
    sentences = sentences_of(text * repeats, language)
    assert "".join("".join(sentences).split()) == "".join((text * repeats).split())
    assert all(sentence and sentence == sentence.strip() for sentence in sentences)


@pytest.mark.parametrize("between", [" ", ""])
def test_alternatives_are_the_best_of_all_combinations(between):
    generator = random.Random(1)
    for count in range(1, 5):
        sentences = [
            [
                Hypothesis(f"{place}.{rank}", -cost)
                for rank, cost in enumerate(sorted(generator.random() for _ in range(4)))
            ]
            for place in range(count)
        ]
        every = sorted(itertools.product(*sentences), key=lambda c: -sum(h.score for h in c))
        assert join_translations(sentences, ["", *[between] * (count - 1), ""], 4) == [
            (between.join(h.text for h in choice), pytest.approx(sum(h.score for h in choice)))
            for choice in every[:4]
        ]
