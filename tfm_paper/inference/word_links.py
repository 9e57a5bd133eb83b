"""Turns the alignments of a line's sentences into links between the words of the whole line.

Here a word is what stands between spaces, as in Pharaoh's format, and it includes any markup.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tfm_paper.inference.alignment import Align, Alignment, Words
from tfm_paper.inference.engines import Hypothesis
from tfm_paper.inference.markup.masking import MaskedSentence, masked_alike
from tfm_paper.text.tokenizer import Tokenizer

Link = tuple[int, int]  # The index of a source word and of a target word, from 0.


class AlignedHypothesis(NamedTuple):
    """A translation, its score, and which of its words translates which of the source's."""

    text: str
    score: float
    links: list[Link]


class TranslatedLine(NamedTuple):
    """A line and its translation, with the pairs of sentences that they consist of."""

    source: str
    target: str
    sentences: list[tuple[str, str]]


class LineResult(NamedTuple):
    """A line's translations, and those of its sentences from which they were put together."""

    source: str
    sentences: list[str]
    by_sentence: list[list[Hypothesis]]
    translations: list[Hypothesis]

    def best(self) -> TranslatedLine:
        return self.paired_with(self.translations[0].text)

    def paired_with(self, translation: str) -> TranslatedLine:
        """Works out which translation of each sentence one of the line's translations has."""
        pairs = []
        position = 0
        for sentence, hypotheses in zip(self.sentences, self.by_sentence, strict=True):
            starts = {h.text: translation.find(h.text, position) for h in hypotheses}
            present = [text for text, start in starts.items() if start >= 0]
            text = min(present, key=lambda text: (starts[text], -len(text)), default="")
            position = starts.get(text, position) + len(text)
            pairs.append((sentence, text))
        return TranslatedLine(self.source, translation, pairs)


def pharaoh(links: Sequence[Link]) -> str:
    """Writes links in Pharaoh's format: `0-0 1-2`."""
    return " ".join(f"{source}-{target}" for source, target in links)


def word_links(
    lines: Sequence[TranslatedLine], align: Align, tokenizer: Tokenizer
) -> list[list[Link]]:
    """Returns the sorted links of each line."""
    tagged = [[(*tokenizer.split_tag(s), t) for s, t in line.sentences] for line in lines]
    masked = [[(tag, *masked_alike(s, t)) for tag, s, t in line] for line in tagged]
    pairs = [(tag + source.text, target.text) for line in masked for tag, source, target in line]
    alignments = iter(align(pairs))
    found = []
    for line, sentences in zip(lines, masked, strict=True):
        source_words = _LineWords(line.source, tokenizer.normalize)
        target_words = _LineWords(line.target, tokenizer.normalize)
        links = set()
        for _, source, target in sentences:
            links |= _links(next(alignments), source_words.of(source), target_words.of(target))
        found.append(sorted(links))
    return found


class _LineWords:
    """Finds a line's sentences in it, one after the other, and tells which words they are."""

    def __init__(self, line: str, normalize: Callable[[str], str]) -> None:
        # A sentence differs from its part of the line in white space and in Unicode's form alone.
        self._normalize = normalize
        words = [normalize(word) for word in line.split()]
        self._letters = "".join(words)
        self._word_of_letter = [index for index, word in enumerate(words) for _ in word]
        self._position = 0

    def of(self, sentence: MaskedSentence) -> Callable[[int], int]:
        """Returns a function from a place in the next sentence's masked text to a line's word."""
        letters = "".join(self._normalize(sentence.source).split())
        start = max(self._letters.find(letters, self._position), self._position)
        self._position = start + len(letters)
        is_letter = (not character.isspace() for character in sentence.source)
        letters_before = list(itertools.accumulate(is_letter, initial=start))

        def word_at(position: int) -> int:
            letter = letters_before[sentence.position_in_source(position)]
            return self._word_of_letter[min(letter, len(self._letters) - 1)]

        return word_at


def _links(
    alignment: Alignment, source_word_at: Callable[[int], int], target_word_at: Callable[[int], int]
) -> set[Link]:
    if not (alignment.source and alignment.target):
        return set()
    return {
        (source_word_at(alignment.source.starts[source]), target_word_at(start))
        for index, (start, source) in enumerate(
            zip(alignment.target.starts, alignment.sources, strict=True)
        )
        if not _is_attached_mark(alignment.target, index)
    }


def _is_attached_mark(words: Words, index: int) -> bool:
    """Whether a word is punctuation that touches another word, whose link then stands for both."""
    follows_a_word = index > 0 and words.ends[index - 1] == words.starts[index]
    is_last = index + 1 == len(words)
    precedes_a_word = (
        not (is_last or words.is_mark[index + 1]) and words.ends[index] == words.starts[index + 1]
    )
    return bool(words.is_mark[index] and (follows_a_word or precedes_a_word))
