"""Turns a text table's or spreadsheet's rows into sentence pairs, without title and header."""

import collections
import itertools
import statistics
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfm_paper.data.pairs import Pair, PairFile, Reading, make_pair
from tfm_paper.data.readers import contents, labels
from tfm_paper.data.readers.columns import HEAD, Column, choose
from tfm_paper.errors import UserError, warn_once
from tfm_paper.text.characters import truncate
from tfm_paper.text.language_id import can_identify, identify
from tfm_paper.text.languages import language_code

_TOP = 20  # A header is looked for in this many rows.
_MAX_COLUMNS = 2_000


class Row(NamedTuple):
    """A row of a table that is not blank."""

    line: int  # The number of the line on which it starts.
    cells: list[str]

    @property
    def sentence_count(self) -> int:
        return sum(1 for cell in self.cells if contents.ends_a_sentence(cell))

    @property
    def could_be_a_pair(self) -> bool:
        """Whether at least two cells have letters, and so could be a text and its translation."""
        return sum(1 for cell in self.cells if any(map(str.isalpha, cell))) >= 2


def to_pairs(rows: Iterator[Row], path: str, reading: Reading, separator: str = "\t") -> PairFile:
    """Returns a table's sentence pairs, which are read as they are iterated.

    The table's first rows decide which row is the header, and which columns are source and target.
    """
    header, head = split_header(list(itertools.islice(rows, HEAD)), path, reading)
    chosen, languages = choose(_columns(header, head), reading, path)
    width = len(header) or usual_width(head)

    def pairs() -> Iterator[Pair]:
        source, target = chosen
        for line, cells in itertools.chain(head, rows):
            # Files that were joined with `cat` repeat the header, perhaps in another order.
            if cells[0] in header and sorted(cells) == sorted(header):
                source, target = (i if cells == header else cells.index(header[i]) for i in chosen)
                continue
            if separator != "\t" and any(map(str.strip, cells[width:])):
                raise UserError(
                    f"{path}, line {line} is ambiguous: it has {len(cells)} cells where the table "
                    f"has {width}. Put quotes round a sentence that holds {separator!r}."
                )
            cells += [""] * (max(source, target) + 1 - len(cells))
            yield make_pair(cells[source], cells[target], path, line)

    return PairFile(pairs(), languages)


def split_header(rows: list[Row], path: str, reading: Reading) -> tuple[list[str], list[Row]]:
    """Returns a table's header cells, or [] if it has no header, and its rows of sentence pairs."""
    for line, cells in rows:
        if len(cells) - cells.count("") > _MAX_COLUMNS:
            raise UserError(
                f"{path}, line {line} has more than {_MAX_COLUMNS:,} cells. "
                "Put one pair on each line."
            )
    for index, row in enumerate(rows[:_TOP]):
        above, below = rows[:index], rows[index + 1 :]
        if not _is_header(row, below, path, reading):
            continue
        is_asked_for = labels.match_the_flags(row.cells, reading)
        is_set_apart = index > 0 and _blank_between(above[-1], row)
        if _is_title(above, below, is_set_apart or (is_asked_for and index == 1)):
            _warn_of_title(above, path)
            # R writes no label above its column of row numbers.
            if all(len(cells) == len(row.cells) + 1 and cells[0].isdecimal() for _, cells in below):
                return ["", *row.cells], below
            return row.cells, below
        if is_asked_for or sum(map(labels.is_surely_a_language, row.cells)) >= 2:
            raise UserError(
                f"{path} is ambiguous: line {row.line} is a header, but what stands above it looks "
                "like pairs. Move the header to the top, or put a blank line below a title."
            )
    return [], _without_title(rows, path)


def usual_width(rows: Iterable[Row]) -> int:
    """Returns the commonest number of cells in a row, ignoring rows that have a single cell."""
    widths = collections.Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(sorted(widths), key=widths.__getitem__, default=1)


