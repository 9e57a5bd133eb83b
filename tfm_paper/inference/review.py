"""Finds the signs that a translation is wrong, so that a person need not check every line.

The model's own score is not among them. It is low for any hard sentence, and often high for one
that has simply lost a clause. `benchmarks/review.py` measures both.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import regex

from tfm_paper.documents.inline import CODE, is_unchanged
from tfm_paper.inference.alignment import Align, Alignment, best_run
from tfm_paper.inference.glossary import Glossary, find_term
from tfm_paper.inference.markup.masking import MaskedSentence, masked_alike
from tfm_paper.inference.negations import find_negations
from tfm_paper.inference.numbers import compare_numbers
from tfm_paper.inference.word_links import TranslatedLine
from tfm_paper.text.characters import truncate
from tfm_paper.text.languages import UNSPACED_SCRIPTS
from tfm_paper.text.punctuation import ASCII_MARKS
from tfm_paper.text.spans import SpanKind, has_words
from tfm_paper.text.tokenizer import Tokenizer

# A source word's coverage is the largest share of its attention that any target word gives it.
# These values were chosen on newstest2013, with t5-small.
_COVERED = 0.2
_NEGATION_COVERED = 0.5
_LEAST_MISSING = 9  # Letters, in a run of words without coverage.
_LONGEST_WORD = 8  # Letters that one word counts for at most, so that it is no such run by itself.
_LETTERS_A_CHARACTER = 3  # In Chinese and Japanese, where each character is a word.


class Reviewer:
    """Gives the reasons why a person should check a translation.

    Args:
        languages: Those of the source and of the translation.
        align: If None, the reasons that need a word alignment are not looked for.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        languages: tuple[str, str],
        glossary: Glossary | None,
        align: Align | None,
    ) -> None:
        self._tokenizer = tokenizer
        self._languages = languages
        self._glossary = glossary
        self._align = align
        self._is_unknown = functools.cache(self._check_character)

    def __call__(self, lines: Sequence[TranslatedLine]) -> list[list[str]]:
        """Returns the reasons for each line. Most lines have none."""
        reasons: list[list[str]] = [[] for _ in lines]
        sentences = []
        for row, line in enumerate(lines):
            for tagged, translation in line.sentences:
                tag, sentence = self._tokenizer.split_tag(tagged)
                source, target = masked_alike(sentence, translation)
                reasons[row] += self._textual_reasons(source, target)
                sentences.append((row, tag, source, target))
        if self._align:
            pairs = [(tag + source.text, target.text) for _, tag, source, target in sentences]
            for (row, _, source, target), alignment in zip(
                sentences, self._align(pairs), strict=True
            ):
                reasons[row] += self._omissions(source, target.text, alignment)
        return [list(dict.fromkeys(found)) for found in reasons]

    def _textual_reasons(self, source: MaskedSentence, target: MaskedSentence) -> Iterator[str]:
        if not target.source:
            yield "no translation"
        elif has_words(source.source, source.spans) and is_unchanged(source.text, target.text):
            yield "unchanged"

        numbers = compare_numbers(*map(source.blank_stand_ins, (source.text, target.text)))
        for number in numbers.lost:
            yield f"number differs: {truncate(number.text)}"
        if numbers.repeated:
            yield "number repeated"

        if unknown := "".join(filter(self._is_unknown, dict.fromkeys(source.text))):
            yield f"unknown characters: {truncate(unknown)}"

        before, after = _placeholders(source), _placeholders(target)
        if before != after and sorted(before) == sorted(after):
            yield "placeholders reordered"

        for term in self._glossary.find(source.source) if self._glossary else ():
            if not any(find_term(target.source, term.text)):
                yield f"glossary term missing: {truncate(term.text)}"

    def _omissions(
        self, source: MaskedSentence, target: str, alignment: Alignment
    ) -> Iterator[str]:
        """Yields a reason for each part of the source that the translation seems to leave out."""
        words = alignment.source

        def quoted(start: int, end: int) -> str:
            last = source.position_in_source(end - 1)
            return truncate(
                CODE.sub("", source.source[source.position_in_source(start) : last + 1])
            )

        # Attention alone is too unsure about so short a word, and so is a count of negations.
        negations = find_negations(source.text, self._languages[0])
        if len(negations) > len(find_negations(target, self._languages[1])):
            for start, end in negations:
                if alignment.coverage[words.within(start, end)].min() < _NEGATION_COVERED:
                    yield f"negation not translated: {quoted(start, end)}"

        if missing := _uncovered_run(alignment):
            yield f"not translated: {quoted(words.starts[missing[0]], words.ends[missing[-1]])}"

    def _check_character(self, character: str) -> bool:
        """Whether a vocabulary lacks a character, or has to spell it in bytes."""
        if character.isspace() or character in ASCII_MARKS:
            return False
        return not all(map(self._tokenizer.is_text, self._tokenizer.encode_bare(character)))


def _placeholders(sentence: MaskedSentence) -> list[str]:
    """Returns a sentence's placeholders in order, but for a document's own codes."""
    spans = (span for span in sentence.spans if span.kind is SpanKind.PLACEHOLDER)
    return [span.text for span in spans if span.text != "%%" and not CODE.fullmatch(span.text)]


def _uncovered_run(alignment: Alignment) -> range:
    """Returns the run of source words that most lacks coverage, if it is enough to be an omission.

    Each word counts with its letters: for the run if it lacks coverage, and against it if not.
    """
    words = alignment.source
    letters = [
        _LETTERS_A_CHARACTER
        if regex.match(UNSPACED_SCRIPTS, word)
        else min(len(word), _LONGEST_WORD)
        for word in words.texts
    ]
    gains = np.clip(1 - alignment.coverage / _COVERED, -1, 1) * letters * ~words.is_mark
    run = best_run(gains)
    return run if gains[run].sum() >= _LEAST_MISSING else range(0)
