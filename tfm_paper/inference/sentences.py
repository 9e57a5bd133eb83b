"""Splits a line into the sentences that a model is trained on, and joins their translations."""

import heapq
import itertools
import re
from collections.abc import Iterator, Sequence

import sentencex

from tfm_paper.inference.engines import Hypothesis
from tfm_paper.text.characters import one_line
from tfm_paper.text.languages import language_code
from tfm_paper.text.spans import interleave

# Characters that sentencex sees at once. On Chinese its time grows with the square of this.
_WINDOW = 2_000
_QUOTATION = re.compile('"[^"]+"|“[^“”]+”|„[^„“]+“|«[^«»]+»|「[^「」]+」')
_LETTER = re.compile(r"[^\W\d_]")
# Ends that sentencex finds and that are none: inside a word, as in "O.K.", and after "Ms."
_NO_END = re.compile(r"(?<=[.!?])[A-Za-z0-9]|(?<=\bMs\. ).")


def sentences_of(line: str, language: str) -> list[str]:
    """Returns the sentences of a line: none if it is blank. Only white space is ever left out."""
    line = one_line(line)
    ends, has_words = [0], False
    for start, end in itertools.pairwise([0, *_ends(line, language_code(language)), len(line)]):
        # A list's number or a stray quotation mark is no sentence: it stays with its neighbour.
        has_words = has_words or bool(_LETTER.search(line, start, end))
        if has_words and not _NO_END.match(line, end):
            ends.append(end)
            has_words = False
    places = itertools.pairwise([0, *ends[1:-1], len(line)])
    return [one_line(line[start:end]) for start, end in places] if line else []


def _ends(line: str, language: str) -> Iterator[int]:
    """Yields the places at which sentences end, but for the last."""
    start = 0
    while start < len(line):
        ends = _ends_within(line[start : start + _WINDOW], language)
        yield from (start + end for end in ends)
        if start + _WINDOW >= len(line):
            return
        # The window may have cut its last sentence short, so the next one starts with it.
        start += ends[-1] if ends else _WINDOW // 2


def _ends_within(text: str, language: str) -> list[int]:
    # sentencex keeps a quotation whole, and a speech can run to many sentences.
    quotations = [(found.start() + 1, found.end() - 1) for found in _QUOTATION.finditer(text)]
    return sorted(
        {
            start + sentence["end_index"]
            for start, end in [(0, len(text)), *quotations]
            for sentence in sentencex.get_sentence_boundaries(language, text[start:end])
            if 0 < sentence["end_index"] < end - start
        }
    )


def joined(
    sentences: Sequence[list[Hypothesis]], gaps: Sequence[str], n_best: int
) -> list[Hypothesis]:
    """Returns the `n_best` ways to choose a hypothesis for each sentence, by summed score.

    `gaps` go before each sentence, and after the last. If there are too few ways, the last repeats.
    """
    sentences = [[*dict.fromkeys(hypotheses)] for hypotheses in sentences]
    # A choice is its score, and its rank in each sentence where it does not take the best.
    choices: list[tuple[float, dict[int, int]]] = [(0.0, {})]
    for place, hypotheses in enumerate(sentences):
        longer = (
            (score + hypothesis.score, ranks | {place: rank} if rank else ranks)
            for score, ranks in choices
            for rank, hypothesis in enumerate(hypotheses)
        )
        choices = heapq.nlargest(n_best, longer, key=lambda choice: choice[0])

    def text(ranks: dict[int, int]) -> str:
        return interleave(gaps, (h[ranks.get(i, 0)].text for i, h in enumerate(sentences)))

    found = [Hypothesis(text(ranks), score) for score, ranks in choices]
    return found + found[-1:] * (n_best - len(found))
