"""Where a table's pairs begin: below its title and its header, if it has them."""

import collections
import itertools
import statistics
from collections.abc import Iterable

from tfm_paper.data.pairs import Reading
from tfm_paper.data.readers import contents, labels
from tfm_paper.data.readers.columns import Column
from tfm_paper.errors import UserError, warn_once
from tfm_paper.text.characters import truncate

Row = tuple[int, list[str]]  # The number of its first line, and its cells. It is not blank.

TOP = 20  # Rows. A header stands among these.
MOST_COLUMNS = 2_000
_TITLE_ROWS = 3  # The most that have two cells of words, as a pair has.


def usual_width(rows: Iterable[Row]) -> int:
    """Returns the number of cells that most rows have, leaving titles and notes aside."""
    widths = collections.Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(widths, key=lambda width: (widths[width], -width), default=1)


def split_header(rows: list[Row], path: str, reading: Reading) -> tuple[list[str], list[Row]]:
    """Returns the header, if there is one, and the rows below it and below any title."""
    for line, cells in rows:
        if sum(map(bool, cells)) > MOST_COLUMNS:
            raise UserError(
                f"{path}, line {line} has more than {MOST_COLUMNS:,} cells. "
                "Put one pair on each line."
            )
    if (index := _named_header(rows, path, reading)) is not None:
        return _whole_header(rows[index][1], rows[index + 1 :], reading)
    rows = _without_title(rows, path)
    for index, (line, cells) in enumerate(rows[:TOP]):
        below = rows[index + 1 :]
        if _stands_out(cells, below):
            warn_once(f'{path}, line {line} is taken as a header: "{truncate(" ".join(cells))}"')
            return cells, below
        if _has_two_texts(rows[index]):
            short = all(cell.count(" ") < 2 for cell in cells) and not _ends(rows[index])
            if short and _is_prose(below, 0.9):
                warn_once(
                    f"{path}, line {line} is read as a pair. If it is a header, name its two "
                    "cells: --columns=SOURCE,TARGET."
                )
            break
    return [], rows


def _named_header(rows: list[Row], path: str, reading: Reading) -> int | None:
    """Finds a row that names the columns, and has nothing but a title above it."""
    for index, row in enumerate(rows[:TOP]):
        above, (line, cells), below = rows[:index], row, rows[index + 1 :]
        if not _names_columns(row, below or above, reading):
            continue
        doubtful, asked = sum(map(_has_two_texts, above)), labels.are_asked_for(cells, reading)
        if not doubtful:
            return index
        marked = _blank_between(above[-1], row) or (asked and doubtful == 1)
        if _is_title(above, below, marked, path):
            return index
        # Among pairs, "input" and "output" are a pair, and so are "it" and "es".
        if asked or (_is_prose(below) and sum(map(labels.is_surely_a_language, cells)) > 1):
            raise UserError(
                f"{path} is ambiguous: line {line} is a header, but what stands above it looks "
                "like pairs. Move the header to the top, or put a blank line below a title."
            )
    return None


def _whole_header(
    header: list[str], below: list[Row], reading: Reading
) -> tuple[list[str], list[Row]]:
    """A second row may name the languages. And R leaves out the cell above its rows' numbers."""
    again = _is_prose(below[1:]) and _names_columns(below[0], below[1:], reading)
    if again and sum(map(labels.is_surely_a_language, below[0][1])) > 1:
        header, below = below[0][1], below[1:]
    if usual_width(below) == len(header) + 1 and all(contents.is_code(c[0]) for _, c in below):
        header = ["", *header]
    return header, below


def _stands_out(cells: list[str], below: list[Row]) -> bool:
    """Tells a header with names of its owner's choosing from the sentences below it."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    if len(set(filled)) < 2 or not _is_prose(below) or any(map(contents.ends_a_sentence, filled)):
        return False
    table, words = columns_of(cells, below)[: len(cells)], [c for c in filled if " " not in c]
    return (
        any(contents.never_text(column) and not contents.is_code(label) for label, column in table)
        or all(cell in words and contents.is_code(cell) for cell in filled)
        or sum(map(labels.is_usual, filled)) + sum(map(_is_a_languages_name, words)) == 1
    )


def _is_a_languages_name(word: str) -> bool:
    return len(word) > 3 and labels.is_surely_a_language(word)


def _names_columns(row: Row, others: list[Row], reading: Reading) -> bool:
    """What other rows repeat is a value, such as the `en` or `page.en` that marks each pair."""
    cells, own = row[1], list[str]()
    following = [other for _, other in others[:TOP] if other != cells][:3]
    for i, cell in enumerate(cells):
        meanings = {labels.meaning("".join(other[i : i + 1])) for other in following}
        if meanings != {labels.meaning(cell)}:
            own.append(cell)
    return len(cells) > 1 and _ends(row) < 2 and labels.name_columns(own, reading)


def _without_title(rows: list[Row], path: str) -> list[Row]:
    """With no header, a title is what a blank line sets apart, where the table has no more."""
    gaps = [i for i, pair in enumerate(itertools.pairwise(rows), 1) if _blank_between(*pair)]
    for gap in reversed([gap for gap in gaps if gap < TOP]):
        above, below = rows[:gap], rows[gap:]
        plain = gap == gaps[-1] or not any(map(_has_two_texts, above))
        if plain and _is_title(above, below, False, path):
            return below
    if gaps == [1] and _has_two_texts(rows[0]) and rows[3:] and not _is_prose(rows[:1]):
        raise UserError(
            f"{path} is ambiguous: line {rows[0][0]} could be a title or a pair. Delete it if it "
            "is a title, and else the blank line below it."
        )
    return rows


def _is_title(above: list[Row], below: list[Row], marked: bool, path: str) -> bool:
    """Rows are a title if the table has sentences and they are none, or if they are `marked`."""
    doubtful = list(filter(_has_two_texts, above))
    # A title that a comma has split ends only once, where a pair of sentences ends twice.
    usual = min(max(statistics.median_low([*map(_ends, below)] or [0]), 1), 2)
    if len(doubtful) > _TITLE_ROWS or any(_ends(row) >= usual for row in doubtful):
        return False
    if is_title := marked or _is_prose(below):
        for line, cells in doubtful:
            warn_once(f'{path}, line {line} is left out as a title: "{truncate(" ".join(cells))}"')
    return is_title


def _has_two_texts(row: Row) -> bool:
    texts = [cell.strip() for cell in row[1] if any(map(str.isalpha, cell))]
    return len(texts) > 1 and (texts[0][-1] != ":" or texts[1][-1] in ":：")  # "Author: | Us".


def _is_prose(rows: list[Row], least: float = 0.5) -> bool:
    return bool(rows) and sum(_ends(row) > 0 for row in rows) >= least * len(rows)


def _ends(row: Row) -> int:
    return sum(map(contents.ends_a_sentence, row[1]))


def _blank_between(upper: Row, lower: Row) -> bool:
    return lower[0] > upper[0] + "".join(upper[1]).count("\n") + 1


def columns_of(header: list[str], rows: list[Row]) -> list[Column]:
    texts = collections.defaultdict[int, list[str]](list)
    for _, cells in rows:
        for i, cell in enumerate(map(str.strip, cells if len(cells) > 1 else ())):
            if cell:
                texts[i].append(cell)
    width = max(len(header), usual_width(rows), *(i + 1 for i in texts))
    return [Column("".join(header[i : i + 1]), texts[i]) for i in range(width)]
