"""A word alignment, which says which word of a translation comes from which word of its source."""

import bisect
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import numpy as np
import regex

from tfm_paper.text.languages import UNSPACED_SCRIPTS

# A run of letters or of digits. A punctuation mark or a Chinese character is a word by itself.
_WORD = regex.compile(rf"(?:(?!{UNSPACED_SCRIPTS})[\p{{L}}\p{{M}}])+|[0-9]+|\S\p{{M}}*")
_LEAST_GAIN = 1e-3  # What a link with no weight counts for.
_MARK_COST = 1e-5  # So little that a run goes on over the marks in `24.9` or `https://`.


class Words:
    """The words of a text, with where each starts and ends."""

    def __init__(self, text: str) -> None:
        matches = list(_WORD.finditer(text))
        self.texts = [match[0] for match in matches]
        self.starts = [match.start() for match in matches]
        self.ends = [match.end() for match in matches]
        self.is_mark = np.array([not text[0].isalnum() for text in self.texts], bool)

    def __len__(self) -> int:
        return len(self.texts)

    def within(self, start: int, end: int) -> range:
        """Returns the indices of the words that overlap `text[start:end]`.

        If there are none, the range is empty, and starts at the index of the next word.
        """
        stop = bisect.bisect_left(self.starts, end)
        return range(bisect.bisect_right(self.ends, start) if start < end else stop, stop)


@dataclasses.dataclass(frozen=True)
class Alignment:
    """Links each word of a translation to the source word that it most probably translates.

    Attributes:
        sources: For each target word, the index of its source word.
        weights: For each target word, the share of its attention that this link has.
        targets: For each source word, the index of the target word that attends to it most. That
            word may be linked to another source word.
        coverage: For each source word, the largest share of its attention that any target word
            gives it. It is low for a word that the translation leaves out.
    """

    source: Words
    target: Words
    sources: np.ndarray
    weights: np.ndarray
    targets: np.ndarray
    coverage: np.ndarray

    @classmethod
    def by_position(cls, source_text: str, target_text: str) -> Self:
        """Links the words that are equally far through their texts, where no attention is known."""
        source, target = Words(source_text), Words(target_text)

        def nearest(words: Words, others: Words) -> np.ndarray:
            return ((np.arange(len(words)) + 0.5) * len(others) // max(len(words), 1)).astype(int)

        sources, targets = nearest(target, source), nearest(source, target)
        return cls(source, target, sources, np.zeros(len(target)), targets, np.ones(len(source)))

    def with_links(self, links: Mapping[int, int]) -> Self:
        """Returns the alignment with some links that are certain, from target to source words."""
        sources, weights = self.sources.copy(), self.weights.copy()
        sources[list(links)] = list(links.values())
        weights[list(links)] = 1
        return dataclasses.replace(self, sources=sources, weights=weights)

    def is_linked_to(self, source_words: range) -> np.ndarray:
        """Returns, for each target word, whether it is linked to one of some source words."""
        return (self.sources >= source_words.start) & (self.sources < source_words.stop)

    def sources_of(self, target_words: range) -> list[int]:
        """Returns the source words that some target words are linked to, or that point to them."""
        return self.sources[target_words].tolist() + [
            word for target_word in target_words for word in self._pointing_at[target_word]
        ]

    def translation_of(self, source_words: range, is_free: np.ndarray | None = None) -> range:
        """Returns the run of target words that translates a run of source words.

        It is the run with the most weight on links to those words, less that on other links.

        Args:
            is_free: For each target word, whether the run may have it. If none may, it is empty.
        """
        is_free = np.ones(len(self.target), bool) if is_free is None else is_free
        is_linked = self.is_linked_to(source_words)
        usable = is_free  # Whether the run may start or end at each word.
        if not self.source.is_mark[[source_words[0], source_words[-1]]].any():
            usable = is_free & ~self.target.is_mark
        is_linked &= usable
        if not is_linked.any():  # As when two source words became one compound.
            free = np.flatnonzero(usable if usable.any() else is_free)
            if not free.size:
                return range(0)
            nearest = free[np.abs(free - np.median(self.targets[source_words])).argmin()]
            return range(nearest, nearest + 1)

        gains = np.where(is_linked, 1, -1) * np.maximum(self.weights, _LEAST_GAIN)
        gains = np.where(usable, gains, -_MARK_COST)
        return best_run(np.where(is_free, gains, -len(gains) - 1))

    @functools.cached_property
    def _pointing_at(self) -> list[list[int]]:
        """For each target word, the source words whose entry in `targets` it is."""
        words: list[list[int]] = [[] for _ in range(len(self.target))]
        for source_word, target_word in enumerate(self.targets if words else ()):
            words[target_word].append(source_word)
        return words


def best_run(gains: np.ndarray) -> range:
    """Returns the run of indices whose gains have the greatest sum. It is empty if none gains."""
    totals = np.append(0, np.cumsum(gains))
    stop = int(np.argmax(totals - np.minimum.accumulate(totals)))
    return range(int(np.argmin(totals[: stop or 1])), stop)


Align = Callable[[Sequence[tuple[str, str]]], list[Alignment]]  # For sources and translations.


def align_by_position(pairs: Sequence[tuple[str, str]]) -> list[Alignment]:
    """Aligns for an engine that shows no attention."""
    return [Alignment.by_position(source, target) for source, target in pairs]
