"""Turns a line in capitals or in Title Case into the case that its words usually have.

The vocabulary tells which that is: it spells the usual form of a word in the fewest pieces.
`graph_case.py` does the same inside a graph.
"""

import functools
from collections.abc import Callable

import regex

from tfm_paper.text.spans import CODE
from tfm_paper.text.tokenizer import Tokenizer

WORD = r"\p{L}[\p{L}\p{M}]*"
CAPITALISED = r"\p{Lu}[\p{Ll}\p{M}]*"
CAPITALS = r"(?:\p{Lu}[\p{M}ß]*){4,}"  # A line's letters. Fewer are an abbreviation.
SMALL_WORD = r"\p{Ll}{1,3}"  # Titles leave such as "of" and "the" in lower case.
MOST_PIECES = 3  # A word of a title that takes more is probably a name.

_WORDS = regex.compile(f"(?:{CODE})(*SKIP)(*FAIL)|{WORD}")
_CAPITALS, _SMALL_WORD = regex.compile(CAPITALS), regex.compile(SMALL_WORD)


def with_words(text: str, change: Callable[[str], str]) -> str:
    """Changes each word, and leaves placeholders, tags and links as they are."""
    return _WORDS.sub(lambda word: change(word[0]), text)


def in_capitals(text: str) -> str:
    return with_words(text, lambda word: word.replace("ß", "ẞ").upper())


def is_in_capitals(text: str) -> bool:
    return _are_capitals(_WORDS.findall(text))


class Recaser:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._pieces = functools.lru_cache(1 << 16)(lambda word: len(tokenizer.encode(word)) - 1)

    def __call__(self, text: str) -> str:
        words = _WORDS.findall(text)
        capitals = _are_capitals(words)
        if not (capitals or _are_a_title(words)):
            return text
        usual = (self._usual(word, capitals, place == 0) for place, word in enumerate(words))
        return with_words(text, lambda _: next(usual))

    def _usual(self, word: str, capitals: bool, first: bool) -> str:
        if not (capitals or regex.fullmatch(CAPITALISED, word)):
            return word
        lower, capitalised = word.lower(), word[0] + word[1:].lower()
        may_be_lower = not first and (capitals or self._pieces(lower) <= MOST_PIECES)
        return min([lower] * may_be_lower + [capitalised, word], key=self._pieces)


def _are_capitals(words: list[str]) -> bool:
    return bool(_CAPITALS.fullmatch("".join(words)))


def _are_a_title(words: list[str]) -> bool:
    small = [word for word in words if not word[0].isupper()]
    return 2 * len(small) <= len(words) and all(map(_SMALL_WORD.fullmatch, small))
