"""The user's own terms: reading them, and finding them in a source and in a translation."""

import collections
from collections.abc import Iterator, Mapping

import regex

from tfm_paper.data.pairs import Reading
from tfm_paper.data.readers import open_pairs
from tfm_paper.errors import UserError
from tfm_paper.inference.options import Protection
from tfm_paper.text.case import in_capitals, is_in_capitals
from tfm_paper.text.characters import one_line, truncate
from tfm_paper.text.languages import UNSPACED_SCRIPTS
from tfm_paper.text.spans import Kind, Span, between, find_spans, interleave
from tfm_paper.text.tokenizer import Tokenizer

_LETTER = rf"(?!{UNSPACED_SCRIPTS})[\p{{L}}\p{{M}}\p{{N}}]"
_TOKEN = regex.compile(rf"(?:{_LETTER})+|\S")
_LEAST_IN_A_COMPOUND = 5  # Letters. "Unterordner" holds "Ordner", but "Wort" does not hold "Ort".

Terms = Mapping[str, str | None]  # From source to target. Without one, a term is not translated.


def read_glossary(
    flags: Protection, source_lang: str, target_lang: str, encoding: str = ""
) -> dict[str, str]:
    """Reads `--glossary` as a corpus is read. Without it there are no terms."""
    if not (path := flags.glossary):
        return {}
    reading = Reading(source_lang, target_lang, flags.columns, encoding)
    terms: dict[str, str] = {}
    for source, target, _, line in open_pairs(path, reading).pairs:
        if target and not source:
            raise UserError(f'{path}, line {line} has no term for "{truncate(target)}". Add it.')
        if source and terms.setdefault(source, target) != target:
            raise UserError(
                f'{path}, line {line} gives "{truncate(source)}" a second translation. Keep one.'
            )
    if not terms:
        raise UserError(f"--glossary={path} holds no terms.")
    return terms


class Glossary:
    """Finds terms as whole words and in any case, the longest first.

    An abbreviation such as "IT", and a name that is not to be translated, must have their capitals.
    """

    def __init__(self, terms: Terms, tokenizer: Tokenizer) -> None:
        self._entries = collections.defaultdict[tuple[str, ...], dict[str, str]](dict)
        for entry in terms.items():
            if not all(isinstance(text, str) for text in (entry[0], entry[1] or "")):
                raise UserError(f"A glossary maps strings to strings, and this one has {entry!r}.")
            source, target = (one_line(tokenizer.normalize(text or "")) for text in entry)
            self._entries[tuple(map(_folded, _TOKEN.findall(source)))][source] = target
        self._longest = max(map(len, self._entries), default=0)

    def find(self, text: str) -> list[Span]:
        """Returns the terms outside the text's other spans, each with its translation."""
        spans = find_spans(text)
        plain = interleave(between(text, spans), ("\0" * len(span.text) for span in spans))
        return [*self._find(plain, is_in_capitals(text))]

    def _find(self, text: str, capitals: bool) -> Iterator[Span]:
        tokens, place = [*_TOKEN.finditer(text)], 0
        words = tuple(_folded(token[0]) for token in tokens)
        while place < len(tokens):
            for end in range(min(place + self._longest, len(tokens)), place, -1):
                start, stop = tokens[place].start(), tokens[end - 1].end()
                if target := self._target(words[place:end], written := text[start:stop], capitals):
                    if place == 0 and written[0].isupper() and target.islower():
                        target = target[0].upper() + target[1:]
                    yield Span(start, stop, Kind.TERM, in_capitals(target) if capitals else target)
                    break
            place = end if target else place + 1

    def _target(self, words: tuple[str, ...], written: str, capitals: bool) -> str:
        entries = self._entries.get(words, {})
        if written in entries:
            return entries[written] or written
        for source, target in entries.items():
            if capitals or not (source.isupper() if target else source != source.lower()):
                return target or written
        return ""


def uses(translation: str, term: str) -> bool:
    """Whether the term is there, perhaps with an ending, or as the end of a compound."""
    if len(term) >= _LEAST_IN_A_COMPOUND and term.istitle():
        compounds = regex.finditer(rf"\p{{L}}{regex.escape(term.lower())}", translation)
        if any(compounds):
            return True
    forms = term, term[0].upper() + term[1:], in_capitals(term)
    start = rf"(?<!{_LETTER})" if regex.match(_LETTER, term) else ""
    return any(regex.search(start + regex.escape(form), translation) for form in forms)


def _folded(token: str) -> str:
    return token.casefold().replace("’", "'")
