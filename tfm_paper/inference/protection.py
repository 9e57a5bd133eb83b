"""Makes sure that placeholders, tags, links, emoji and glossary terms survive translation.

The model first sees a sentence unchanged. If the translation breaks the markup or lacks a glossary
term, the sentence is translated again, and each attempt hides more of the markup from the model.
The last resort is to leave the sentence untranslated.
"""

import dataclasses
import functools
from collections.abc import Sequence

from tfm_paper.inference.digits import keeps_numbers, repair_numbers
from tfm_paper.inference.engines import Engine, Hypothesis
from tfm_paper.inference.glossary import Glossary, contains_term
from tfm_paper.inference.masking import SYNTAX_CHARACTERS, MaskedSentence, MaskLevel, strip_markup
from tfm_paper.inference.unknown_characters import RespellingEngine, UnknownCharacters
from tfm_paper.text.spans import (
    Span,
    SpanKind,
    between,
    count_spans,
    find_spans,
    has_words,
    have_same_structure,
    interleave,
)
from tfm_paper.text.tokenizer import Tokenizer

# In characters. No model copies a longer span, such as an image that is embedded in a link.
_MAX_UNMASKED_SPAN = 300


@dataclasses.dataclass(frozen=True)
class ProtectedEngine:
    """Wraps a translation engine so that translations keep their markup and obey the glossary.

    Like any `Engine`, it is called with texts and returns `n_best` translations of each. If fewer
    than `n_best` translations of a text meet these conditions, the last is repeated.
    """

    engine: Engine
    tokenizer: Tokenizer
    beam_size: int
    protect: bool = True  # If False, only the glossary is enforced.
    glossary: Glossary | None = None

    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        engine = RespellingEngine(self.engine, self._unknown) if self._unknown else self.engine
        sentences = [self._analyse(text) for text in texts]
        results: dict[int, list[Hypothesis]] = {}  # By row, for the sentences that are done.
        # The engine's output by its input and `n`, since two levels often give the same input.
        cache: dict[tuple[str, int], list[Hypothesis]] = {}
        # The first attempt is an ordinary translation. Each later one looks at the whole beam.
        attempts = [(MaskLevel.NONE, n_best)] + [(level, self.beam_size) for level in MaskLevel]
        for level, n in attempts:
            pending = {
                row: sentence.mask(level)
                for row, sentence in enumerate(sentences)
                if row not in results
            }
            inputs = {
                row: sentences[row].language_tag + masked.text
                for row, masked in pending.items()
                if masked
            }
            new_inputs = [text for text in dict.fromkeys(inputs.values()) if (text, n) not in cache]
            if new_inputs:
                for text, outputs in zip(new_inputs, engine(new_inputs, n), strict=True):
                    cache[text, n] = outputs
            for row, masked in pending.items():
                sentence = sentences[row]
                outputs = cache[inputs[row], n] if masked else []
                valid = sentence.accept(masked, outputs, is_last_attempt=level is MaskLevel.PLAIN)
                if self.protect:
                    # Wrong numbers are accepted only if nothing in the whole beam has them right.
                    exact = [h for h in valid if keeps_numbers(h.text, sentence.text)]
                    if exact or n < self.beam_size:
                        valid = exact
                if valid:
                    padding = [valid[-1]] * (n_best - len(valid))
                    results[row] = valid[:n_best] + padding
        return [results[row] for row in range(len(texts))]

    @functools.cached_property
    def _unknown(self) -> UnknownCharacters | None:
        is_pretrained = self.tokenizer.marian or self.tokenizer.t5
        return UnknownCharacters(self.tokenizer) if self.protect and is_pretrained else None

    def _analyse(self, text: str) -> "_Sentence":
        language_tag, text = self.tokenizer.split_tag(text)
        spans = find_spans(text) if self.protect else None
        terms = self.glossary.find(text) if self.glossary else []
        must_hide = any(len(span.text) > _MAX_UNMASKED_SPAN for span in (spans or []) + terms)
        if self._unknown and self._unknown.is_unreadable(text):
            # These must come through as a glossary's untranslated terms do.
            terms = sorted(
                terms + self._unknown.find_unreadable(text, sorted((spans or []) + terms))
            )
            must_hide = True
        return _Sentence(language_tag, text, spans, terms, must_hide)