def _is_header(row: Row, below: list[Row], path: str, reading: Reading) -> bool:
    """Tells whether a row is a table's header, with labels such as `en` and `de` for two columns.

    A cell does not count as a label if the cell below it says the same, since it is then data.
    """
    following = next((other.cells for other in below if other.cells != row.cells), [])
    cells = [
        cell.strip()
        for cell, next_cell in itertools.zip_longest(row.cells, following, fillvalue="")
        if cell.strip() and labels.meaning(cell) != labels.meaning(next_cell)
    ]
    if len(row.cells) < 2 or row.sentence_count >= 2:
        return False
    if labels.match_the_flags(cells, reading):
        return True
    if len(set(map(labels.role_of, cells)) - {""}) < 2:
        return False
    # Short words are often language codes too, so `to,zu` needs the flags or the text to agree.
    codes = [cell for cell in cells if not cell.isdecimal()]
    are_codes = all(
        len(code) <= 3 and code.isascii() and not labels.side_of(code) for code in codes
    )
    if not are_codes or any(labels.matches(codes, wanted) for wanted in reading.languages):
        return True
    found = {identify(column.texts) for column in _columns([], below)[:_TOP]} - {""}
    if found & set(map(language_code, codes)):
        return True
    if all(reading.languages) or (len(found) >= 2 and any(map(can_identify, codes))):
        return False
    warn_once(f'{path}, line {row.line} is taken as a header: "{" ".join(codes[:_TOP])}"')
    return True


def _without_title(rows: list[Row], path: str) -> list[Row]:
    """Returns the rows of a headerless table without its title, which a blank line sets apart.

    Warns if the first remaining row might be a header whose words are not recognised.
    """
    gaps = [i for i in range(1, len(rows)) if _blank_between(rows[i - 1], rows[i])]
    start = gaps[-1] if gaps and gaps[-1] < _TOP else 0
    if _holds_sentences(rows[start:]) and _is_title(rows[:start], rows[start:], is_set_apart=True):
        _warn_of_title(rows[:start], path)
        rows = rows[start:]
    elif gaps == [1] and rows[0].could_be_a_pair and not rows[0].sentence_count and len(rows) > 3:
        raise UserError(
            f"{path} is ambiguous: line {rows[0].line} could be a title or a pair. Delete it if it "
            "is a title, and else the blank line below it."
        )
    if not _holds_sentences(rows[1:]) or rows[0].sentence_count:
        return rows
    if not all(map(contents.is_sentence, rows[0].cells)):
        warn_once(
            f"{path}, line {rows[0].line} is read as a pair. If it is a header, name its two "
            "cells: --columns=SOURCE,TARGET."
        )
    return rows


def _is_title(above: list[Row], below: list[Row], is_set_apart: bool) -> bool:
    """Tells whether the rows `above` are a title over the table `below`, and so are not data.

    Rows that look like a sentence and its translation are never taken for a title.
    """
    pair_like = [row for row in above if row.could_be_a_pair]
    # A title that a comma has split ends one sentence at most, where a pair usually ends two.
    usual_count = statistics.median_low([row.sentence_count for row in below] or [0])
    limit = 2 if usual_count >= 2 else 1
    if len(pair_like) > 3 or any(row.sentence_count >= limit for row in pair_like):
        return False
    return not pair_like or is_set_apart or _holds_sentences(below)


def _holds_sentences(rows: list[Row]) -> bool:
    """Tells whether at least half of the rows have a cell that ends a sentence."""
    return bool(rows) and 2 * sum(1 for row in rows if row.sentence_count) >= len(rows)


def _blank_between(upper: Row, lower: Row) -> bool:
    last_line = upper.line + "".join(upper.cells).count("\n")
    return lower.line > last_line + 1


def _columns(header: list[str], rows: list[Row]) -> list[Column]:
    """Regroups a table's rows as columns. A row with only one cell, such as a title, is ignored."""
    cells = collections.defaultdict[int, dict[int, str]](dict)
    for line, row in rows:
        for index, cell in enumerate(row):
            if cell.strip() and len(row) > 1:
                cells[index][line] = cell.strip()
    width = max(len(header), usual_width(rows), max(cells, default=0) + 1)
    names = header + [""] * (width - len(header))
    return [Column(name, cells[index]) for index, name in enumerate(names)]


def _warn_of_title(rows: list[Row], path: str) -> None:
    for line, cells in rows:
        text = truncate(" ".join(cells).strip())
        warn_once(f'{path}, line {line} is left out as a title: "{text}"')
