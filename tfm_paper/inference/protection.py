"""The guarantee, round any engine: a sentence's spans and terms come through whole.

The model first sees the sentence as it is. Only where its answer is wrong does it get further
tries, with more and more of the spans masked.
"""

import dataclasses
from collections.abc import Sequence

from tfm_paper.inference.digits import keeps_numbers, with_numbers_mended
from tfm_paper.inference.engines import Engine, Hypothesis
from tfm_paper.inference.glossary import Glossary, uses
from tfm_paper.inference.masking import SYNTAX, Level, Masked, without_markup
from tfm_paper.text.spans import (
    Kind,
    Span,
    are_in_order,
    between,
    counted,
    find_spans,
    has_words,
    interleave,
)
from tfm_paper.text.tokenizer import Tokenizer

_LONGEST_SHOWN = 300  # Characters. No model copies a longer span, such as a picture in a link.


@dataclasses.dataclass(frozen=True)
class Protected:
    """An `Engine` for sentences. One that has too few good translations repeats its last."""

    engine: Engine
    tokenizer: Tokenizer
    beam_size: int
    protect: bool = True  # Whether the spans are kept, or only the glossary's terms.
    glossary: Glossary | None = None

    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        sentences = [self._sentence(text) for text in texts]
        found: dict[int, list[Hypothesis]] = {}
        asked: dict[tuple[str, int], list[Hypothesis]] = {}
        tries = [(Level.AS_IT_IS, n_best), *((level, self.beam_size) for level in Level)]
        for level, n in tries:
            waiting = {row: s.masked(level) for row, s in enumerate(sentences) if row not in found}
            shown = {row: sentences[row].tag + m.text for row, m in waiting.items() if m}
            if new := [text for text in dict.fromkeys(shown.values()) if (text, n) not in asked]:
                asked |= zip(((text, n) for text in new), self.engine(new, n), strict=True)
            for row, masked in waiting.items():
                answers = asked[shown[row], n] if masked else []
                good = sentences[row].accepted(masked, answers, last=level is Level.PLAIN)
                if self.protect:  # Wrong numbers will do only if the whole beam has them.
                    exact = [h for h in good if keeps_numbers(h.text, sentences[row].text)]
                    good = exact if exact or n < self.beam_size else good
                if good:
                    found[row] = (good + good[-1:] * n_best)[:n_best]
        return [found[row] for row in range(len(texts))]

    def _sentence(self, text: str) -> "_Sentence":
        tag, text = self.tokenizer.split_tag(text)
        terms = self.glossary.find(text) if self.glossary else []
        return _Sentence(tag, text, find_spans(text) if self.protect else None, terms)


@dataclasses.dataclass
class _Sentence:
    tag: str
    text: str
    spans: list[Span] | None  # None if they are not protected.
    terms: list[Span]

    def masked(self, level: Level) -> Masked | None:
        """Returns what the model is to see, or None if this try would be of no use."""
        spans = self._all
        if level < Level.NUMBERED and any(len(span.text) > _LONGEST_SHOWN for span in spans):
            return None
        if level and self.terms and not has_words(self.text, spans):
            return None
        return Masked(self.text, spans, level)

    def accepted(
        self, masked: Masked | None, answers: list[Hypothesis], last: bool
    ) -> list[Hypothesis]:
        """Returns the answers that are whole with the spans put back. The `last` try makes one."""
        if masked and self.spans is not None:
            answers = [a._replace(text=with_numbers_mended(a.text, masked.text)) for a in answers]
        restored = [(masked.restored(text), score) for text, score in answers] if masked else []
        good = [
            Hypothesis(text, score)
            for text, score in restored
            if text is not None and self._is_whole(text)
        ]
        if good or not last:
            return good
        if masked:
            text, score = min(answers, key=lambda answer: masked.lost_in(answer.text))
            text = masked.forced(text if self.spans is None else without_markup(text, self.text))
            if text and self._is_whole(text):
                return [Hypothesis(text, score)]
        # Nothing is left to translate, or the model's words run together with the spans.
        own = interleave(between(self.text, self.terms), (term.text for term in self.terms))
        score = answers[0].score if answers else 0.0
        return [Hypothesis(own if self._is_whole(own) else self.text, score)]

    @property
    def _all(self) -> list[Span]:
        return sorted([*(self.spans or []), *self.terms])

    def _is_whole(self, translation: str) -> bool:
        if not all(uses(translation, term.text) for term in self.terms):
            return False
        found = [] if self.spans is None else find_spans(translation)
        if not self.spans:
            # A source with a percent sign is no format string, and German writes "100%ig".
            return all("%" in self.text and span.text[0] == "%" for span in found)
        if counted(self.spans) != counted(found) or not are_in_order(self.spans, found):
            return False
        source = "".join(between(self.text, self.spans))
        target = "".join(between(translation, found))
        has_syntax = any(span.kind in (Kind.PLACEHOLDER, Kind.TAG) for span in found)
        return not has_syntax or all(char in source or char not in target for char in SYNTAX)
