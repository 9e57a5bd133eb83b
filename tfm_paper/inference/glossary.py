"""Reads a glossary of required translations, and finds its terms in sources and translations."""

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
from tfm_paper.text.spans import Span, SpanKind, blank_spans
from tfm_paper.text.tokenizer import Tokenizer

_LETTER = rf"(?!{UNSPACED_SCRIPTS})[\p{{L}}\p{{M}}\p{{N}}]"
_TOKEN = regex.compile(rf"(?:{_LETTER})+|\S")
# A shorter term is not looked for in compounds: "Unterordner" has "Ordner", but "Wort" lacks "Ort".
_MIN_COMPOUND_PART = 5

# Maps each source term to its translation. A term without a translation must stay unchanged.
Terms = Mapping[str, str | None]


def read_glossary(
    flags: Protection, source_lang: str, target_lang: str, encoding: str = ""
) -> dict[str, str]:
    """Reads the `--glossary` file, and returns a dict from each source term to its translation.

    A term that must stay untranslated maps to "". The file may have any format that a training
    corpus may have. If the flag is not set, the dict is empty.
    """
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
    """A set of words and phrases (terms) with their required translations, to look for in texts.

    Terms match as whole words, and the longest match wins. Case is usually ignored. But an
    abbreviation such as "IT" does not match "it", and a capitalised name that must stay
    untranslated, such as "Apple", does not match "apple".
    """

    def __init__(self, terms: Terms, tokenizer: Tokenizer) -> None:
        # Maps a term's case-folded words to each spelling of the term, with its translation.
        self._entries = collections.defaultdict[tuple[str, ...], dict[str, str]](dict)
        for source, target in terms.items():
            if not (isinstance(source, str) and isinstance(target or "", str)):
                entry = (source, target)
                raise UserError(f"A glossary maps strings to strings, and this one has {entry!r}.")
            source = one_line(tokenizer.normalize(source))
            target = one_line(tokenizer.normalize(target or ""))
            words = tuple(_fold_case(token) for token in _TOKEN.findall(source))
            self._entries[words][source] = target
        self._longest = max(map(len, self._entries), default=0)

    def find(self, text: str) -> list[Span]:
        """Finds the glossary's terms in a source text, except inside tags, links and placeholders.

        Returns a `Span` for each match. Its `start` and `end` are the term's position in the source
        text, and its `text` is the translation that the glossary requires.
        """
        plain = blank_spans(text, "\0")
        return list(self._find(plain, all_capitals=is_in_capitals(text)))

    def _find(self, text: str, all_capitals: bool) -> Iterator[Span]:
        """Scans a text from left to right, and yields the longest glossary term at each word."""
        tokens = list(_TOKEN.finditer(text))
        words = tuple(_fold_case(token[0]) for token in tokens)
        first = 0
        while first < len(tokens):
            for stop in range(min(first + self._longest, len(tokens)), first, -1):
                start = tokens[first].start()
                end = tokens[stop - 1].end()
                written = text[start:end]
                target = self._look_up(words[first:stop], written, all_capitals)
                if not target:
                    continue
                if first == 0 and written[0].isupper() and target.islower():
                    target = target[0].upper() + target[1:]  # The term starts the sentence.
                yield Span(
                    start, end, SpanKind.TERM, in_capitals(target) if all_capitals else target
                )
                first = stop
                break
            else:
                first += 1

    def _look_up(self, words: tuple[str, ...], written: str, all_capitals: bool) -> str:
        """Returns the glossary's translation of a phrase, or "" if the phrase is not a term.

        Args:
            words: The phrase's words, case-folded.
            written: The phrase as it stands in the text.
            all_capitals: Whether the whole text is in capitals, so that its case says nothing.
        """
        entries = self._entries.get(words, {})
        if written in entries:
            return entries[written] or written
        for source, target in entries.items():
            is_abbreviation = source.isupper()
            has_capitals = source != source.lower()
            case_matters = is_abbreviation if target else has_capitals
            if all_capitals or not case_matters:
                return target or written
        return ""


def find_term(translation: str, term: str) -> Iterator[tuple[int, int, bool]]:
    """Yields where a translation uses a glossary term, and whether it is a whole word there.

    The term may be capitalised, have an inflected ending, or be the last part of a compound word.
    """
    forms = (term, term[0].upper() + term[1:], in_capitals(term))
    word_start = rf"(?<!{_LETTER})" if regex.match(_LETTER, term) else ""
    patterns = [word_start + regex.escape(form) for form in forms]
    if len(term) >= _MIN_COMPOUND_PART and term.istitle():
        patterns.append(rf"(?<=\p{{L}}){regex.escape(term.lower())}")
    for found in regex.finditer("|".join(patterns), translation):
        has_ending = regex.match(_LETTER, translation, pos=found.end())
        yield found.start(), found.end(), found[0] in forms and not has_ending


def _fold_case(token: str) -> str:
    return token.casefold().replace("’", "'")