@dataclasses.dataclass
class _Sentence:
    """A source sentence, with the markup and glossary terms that its translation must contain."""

    language_tag: str  # Selects a multilingual model's target language, as `>>deu<<` does.
    text: str
    spans: list[Span] | None  # None if markup is not protected.
    terms: list[Span]
    must_hide: bool  # Whether the model cannot copy some span: it is too long, or is unreadable.

    def mask(self, level: MaskLevel) -> MaskedSentence | None:
        """Returns the sentence with as much markup hidden from the model as `level` says.

        Returns None if translating at this level is pointless: either the model would have to copy
        what it cannot, or the sentence has no words besides glossary terms.
        """
        spans = sorted((self.spans or []) + self.terms)
        if self.must_hide and level < MaskLevel.NUMBERED:
            return None
        if level is not MaskLevel.NONE and self.terms and not has_words(self.text, spans):
            return None  # The glossary covers every word, so nothing is left to translate.
        return MaskedSentence(self.text, spans, level)

    def accept(
        self, masked: MaskedSentence | None, outputs: list[Hypothesis], is_last_attempt: bool
    ) -> list[Hypothesis]:
        """Returns those of a model's translations that keep the markup and obey the glossary.

        Any markup that was hidden from the model is put back into each translation first.

        Args:
            masked: The sentence as the model saw it, or None if this attempt skipped the model.
            outputs: The model's translations of that sentence.
            is_last_attempt: If True and no translation passes, one fallback is returned: a repaired
                translation, or else the source sentence.
        """
        valid = []
        if masked:
            if self.spans is not None:
                outputs = [h._replace(text=repair_numbers(h.text, masked.text)) for h in outputs]
            for text, score in outputs:
                restored = masked.restore(text)
                if restored is not None and self._is_valid(restored):
                    valid.append(Hypothesis(restored, score))
        if is_last_attempt and not valid:
            return [self._fallback(masked, outputs)]
        return valid

    def _fallback(self, masked: MaskedSentence | None, outputs: list[Hypothesis]) -> Hypothesis:
        """Makes a translation for a sentence whose markup the model broke at every attempt.

        The markup is forced into the least damaged output. If that fails too, the result is the
        source sentence, with only its glossary terms translated.
        """
        if masked:
            text, score = min(outputs, key=lambda output: masked.count_missing(output.text))
            if self.spans is not None:
                text = strip_markup(text, self.text)
            text = masked.force_restore(text)
            if text and self._is_valid(text):
                return Hypothesis(text, score)
        with_terms = interleave(between(self.text, self.terms), (term.text for term in self.terms))
        score = outputs[0].score if outputs else 0.0
        return Hypothesis(with_terms if self._is_valid(with_terms) else self.text, score)

    def _is_valid(self, translation: str) -> bool:
        """Returns whether a translation obeys the glossary and has the same markup as its source.

        No tag, placeholder or link may be missing or added, and their order must still work.
        """
        if not all(contains_term(translation, term.text) for term in self.terms):
            return False
        if self.spans is None:
            return True
        found = find_spans(translation)
        if not self.spans:
            # No span may be invented. But German writes "100%ig", which looks like a placeholder,
            # and is harmless if the source has a plain percent sign and so is no format string.
            return all("%" in self.text and span.text.startswith("%") for span in found)
        if count_spans(self.spans) != count_spans(found):
            return False
        if not have_same_structure(self.spans, found):
            return False
        if not any(span.kind in (SpanKind.PLACEHOLDER, SpanKind.TAG) for span in found):
            return True
        source_text = "".join(between(self.text, self.spans))
        target_text = "".join(between(translation, found))
        return all(char in source_text for char in SYNTAX_CHARACTERS if char in target_text)
