r"""Keeps the characters that a pretrained vocabulary lacks from vanishing in translation.

Such a vocabulary reads each as UNK. There are two remedies:

- A word with an accented letter is shown to the model without the accent, which is put back in the
  translation: Muñoz is translated as Munoz. The model then still reads it as a name.
- Anything else, such as `C:\Temp` or 北京, is hidden behind a stand-in, as a placeholder is.

The vocabularies that this package learns can spell everything in bytes, and need neither.
"""

import collections
import functools
import unicodedata
from collections.abc import Sequence

import regex
from anyascii import anyascii

from tfm_paper.inference.engines import Engine, Hypothesis
from tfm_paper.text.languages import UNSPACED_SCRIPTS
from tfm_paper.text.punctuation import ASCII_MARKS
from tfm_paper.text.spans import Span, SpanKind, between, interleave
from tfm_paper.text.tokenizer import Tokenizer

_WORD = regex.compile(r"[\p{Latin}\p{M}\p{N}™]+")
_LATIN_LETTER = regex.compile(r"\p{Latin}")
# A string such as `~/a.txt`: not spaces, quotes or brackets, and no punctuation at its end.
_IN_A_STRING = rf"""(?:(?!{UNSPACED_SCRIPTS})[^\s"'‘’“”()\[\]<>，。、；：！？（）])"""
_STRING = regex.compile(rf"{_IN_A_STRING}+(?<![.,;:!?])|\S")


class UnknownCharacters:
    """Finds and respells the characters of a source text that a tokenizer cannot read."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._respelt = functools.cache(self._respell_character)

    def respell(self, text: str) -> str:
        """Returns a text with plain letters and punctuation in place of those that are unknown."""
        return "".join(self._respelt(character) or character for character in text)

    def is_unreadable(self, text: str) -> bool:
        """Whether a text has an unknown character for which there is no plain spelling."""
        return any(self._respelt(character) is None for character in text)

    def find_unreadable(self, text: str, spans: Sequence[Span]) -> list[Span]:
        """Returns the words and strings of a text that the model cannot read, outside `spans`."""
        blanked = interleave(between(text, spans), (" " * (s.end - s.start) for s in spans))
        found: list[Span] = []
        for string in _STRING.finditer(blanked):
            if self.is_unreadable(string[0]):
                start, end = string.span()
                if found and not text[found[-1].end : start].strip(" "):  # One phrase, one span.
                    start = found.pop().start
                found.append(Span(start, end, SpanKind.UNKNOWN, text[start:end]))
        return found

    def _respell_character(self, character: str) -> str | None:
        """Returns what to show the model for a character, or None if nothing will do."""
        if Tokenizer.UNK not in self._tokenizer.encode_bare(character):
            # The vocabulary may read km² as km2 by itself. Respelling lets the ² be put back.
            is_raised = unicodedata.decomposition(character).startswith(("<super>", "<sub>"))
            read_as = self._tokenizer.decode(self._tokenizer.encode_bare(character))
            return read_as if is_raised else character
        if character in ASCII_MARKS:
            plain = ASCII_MARKS[character]
        elif _LATIN_LETTER.match(character):
            plain = anyascii(character)
        else:
            return None
        return plain if plain and Tokenizer.UNK not in self._tokenizer.encode_bare(plain) else None


class RespellingEngine:
    """Wraps an engine so that it reads Muñoz as Munoz, and its translations have Muñoz again."""

    def __init__(self, engine: Engine, characters: UnknownCharacters) -> None:
        self._engine = engine
        self._characters = characters

    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        plain_texts = [self._characters.respell(text) for text in texts]
        results = self._engine(plain_texts, n_best)
        for row, (text, plain) in enumerate(zip(texts, plain_texts, strict=True)):
            if plain != text:
                results[row] = [h._replace(text=self._restore(h.text, text)) for h in results[row]]
        return results

    def _restore(self, translation: str, source: str) -> str:
        """Gives each respelt word that a translation has copied its spelling in the source.

        Accents are ignored in finding the word, since the model may add its own. If the source has
        both Peña and Pena, the translation gets them in the same order.
        """
        spellings = collections.defaultdict[str, list[str]](list)
        respelt = set()
        for word in _WORD.findall(source):
            spellings[anyascii(word)].append(word)
            if self._characters.respell(word) != word:
                respelt.add(anyascii(word))

        def restore(match: regex.Match[str]) -> str:
            plain, ending = anyascii(match[0]), ""
            if plain not in respelt and plain.endswith("s"):  # A genitive, or a plural.
                plain, ending = plain[:-1], "s"
            if plain not in respelt:
                return match[0]
            waiting = spellings[plain]
            return (waiting.pop(0) if len(waiting) > 1 else waiting[0]) + ending

        return _WORD.sub(restore, translation)
