"""Splits a line into sentences, and joins the sentences' translations back into a line.

Models are trained on single sentences, so a paragraph is translated one sentence at a time.
"""

import heapq
import itertools
import re
from collections.abc import Iterator, Sequence

import regex
import sentencex

from tfm_paper.inference.engines import Hypothesis
from tfm_paper.text.characters import one_line
from tfm_paper.text.languages import ORDINAL, WITH_ORDINAL_DOTS, language_code
from tfm_paper.text.spans import interleave

# How many characters sentencex sees at once. On Chinese, its time grows with the square of this.
_WINDOW = 2_000
_QUOTATION = re.compile('"[^"]+"|“[^“”]+”|„[^„“]+“|«[^«»]+»|「[^「」]+」')
_LETTER = re.compile(r"[^\W\d_]")
# sentencex wrongly ends a sentence inside a word such as "O.K.", and after "Ms."
_FALSE_END = re.compile(r"(?<=[.!?])[A-Za-z0-9]|(?<=\bMs\. ).")
_AFTER_ORDINAL = regex.compile(rf"(?<=(?<![\w.,:/-]){ORDINAL} ?)")


def sentences_of(line: str, language: str) -> list[str]:
    """Splits a line of text into sentences, by the rules of the given language.

    Only the white space between sentences is dropped. A blank line gives an empty list.
    """
    line = one_line(line)
    if not line:
        return []
    candidates = _sentence_ends(line, language_code(language))
    has_ordinal_dots = language_code(language) in WITH_ORDINAL_DOTS
    ends = []
    has_words = False
    for start, end in itertools.pairwise([0, *candidates, len(line)]):
        # A list's number or a stray quotation mark is no sentence: it stays with its neighbour.
        has_words = has_words or bool(_LETTER.search(line, start, end))
        is_ordinal = has_ordinal_dots and _AFTER_ORDINAL.match(line, end) and end < len(line)
        if has_words and not (_FALSE_END.match(line, end) or is_ordinal):
            ends.append(end)
            has_words = False
    cuts = [0, *ends[:-1], len(line)]  # The last sentence takes whatever follows it.
    return [one_line(line[start:end]) for start, end in itertools.pairwise(cuts)]


def _sentence_ends(line: str, language: str) -> Iterator[int]:
    """Yields the position at which each sentence of a line ends, except for the last sentence."""
    start = 0
    while start < len(line):
        ends = _ends_in_window(line[start : start + _WINDOW], language)
        yield from (start + end for end in ends)
        if start + _WINDOW >= len(line):
            return
        # The window may have cut its last sentence short, so the next window starts there.
        start += ends[-1] if ends else _WINDOW // 2


def _ends_in_window(text: str, language: str) -> list[int]:
    """Returns the positions inside a short text at which sentences end, even within quotations."""
    # sentencex never splits a quotation, however long, so each one is also searched separately.
    quotations = [(found.start() + 1, found.end() - 1) for found in _QUOTATION.finditer(text)]
    return sorted(
        {
            start + sentence["end_index"]
            for start, end in [(0, len(text)), *quotations]
            for sentence in sentencex.get_sentence_boundaries(language, text[start:end])
            if 0 < sentence["end_index"] < end - start
        }
    )


def join_translations(
    sentences: Sequence[list[Hypothesis]], gaps: Sequence[str], n_best: int
) -> list[Hypothesis]:
    """Combines the translations of consecutive sentences into the best translations of the whole.

    A combination takes one translation of each sentence, and its score is the sum of theirs.

    Args:
        sentences: The translations of each sentence, best first.
        gaps: The text to put before each sentence, and after the last.
        n_best: How many combinations to return. If there are fewer, the last one is repeated.
    """
    sentences = [list(dict.fromkeys(hypotheses)) for hypotheses in sentences]
    # A choice is a total score, and a map from a sentence's index to the rank of its translation.
    # Rank 0 is left out of the map, which keeps it small on a line with many sentences.
    choices: list[tuple[float, dict[int, int]]] = [(0.0, {})]
    for index, hypotheses in enumerate(sentences):
        longer = (
            (score + hypothesis.score, (ranks | {index: rank}) if rank else ranks)
            for score, ranks in choices
            for rank, hypothesis in enumerate(hypotheses)
        )
        choices = heapq.nlargest(n_best, longer, key=lambda choice: choice[0])

    def text(ranks: dict[int, int]) -> str:
        chosen = [hypotheses[ranks.get(i, 0)].text for i, hypotheses in enumerate(sentences)]
        return interleave(gaps, chosen)

    best = [Hypothesis(text(ranks), score) for score, ranks in choices]
    padding = best[-1:] * (n_best - len(best))
    return best + padding
