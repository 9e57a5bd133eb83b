"""Pairs from the rows of a text table or a sheet, with or without a title and a header."""

import collections
import itertools
from collections.abc import Iterable, Iterator

from tfm_paper.data.formats import contents, labels
from tfm_paper.data.formats.columns import HEAD, Column, choose
from tfm_paper.data.pairs import Pair, PairFile, Reading, make_pair
from tfm_paper.errors import UserError, warn_once
from tfm_paper.text import shown

Row = tuple[int, list[str]]  # The number of its first line, and its cells. It is not blank.

TOP = 20  # Rows. A header stands among these.
_TITLE_ROWS = 3  # The most that have two cells of words, as a pair has.


def to_pairs(rows: Iterator[Row], path: str, reading: Reading, separator: str = "\t") -> PairFile:
    header, head = split_header(list(itertools.islice(rows, HEAD)), path, reading)
    chosen, languages = choose(_columns(header, head), reading, path)
    width = len(header) or usual_width(head)

    def pairs() -> Iterator[Pair]:
        (source, target), names = chosen, set(header)
        for line, cells in itertools.chain(head, rows):
            # Files that were joined with `cat` repeat the header, perhaps in another order.
            if cells[0] in names and sorted(cells) == sorted(header):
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


def usual_width(rows: Iterable[Row]) -> int:
    """Returns the number of cells that most rows have, leaving titles and notes aside."""
    widths = collections.Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(widths, key=lambda width: (widths[width], -width), default=1)


def split_header(rows: list[Row], path: str, reading: Reading) -> tuple[list[str], list[Row]]:
    """Returns the header, if there is one, and the rows below it and below any title."""
    for index, (line, cells) in enumerate(rows[:TOP]):
        above, below = rows[:index], rows[index + 1 :]
        doubtful = list(filter(_has_two_texts, above))
        if not doubtful and _is_header(cells, below, reading):
            return cells, below
        if doubtful and _names_columns(cells, below or above, reading):
            asked = labels.are_asked_for(cells, reading)
            apart = _blank_between(rows[index - 1], rows[index])
            if _is_title(above, below, apart or (asked and len(doubtful) == 1), path):
                return cells, below
            # Among pairs, "input" and "output" are a pair, and so are "it" and "es".
            if asked or (_is_prose(below) and sum(map(labels.is_surely_a_language, cells)) > 1):
                raise UserError(
                    f"{path} is ambiguous: line {line} is a header, but what stands above it looks "
                    "like pairs. Move the header to the top, or put a blank line below a title."
                )
    return [], _without_title(rows, path)


def _is_header(cells: list[str], below: list[Row], reading: Reading) -> bool:
    """Judges a row that has no pair above it: by its words, or by how it differs from the rest."""
    if _names_columns(cells, below, reading):
        return True
    filled = [cell.strip() for cell in cells if cell.strip()]
    if len(set(filled)) < 2 or not _is_prose(below) or any(map(contents.ends_a_sentence, filled)):
        return False
    table = _columns(cells, below)[: len(cells)]
    over_numbers = (contents.never_text(c.cells) and not contents.is_code(c.label) for c in table)
    languages = [c for c in filled if labels.is_surely_a_language(c) and " " not in c and c[3:]]
    return any(over_numbers) or all(map(contents.is_code, filled)) or len(languages) == 1


def _names_columns(cells: list[str], others: list[Row], reading: Reading) -> bool:
    """What other rows repeat is a value, such as the `en` or `page.en` that marks each pair."""
    following = [other for _, other in others[:TOP] if other != cells][:3]
    own = []
    for i, cell in enumerate(cells):
        meanings = {labels.meaning("".join(other[i : i + 1])) for other in following}
        own += [cell] * (meanings != {labels.meaning(cell)})
    return len(cells) > 1 and labels.name_columns(own, reading)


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
    short = rows and _has_two_texts(rows[0]) and all(c.count(" ") < 2 for c in rows[0][1])
    if short and _is_prose(rows[1:], 0.9) and not _is_prose(rows[:1]):
        warn_once(
            f"{path}, line {rows[0][0]} is read as a pair. If it is a header, name its two cells: "
            "--columns=SOURCE,TARGET."
        )
    return rows


def _is_title(above: list[Row], below: list[Row], marked: bool, path: str) -> bool:
    """Rows are a title if the table has sentences and they are none, or if they are `marked`."""
    doubtful = list(filter(_has_two_texts, above))
    if len(doubtful) > _TITLE_ROWS or any(_is_prose([row]) for row in doubtful):
        return False
    if is_title := marked or _is_prose(below):
        for line, cells in doubtful:
            warn_once(f'{path}, line {line} is left out as a title: "{shown(" ".join(cells))}"')
    return is_title


def _has_two_texts(row: Row) -> bool:
    texts = [cell.strip() for cell in row[1] if any(map(str.isalpha, cell))]
    return len(texts) > 1 and (texts[0][-1] != ":" or texts[1][-1] in ":：")  # "Author: | Us".


def _is_prose(rows: list[Row], least: float = 0.5) -> bool:
    ended = sum(any(map(contents.ends_a_sentence, cells)) for _, cells in rows)
    return bool(rows) and ended >= least * len(rows)


def _blank_between(upper: Row, lower: Row) -> bool:
    return lower[0] > upper[0] + "".join(upper[1]).count("\n") + 1


def _columns(header: list[str], rows: list[Row]) -> list[Column]:
    texts = collections.defaultdict[int, list[str]](list)
    for _, cells in rows:
        for i, cell in enumerate(map(str.strip, cells if len(cells) > 1 else ())):
            if cell:
                texts[i].append(cell)
    width = max(len(header), usual_width(rows), *(i + 1 for i in texts))
    return [Column("".join(header[i : i + 1]), texts[i]) for i in range(width)]
