"""Writes the markup inside a sentence as short codes, which the translator knows how to keep.

    Press <a href="/keys"><kbd>Enter</kbd></a>.   becomes   Press <1>[X2X]</1>.

`<1>` and `</1>` are tags, which go back round the words that translate theirs. `[X2X]` is a
placeholder, which the model treats as a word.
"""

import enum
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tfm_paper.text.characters import plainly_spaced

CODE = re.compile(r"(</?[0-9]+>|\[X[0-9]+X\])")


class Kind(enum.Enum):
    """The part that a token plays in a sentence."""

    TEXT = enum.auto()
    OPEN = enum.auto()  # Starts an inline element, such as a link.
    CLOSE = enum.auto()
    WORD = enum.auto()  # Is read as a word, but not translated, as code is.
    MARK = enum.auto()  # Stands between words, as an image or a comment does.
    BREAK = enum.auto()  # No sentence continues across it, as across `<p>`.


class Token(NamedTuple):
    """A stretch of a document's source, as its parser sees it.

    Attributes:
        text: For OPEN and CLOSE, the element's name. Otherwise what a person reads, unescaped.
        rewritten: If given, a translation has this in place of the token's source.
    """

    kind: Kind
    start: int
    end: int
    text: str = ""
    rewritten: str | None = None


class CodedText:
    """A run of tokens as one string for the translator, with the means to decode its translation.

    Attributes:
        text: The tokens' text, with a code for each token that is not text.
        readable: What a person would read in place of each code.
    """

    def __init__(self, tokens: Sequence[Token]) -> None:
        plain = "".join(token.text for token in tokens if token.kind is Kind.TEXT)
        taken = set(re.findall("[0-9]+", " ".join(CODE.findall(plain))))  # The text's own `<1>`.
        numbers = (number for number in map(str, itertools.count(1)) if number not in taken)
        pairs = pair_tokens(tokens)
        closing_numbers: dict[int, str] = {}
        self._tokens: dict[str, Token] = {}
        parts: list[str] = []
        for index, token in enumerate(tokens):
            if token.kind is Kind.TEXT:
                parts.append(token.text)
                continue
            number = closing_numbers.get(index) or next(numbers)
            if index in pairs:
                closing_numbers[pairs[index]] = number
            # A closing tag stays with the word before it, and so should a footnote's mark.
            is_attached = token.kind is Kind.MARK and bool(parts) and parts[-1][-1:].strip()
            code = f"</{number}>" if token.kind is Kind.CLOSE or is_attached else f"<{number}>"
            if token.kind is Kind.WORD:
                code = f"[X{number}X]"
            self._tokens[code] = token
            parts.append(code)
        self.text = "".join(parts)
        self.readable = {
            code: token.text if token.kind is Kind.WORD else ""
            for code, token in self._tokens.items()
        }

    def decode(self, translation: str, escape: Callable[[str], str]) -> list[str | Token]:
        """Splits a translation, or a part of one, into escaped text and its codes' tokens."""
        return [self._tokens.get(part) or escape(part) for part in CODE.split(translation) if part]


def as_edit_parts(translation: Iterable[str | Token]) -> list[str | slice]:
    """Turns a decoded translation into the parts of an `Edit`, which copies each token's source."""

    def part_of(token: Token) -> str | slice:
        return slice(token.start, token.end) if token.rewritten is None else token.rewritten

    return [part if isinstance(part, str) else part_of(part) for part in translation]


def pair_tokens(tokens: Sequence[Token]) -> dict[int, int]:
    """Maps the index of each OPEN token to that of its CLOSE token. The pairs never cross."""
    pairs = {}
    opened: list[int] = []
    open_by_name: dict[str, int] = {}
    for index, token in enumerate(tokens):
        if token.kind is Kind.OPEN:
            opened.append(index)
            open_by_name[token.text] = open_by_name.get(token.text, 0) + 1
        elif token.kind is Kind.CLOSE and open_by_name.get(token.text):
            name = None
            while name != token.text:  # Those on the way were never closed.
                opening = opened.pop()
                name = tokens[opening].text
                open_by_name[name] -= 1
            pairs[opening] = index
    return pairs


def is_unchanged(source: str, translation: str) -> bool:
    """Whether two texts differ at most in spaces and Unicode's form, which an engine changes."""

    def letters(text: str) -> str:
        return "".join(unicodedata.normalize("NFKC", plainly_spaced(text)).split())

    return letters(source) == letters(translation)
