"""Makes sure that markup, numbers and glossary terms survive translation.

1. The model translates the sentence as plain text, with stand-ins for placeholders and links.
2. If the translation has a fault, such as a lost stand-in, number or term, there is one more
   search. It looks at the whole beam, and gives the model what help it can.
3. Whatever is still missing, and every tag, goes where the word alignment says.

A sentence whose markup cannot be made to work stays untranslated.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence

from tfm_paper.inference.alignment import Align, Alignment, align_by_position
from tfm_paper.inference.draft import Draft
from tfm_paper.inference.engines import Engine, Hypothesis
from tfm_paper.inference.glossary import Glossary
from tfm_paper.inference.labels import without_added_full_stop
from tfm_paper.inference.markup import choices
from tfm_paper.inference.markup.masking import SYNTAX_CHARACTERS, MaskedSentence
from tfm_paper.inference.markup.restoring import restore
from tfm_paper.inference.numbers import localised, mend_numbers
from tfm_paper.inference.unknown_characters import RespellingEngine, UnknownCharacters
from tfm_paper.text.spans import Span, SpanKind, find_spans, has_words, replace
from tfm_paper.text.tokenizer import Tokenizer


@dataclasses.dataclass(frozen=True)
class ProtectedEngine:
    """Wraps a translation engine so that translations keep their markup and obey the glossary.

    Like any `Engine`, it is called with texts and returns `n_best` translations of each. Those are
    the ones with the fewest faults. If there are fewer than `n_best`, the last is repeated.
    """

    engine: Engine
    tokenizer: Tokenizer
    beam_size: int
    protect: bool = True  # If False, only the glossary is enforced.
    glossary: Glossary | None = None
    align: Align = align_by_position
    languages: tuple[str, str] = ("", "")  # Of the source and of the target.
    # Is told of each text that stays untranslated.
    on_untranslated: Callable[[str], object] = dataclasses.field(default=lambda text: None)

    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        if not (self.protect or self.glossary):
            return self.engine(texts, n_best)
        sentences = self._with_choices_translated([self._mask(text) for text in texts])
        rows = [row for row, sentence in enumerate(sentences) if _needs_the_model(sentence)]
        chosen = self._best_drafts([sentences[row] for row in rows], n_best)
        finished = iter(self._finish([draft for drafts in chosen for draft in drafts]))

        # An untranslated sentence still gets its glossary terms, and its choices' branches.
        results = [[Hypothesis(replace(s.source, s.spans), 0.0)] for s in sentences]
        for row, drafts in zip(rows, chosen, strict=True):
            working = list(filter(None, itertools.islice(finished, len(drafts))))
            if not working:
                self.on_untranslated(texts[row])
            results[row] = working or [results[row][0]._replace(score=drafts[0].score)]
        return [found + found[-1:] * (n_best - len(found)) for found in results]

    @functools.cached_property
    def _unknown(self) -> UnknownCharacters | None:
        is_pretrained = self.tokenizer.marian or self.tokenizer.t5
        return UnknownCharacters(self.tokenizer) if self.protect and is_pretrained else None

    def _mask(self, text: str) -> MaskedSentence:
        language_tag, text = self.tokenizer.split_tag(text)
        spans = find_spans(text, self.languages[0]) if self.protect else []
        if self.glossary:
            terms = self.glossary.find(text)
            spans = sorted(spans + [_as_markup(t) if self.protect else t for t in terms])
        if self._unknown and self._unknown.is_unreadable(text):
            spans = sorted(spans + self._unknown.find_unreadable(text, spans))
        return MaskedSentence(text, spans, language_tag)

    def _with_choices_translated(self, sentences: list[MaskedSentence]) -> list[MaskedSentence]:
        """Translates the branches of any ICU choices, which their sentences then only carry."""
        with_choices = {row: s for row, s in enumerate(sentences) if s.has(SpanKind.CHOICE)}
        for row, sentence in with_choices.items():
            spans = list(sentence.spans)
            for index, span in enumerate(spans):
                if span.kind is SpanKind.CHOICE:
                    branches = choices.branches_of(span.text)
                    found = self([sentence.language_tag + branch for branch in branches])
                    text = choices.with_branches(span.text, [best.text for (best,) in found])
                    spans[index] = span._replace(text=text)
            sentences[row] = MaskedSentence(sentence.source, spans, sentence.language_tag)
        return sentences

    def _best_drafts(self, sentences: list[MaskedSentence], n: int) -> list[list[Draft]]:
        """Returns up to `n` drafts of each sentence, from the better of at most two searches."""
        first = self._search(sentences, n)
        best = [self._least_faulty(drafts) for drafts in first]
        faulty = [row for row, drafts in enumerate(first) if any(drafts[0].faults(self.protect))]
        second = self._search([self._with_help(first[row][0]) for row in faulty], self.beam_size)
        for row, drafts in zip(faulty, map(self._least_faulty, second), strict=True):
            if drafts[0].faults(self.protect) < best[row][0].faults(self.protect):
                best[row] = drafts[:n]
        return best

    def _with_help(self, draft: Draft) -> MaskedSentence:
        """Masks a sentence anew, so that the model finds easier what its first draft got wrong.

        If a glossary term was missing, the terms are shown in the target language. A long number
        that was lost gets a stand-in.
        """
        sentence = draft.sentence
        lost = draft.numbers.lost if self.protect else []
        places = [(sentence.position_in_source(number.start), number.text) for number in lost]
        in_terms = {i for term in sentence.terms for i in range(term.span.start, term.span.end)}
        numbers = [
            Span(start, start + len(text), SpanKind.NUMBER, localised(text, self.languages))
            for start, text in places
            if len(text) > 2
            and sentence.source.startswith(text, start)  # No tag is inside it.
            and in_terms.isdisjoint(range(start, start + len(text)))
        ]
        return MaskedSentence(
            sentence.source,
            sorted([*sentence.spans, *numbers]),
            sentence.language_tag,
            translate_terms=len(draft.terms) < len(sentence.terms),
        )

    def _search(self, sentences: list[MaskedSentence], n: int) -> list[list[Draft]]:
        """Returns `n` drafts of each sentence, with near misses of numbers mended."""
        if not sentences:
            return []
        engine = RespellingEngine(self.engine, self._unknown) if self._unknown else self.engine
        outputs = engine([sentence.language_tag + sentence.text for sentence in sentences], n)
        drafts = [
            self._draft(sentence, hypothesis)
            for sentence, hypotheses in zip(sentences, outputs, strict=True)
            for hypothesis in hypotheses
        ]
        if self.protect:
            self._update(drafts, lambda d: d.numbers.lost and d.numbers.new, self._mend_numbers)
        self._update(drafts, lambda draft: draft.sentence.terms, Draft.with_terms_found)
        return [drafts[start : start + n] for start in range(0, len(drafts), n)]

    def _draft(self, sentence: MaskedSentence, output: Hypothesis) -> Draft:
        if not self.protect:
            return Draft(sentence, *output)
        text = sentence.with_stand_ins(output.text)
        clean = sentence.clean(text, self.languages[1])
        label = without_added_full_stop(clean, sentence.text)
        return Draft(sentence, label, output.score, invented=clean != text)

    def _mend_numbers(self, draft: Draft, alignment: Alignment) -> Draft:
        text = mend_numbers(draft.text, draft.numbers, alignment, self.languages)
        return dataclasses.replace(draft, text=text)

    def _least_faulty(self, drafts: list[Draft]) -> list[Draft]:
        faults = [draft.faults(self.protect) for draft in drafts]
        fewest = min(faults)
        return [draft for draft, own in zip(drafts, faults, strict=True) if own == fewest]

    def _finish(self, drafts: list[Draft]) -> list[Hypothesis | None]:
        """Completes drafts and restores their markup. None stands for one that would not work."""
        self._update(drafts, lambda d: d.missing and d.text and not d.is_swapped, Draft.completed)
        alignments = self._alignments(drafts, lambda draft: draft.sentence.has_inner_markup)
        finished: list[Hypothesis | None] = []
        for index, draft in enumerate(drafts):
            sentence = draft.sentence
            text = None if draft.is_swapped else draft.text
            if text == sentence.text:  # As a name is. Its markup need not be placed anew.
                text = replace(sentence.source, sentence.spans)
            elif text and (sentence.stand_ins or sentence.markup):
                alignment = alignments.get(index) or Alignment.by_position(sentence.text, text)
                text = restore(sentence, text, alignment, self.languages[0])
            if text and sentence.has(SpanKind.CHOICE):
                text = choices.without_new_quoting(text, sentence.source)
            finished.append(Hypothesis(text, draft.score) if text else None)
        return finished

    def _update(
        self,
        drafts: list[Draft],
        is_due: Callable[[Draft], object],
        change: Callable[[Draft, Alignment], Draft],
    ) -> None:
        """Replaces each draft for which `is_due` is true with the result of `change`."""
        for index, alignment in self._alignments(drafts, is_due).items():
            drafts[index] = change(drafts[index], alignment)

    def _alignments(
        self, drafts: list[Draft], is_due: Callable[[Draft], object]
    ) -> dict[int, Alignment]:
        """Aligns the drafts for which `is_due` is true in one batch. The keys are their indices."""
        due = {index: draft for index, draft in enumerate(drafts) if is_due(draft)}
        pairs = [(d.sentence.language_tag + d.sentence.text, d.text) for d in due.values()]
        return dict(zip(due, self.align(pairs), strict=True)) if due else {}


def _needs_the_model(sentence: MaskedSentence) -> bool:
    markup = [span for span in sentence.spans if span.kind is not SpanKind.TERM]
    return bool(sentence.source) and (not markup or has_words(sentence.source, markup))


def _as_markup(term: Span) -> Span:
    """Gives a glossary term a stand-in if it would be taken for markup, as `<br>` would."""
    is_markup = find_spans(term.text) or set(term.text) & set(SYNTAX_CHARACTERS)
    return term._replace(kind=SpanKind.LITERAL) if is_markup else term
