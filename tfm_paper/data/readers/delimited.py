"""Reads TSV and CSV files, after detecting their separator and whether they quote their cells.

The `csv` module does the parsing. Its `Sniffer` is not used, because it mistakes the apostrophes
and quotation marks of real sentences for CSV quoting.
"""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfm_paper.data.pairs import PairFile, Reading
from tfm_paper.data.readers.columns import HEAD
from tfm_paper.data.readers.tables import Row, to_pairs, usual_width
from tfm_paper.errors import UserError
from tfm_paper.text.reading import LONGEST_LINE, read_lines

_SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
_QUOTED = r'"(?:[^"]|"")*+"'
_CELL = re.compile(rf'{_QUOTED}|[^"\t\n]++')
_EXPORTED_ROW = re.compile(rf"(?:{_CELL.pattern})?+(?:\t(?:{_CELL.pattern})?+)*+")
_MAX_LINES_IN_A_ROW = 100
_DECLARATION = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # Excel allows it on the first line.
_FENCE = re.compile(r"\s*(```+|~~~+)\w*\s*")  # It opens or closes a code block in Markdown.
_RULE = re.compile(r"[\s:]*-[-\s:]*")  # A cell of the row under a Markdown table's header.


class _Fit(NamedTuple):
    """A score for how well a separator splits a file's first lines into columns. Higher wins."""

    regular: float  # The share of rows that have the usual number of cells.
    unspaced: float  # The share that also have no space after a separator, as punctuation would.


def read(path: str, reading: Reading) -> PairFile:
    """Returns the sentence pairs of a table whose separator is a tab, comma, semicolon or `|`."""
    lines = read_lines(path, reading.encoding)
    filled = (line for line in lines if line.strip() and not _FENCE.fullmatch(line))
    head = list(itertools.islice(filled, HEAD))
    if not head:
        return PairFile(iter(()))
    declared = _DECLARATION.fullmatch(head[0])
    separator = declared[1] if declared else _best_separator(head, path)
    quoted = separator != "\t" or _is_spreadsheet_export(read_lines(path, reading.encoding))
    rows = _rows(read_lines(path, reading.encoding), separator, quoted, path)
    if declared:
        next(rows)
    return to_pairs(rows, path, reading, separator)


def _rows(
    lines: Iterable[str], separator: str, quoted: bool, path: str, strict: bool = True
) -> Iterator[Row]:
    """Splits each line of a table into cells, and yields the rows.

    Blank rows are left out, as are Markdown's code fences and its `|---|---|` line under a header.
    If `quoted` is false, quotation marks are ordinary text, and do not enclose cells.
    """
    if quoted:
        rows = _parse_csv(lines, separator, path, strict)
    else:
        rows = (Row(number, line.split(separator)) for number, line in enumerate(lines, 1))
    for row in rows:
        filled = [cell for cell in row.cells if cell.strip()]
        is_fence = len(filled) == 1 and _FENCE.fullmatch(filled[0])
        is_rule = separator == "|" and all(map(_RULE.fullmatch, filled))
        if filled and not is_fence and not is_rule:
            yield row


def _parse_csv(lines: Iterable[str], separator: str, path: str, strict: bool) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    reader = csv.reader(
        # The csv module would end a row at a stray CR, and object to spaces after a quote.
        (line.replace("\r", " ").rstrip(" ") + "\n" for line in lines),
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
    )
    line = 1
    try:
        for cells in reader:
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line}: a quoted cell is not closed properly ({error}). Put quotes "
            "round the whole cell and double those inside it, or separate cells with tabs."
        ) from error


def _best_separator(head: list[str], path: str) -> str:
    """Returns the separator that splits a file's first lines into the most regular table."""
    fits = {separator: _fit(head, separator, path) for separator in _SEPARATORS}
    best, second = sorted(fits, key=fits.__getitem__, reverse=True)[:2]
    is_csv = ".csv" in path.lower()[-8:]  # The extension of a compression may follow.
    # Sentences are full of commas, but a tab in most lines is there for a reason.
    enough_tabs = fits[best].regular if is_csv else 0.5
    if fits["\t"].regular >= enough_tabs > 0:
        return "\t"
    looks_like_prose = fits[best].regular < 0.5 or (best != "|" and not fits[best].unspaced)
    if not fits[best].regular or (looks_like_prose and not is_csv):
        raise UserError(
            f"{path} has no columns: its lines are not split by tabs, commas or semicolons. A file "
            "in one language goes with its translation, as in --train_source and --train_target."
        )
    if fits[best] == fits[second]:
        raise UserError(
            f"{path} is ambiguous: both {_SEPARATORS[best]} and {_SEPARATORS[second]} split it "
            "into columns. Add a header that names the languages, or a first line such as "
            f"sep={best}"
        )
    return best


def _fit(head: list[str], separator: str, path: str) -> _Fit:
    """Measures how well a separator splits a file's first lines into a table."""
    rows = list(_rows(head, separator, separator != "\t", path, strict=False))
    width = usual_width(rows)
    if width == 1:
        return _Fit(0, 0)
    if separator == "\t":
        lines = [head[row.line - 1] for row in rows if len(row.cells) >= width]
    else:
        lines = [head[row.line - 1] for row in rows if len(row.cells) == width]
    regular = [line for line in lines if not _splits_only_quoted_cells(line, separator)]
    unspaced = [line for line in lines if f"{separator} " not in re.sub(_QUOTED, '""', line)]
    return _Fit(len(regular) / len(rows), len(unspaced) / len(rows))


def _splits_only_quoted_cells(line: str, separator: str) -> bool:
    """Tells whether a separator occurs only inside quotes, as the comma does in `a;"b,c"`."""
    others = ",;".replace(separator, "")
    without_quoted = re.sub(rf"(?:^|[{others}]){_QUOTED}(?=$|[{others}])", "", line)
    return separator != "\t" and separator not in without_quoted


def _is_spreadsheet_export(lines: Iterator[str]) -> bool:
    """Returns True if a tab-separated file quotes its cells as a spreadsheet program does.

    False means that its quotation marks are part of the sentences. A spreadsheet never writes a
    quotation mark outside a quoted cell. It quotes either every cell, or only the cells that hold a
    quotation mark, a tab or a line break (or, in Excel, a comma).
    """
    has_quoted_cell = False
    has_cell_that_needs_quotes = False
    has_quoted_cell_without_comma = False
    has_unquoted_text = False
    has_unquoted_comma = False
    for row in lines:
        if '"' not in row and has_unquoted_text and has_unquoted_comma:
            continue  # This row cannot change the answer.
        if row.count('"') % 2:  # A quoted cell may go on in the next lines.
            for line in itertools.islice(lines, _MAX_LINES_IN_A_ROW):
                row += "\n" + line
                if row.count('"') % 2 == 0:
                    break
        if not _EXPORTED_ROW.fullmatch(row):
            return False
        cells = _CELL.findall(row)
        for cell in cells:
            if not cell.startswith('"'):
                has_unquoted_text |= len(cells) > 1 and any(map(str.isalpha, cell))
                has_unquoted_comma |= "," in cell
            elif "\t" in cell and "\n" in cell:  # It is a quotation that runs over several pairs.
                return False
            else:
                has_quoted_cell = True
                has_cell_that_needs_quotes |= any(char in cell[1:-1] for char in '"\t\n\r')
                has_quoted_cell_without_comma |= "," not in cell
    quotes_every_cell = not has_unquoted_text
    quotes_commas = not has_unquoted_comma and not has_quoted_cell_without_comma
    return has_quoted_cell and (has_cell_that_needs_quotes or quotes_every_cell or quotes_commas)
