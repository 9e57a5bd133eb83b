"""Checks the model's translation of a masked sentence, and mends what it can."""

import bisect
import collections
import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfm_paper.inference.alignment import Alignment
from tfm_paper.inference.glossary import find_term
from tfm_paper.inference.markup.masking import Hidden, MaskedSentence
from tfm_paper.inference.numbers import Comparison, compare_numbers
from tfm_paper.text.spans import Span, SpanKind, replace

_SURE = 0.5  # A link with more of a word's attention than this is believed.

Place = tuple[int, int]  # Where something starts and ends in a translation.


class Faults(NamedTuple):
    """What is wrong with a translation. The worst comes first, so that fewer faults sort first."""

    swapped: bool  # Placeholders would get each other's values.
    missing: int  # Stand-ins and glossary terms.
    wrong_numbers: int  # Lost, garbled or repeated.
    missing_numbers: int  # Those that had a stand-in, and will be put in.
    invented: bool  # It had markup of its own, which has been removed.


@dataclasses.dataclass(frozen=True)
class Draft:
    """A translation in plain text, which still has stand-ins and has no tags yet."""

    sentence: MaskedSentence
    text: str
    score: float
    invented: bool = False
    terms: dict[Hidden, Place] = dataclasses.field(default_factory=dict)  # Those that it has.

    @functools.cached_property
    def numbers(self) -> Comparison:
        blank = self.sentence.blank_stand_ins
        return compare_numbers(blank(self.sentence.text), blank(self.text))

    @functools.cached_property
    def missing(self) -> list[tuple[Hidden, str]]:
        """The stand-ins and glossary terms that the translation lacks, with the text of each."""
        located = self.sentence.locate(self.text)
        stand_ins = [(h, n) for n, h in self.sentence.stand_ins.items() if n not in located]
        terms = [(term, term.span.text) for term in self.sentence.terms if term not in self.terms]
        return sorted(stand_ins + terms, key=lambda item: item[0].start)

    @property
    def is_swapped(self) -> bool:
        """Whether placeholders such as `%s`, which are filled by position, have changed order."""
        hidden = (self.sentence.stand_ins[number] for number in self.sentence.locate(self.text))
        starts = [each.start for each in hidden if each.span.is_positional]
        return starts != sorted(starts)

    def faults(self, check_numbers: bool) -> Faults:
        hidden = [each.span.text for each, _ in self.missing if each.span.kind is SpanKind.NUMBER]
        wrong_numbers = 0
        if check_numbers:
            lost, new, repeated = self.numbers
            # A whole number may have been written out, so it counts as lost. A decimal or a date
            # can be put in, which is better than nothing. A garbled number is worse than nothing.
            garbled = min(len(lost) + len(hidden), len(new))
            wrong_numbers = len(lost) + sum(map(str.isdecimal, hidden)) + garbled + repeated
        missing = len(self.missing) - len(hidden)
        return Faults(self.is_swapped, missing, wrong_numbers, len(hidden), self.invented)

    def with_terms_found(self, alignment: Alignment) -> "Draft":
        """Returns the draft with a record of where it has each glossary term.

        A term counts where it is aligned with the source's term, so the `Auto` in `Autor` does not
        count for `car`. A whole word also counts elsewhere, unless it surely translates another.
        """
        by_text = collections.defaultdict[str, list[Hidden]](list)
        for term in self.sentence.terms:
            by_text[term.span.text].append(term)
        found: dict[Hidden, Place] = {}
        for text, terms in by_text.items():
            term_at = {
                w: term for term in terms for w in alignment.source.within(term.start, term.end)
            }
            spare = []
            for start, end, is_whole_word in find_term(self.text, text):
                words = alignment.target.within(start, end)
                linked = [term_at[w] for w in alignment.sources_of(words) if w in term_at]
                if unfound := [term for term in linked if term not in found]:
                    found[unfound[0]] = start, end
                elif linked or (is_whole_word and alignment.weights[words].min() < _SURE):
                    spare.append((start, end))
            found |= zip([term for term in terms if term not in found], spare, strict=False)
        return dataclasses.replace(self, terms=found)

    def completed(self, alignment: Alignment) -> "Draft":
        """Returns the draft with the stand-ins and terms that it lacks, each where it aligns."""
        edits = sorted(self._completions(alignment), key=lambda edit: (edit.start, edit.end))
        return dataclasses.replace(self, text=" ".join(replace(self.text, edits).split()))

    def _completions(self, alignment: Alignment) -> Iterator[Span]:
        """Yields each missing stand-in or term, with the part of the text that it is to replace."""
        located = {
            self.sentence.stand_ins[n]: p for n, p in self.sentence.locate(self.text).items()
        }
        taken = [*located.values(), *self.terms.values()]
        is_free = np.ones(len(alignment.target), bool)
        for place in taken:
            is_free[alignment.target.within(*place)] = False
        # Placeholders that are filled by position stay between their neighbours of that kind.
        positional = [hidden for hidden in located if hidden.span.is_positional]
        starts = [located[hidden][0] for hidden in positional] + [len(self.text)]
        ends = [0] + [located[hidden][1] for hidden in positional]
        earliest = 0

        for hidden, text in self.missing:
            start, end = self._place_for(hidden, alignment, is_free)
            if hidden.span.is_positional:
                index = bisect.bisect(positional, hidden.start, key=lambda other: other.start)
                earliest = max(earliest, ends[index])
                latest = starts[index]
                if not earliest <= start <= end <= latest:
                    start = end = min(max(start, earliest), latest)
                earliest = end
            is_free[alignment.target.within(start, end)] = False
            if start == end:
                text = f" {text} " if self.text[end : end + 1].isalnum() else f" {text}"
            yield Span(start, end, SpanKind.LITERAL, text)

    def _place_for(self, hidden: Hidden, alignment: Alignment, is_free: np.ndarray) -> Place:
        """Returns the words that a missing term or stand-in replaces, or else a place between two.

        A term replaces the model's own word for it. A stand-in replaces only a miscopy of itself.
        """
        own_words = alignment.source.within(hidden.start, hidden.end)
        words = alignment.translation_of(own_words, is_free)
        if not words:
            return len(self.text), len(self.text)
        start, end = alignment.target.starts[words[0]], alignment.target.ends[words[-1]]
        written = self.text[start:end]
        if hidden.span.kind is SpanKind.TERM:
            is_its_translation = any(word in own_words for word in alignment.sources[words])
            if is_its_translation and any(map(str.isalpha, written)):
                return start, end
        elif written.isdecimal() and written not in self.sentence.text:
            return start, end
        place = len(self.text) if hidden.end == len(self.sentence.text) else start
        return (0, 0) if hidden.start == 0 else (place, place)
