"""Tells what the cells of a table hold: sentences, or numbers, addresses, ids or labels."""

from collections.abc import Callable, Collection

import regex

_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…]\W{0,3}$")
_NUMBER = regex.compile(r"(?=\D*\d)(\P{L}|(?<=\d)[eET](?=[-+\d]))+")  # Also dates and 1e-5.
_ADDRESS = regex.compile(r"(\w+://|www\.)\S+")
_ID_MARK = regex.compile(r"\d|\w[_/.:@]+\w|[a-z][A-Z]")
_MAX_LENGTH = 200  # The patterns are tried on this many characters of a cell.


def ends_a_sentence(cell: str) -> bool:
    """Tells whether a cell ends in a full stop or the like, in any script."""
    return bool(_SENTENCE_END.search(cell.rstrip()[-4:]))


def _is_id(cell: str) -> bool:
    """Tells whether a cell is an identifier such as `7`, `seg-1`, `menu.open` or `Line 12`."""
    words = cell[:_MAX_LENGTH].split()
    if len(words) == 1:
        return words[0].isascii() and bool(_ID_MARK.search(words[0]))
    plain_words = [word for word in words if not any(map(str.isdecimal, word))]
    return len(words) > 1 and len(plain_words) < 2 and not ends_a_sentence(cell)


def is_sentence(cell: str) -> bool:
    """Tells whether a cell ends like a sentence or has at least three words."""
    return ends_a_sentence(cell) or cell.strip().count(" ") > 1


def kind_of(cells: Collection[str]) -> str:
    """Returns "numbers", "addresses" (URLs) or "ids" if at least 80% of the cells are of that kind.

    Returns "" for any other cells, such as sentences.
    """
    if share(_is_number, cells) >= 0.8:
        return "numbers"
    if share(lambda cell: _ADDRESS.fullmatch(cell[:_MAX_LENGTH]), cells) >= 0.8:
        return "addresses"
    return "ids" if share(_is_id, cells) >= 0.8 else ""


def holds_labels(cells: Collection[str], most_distinct: int) -> bool:
    """Tells whether a column repeats a few values, such as `news` and `law`.

    `most_distinct` is the highest number of different cells in any column of the same table.
    """
    distinct = len(set(cells))
    if distinct == 1 and most_distinct > 4 and len(cells) > 1:
        return True
    # Sentences repeat too, where a source has several translations.
    repeats = 0 < distinct <= 2 / 3 * min(most_distinct, len(cells))
    return repeats and share(ends_a_sentence, cells) < 0.2


def share(test: Callable[[str], object], cells: Collection[str]) -> float:
    """Returns the fraction of the cells that pass a test."""
    return sum(1 for cell in cells if test(cell)) / max(len(cells), 1)


def _is_number(cell: str) -> bool:
    is_one_token = " " not in cell or ":" in cell  # "1 2 3" is a toy task's text, unlike a time.
    return is_one_token and len(cell) < 50 and bool(_NUMBER.fullmatch(cell))
