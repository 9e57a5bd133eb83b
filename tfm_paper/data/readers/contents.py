"""What a column holds, judged by its first cells: sentences, or numbers, ids or labels."""

from collections.abc import Callable, Sequence

import regex

Cells = Sequence[str]  # Those of a column that are not blank.

_END = regex.compile(r"[\p{Sentence_Terminal}…]\W{0,3}$")
_NUMBER = regex.compile(
    r"[\d\p{P}\p{S}]*\d[\d\p{P}\p{S}]*|\d[\d./-]{7,9}[ T]\d\d?:.*|[-\d.]+[eE][-+]?\d+"
)
_ADDRESS = regex.compile(r"(\w+://|www\.)\S+")
_ID = regex.compile(r"\d|\w[_/.:@]+\w|[a-z][A-Z]")
_LONGEST_CODE = 2_000  # Characters. The patterns are not tried on more.


def ends_a_sentence(cell: str) -> bool:
    return bool(_END.search(cell.rstrip()[-4:]))


def is_code(cell: str) -> bool:
    """Tells a number, a date, an address or an id from a word."""
    words = cell[:_LONGEST_CODE].split()
    if len(words) == 1:
        return bool(words[0].isascii() and _ID.search(words[0])) or _is_number(cell)
    # As "Line 12", "GEN 1:1", "1 March 2031" or "90 %".
    plain = [word for word in words if not any(map(str.isdecimal, word))]
    return len(plain) < min(2, len(words)) and not ends_a_sentence(cell)


def holds_sentences(column: Cells) -> bool:
    return _share(lambda cell: ends_a_sentence(cell) or cell.count(" ") > 1, column) >= 0.5


def holds_words(column: Cells) -> bool:
    return _share(lambda cell: cell.isascii() and cell.replace("-", "").isalpha(), column) >= 0.8


def never_text(column: Cells) -> str:
    """Returns "numbers" or "addresses" for a column of those, and else ""."""
    if _share(_is_number, column) >= 0.8:
        return "numbers"
    return "addresses" if _share(_is_address, column) >= 0.8 else ""


def hardly_text(column: Cells, variety: int) -> str:
    """Returns "ids" or "labels" for a column that looks like those, as a list of terms may too.

    `variety` is the most distinct cells that a column of text in this table has.
    """
    if _share(is_code, column) >= 0.8:
        return "ids"
    repeats = 0 < 3 * len(set(column)) <= 2 * min(variety, len(column))
    # A source repeats too, where it has several translations, but not throughout.
    constant = len(set(column)) == 1 and variety > 4
    return "labels" if repeats and (constant or _share(ends_a_sentence, column) < 0.2) else ""


def _is_number(cell: str) -> bool:
    return len(cell) < 50 and bool(_NUMBER.fullmatch(cell.replace(" --> ", "-")))  # Subtitles.


def _is_address(cell: str) -> bool:
    return bool(_ADDRESS.fullmatch(cell[:_LONGEST_CODE]))


def _share(test: Callable[[str], bool], column: Cells) -> float:
    return sum(map(test, column)) / max(len(column), 1)
