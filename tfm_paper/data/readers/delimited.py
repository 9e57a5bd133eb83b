"""TSV and CSV: what separates a table's cells, and whether its quotes are text.

`csv.Sniffer` takes the apostrophes and quotations of real sentences for syntax, so these rules
are ours. The parsing is still the `csv` module's.
"""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfm_paper.data.pairs import PairFile, Reading
from tfm_paper.data.readers import labels
from tfm_paper.data.readers.columns import HEAD
from tfm_paper.data.readers.headers import MOST_COLUMNS, TOP, Row, usual_width
from tfm_paper.data.readers.tables import to_pairs
from tfm_paper.errors import UserError
from tfm_paper.text.reading import LONGEST_LINE, read_lines

_SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
_QUOTED = r'"(?:[^"]|"")*+"'
_CELL = re.compile(rf'{_QUOTED}|[^"\t\n]++')
_EXPORTED_ROW = re.compile(rf"(?:{_CELL.pattern})?+(?:\t(?:{_CELL.pattern})?+)*+")
_MOST_LINES_IN_A_ROW = 100
_DECLARATION = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # Excel's, on the first line.


def read(path: str, reading: Reading) -> PairFile:
    def lines() -> Iterator[str]:
        return read_lines(path, reading.encoding)

    if not (head := list(itertools.islice(filter(str.strip, lines()), HEAD))):
        return PairFile(iter(()))
    declared = _DECLARATION.fullmatch(head[0])
    separator = declared[1] if declared else _of_the_header(head, reading, path)
    separator = separator or _most_regular(head, path)
    dialect = _Dialect(separator, separator != "\t" or _tabs_are_quoted(lines()))
    rows = itertools.islice(dialect.rows(lines(), path), bool(declared), None)
    return to_pairs(rows, path, reading, separator)


class _Dialect(NamedTuple):
    separator: str
    quoted: bool  # Whether quotes enclose cells. If not, they are text.

    def rows(self, lines: Iterable[str], path: str, strict: bool = True) -> Iterator[Row]:
        """Yields the rows that hold anything."""
        if self.quoted:
            rows = self._quoted_rows(lines, path, strict)
        else:
            rows = enumerate((line.split(self.separator) for line in lines), 1)
        return (row for row in rows if any(map(str.strip, row[1])))

    def _quoted_rows(self, lines: Iterable[str], path: str, strict: bool) -> Iterator[Row]:
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        reader = csv.reader(
            # The csv module would end a row at a stray CR, and object to spaces after a quote.
            (line.replace("\r", " ").rstrip(" ") + "\n" for line in lines),
            delimiter=self.separator,
            skipinitialspace=True,
            strict=strict,
        )
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise UserError(
                f"{path}, line {line}: a quoted cell is not closed properly ({error}). Put quotes "
                "round the whole cell and double those inside it, or separate cells with tabs."
            ) from error


def _of_the_header(head: list[str], reading: Reading, path: str) -> str:
    """A header settles the separator: unlike sentences, it has no punctuation."""
    for separator in _SEPARATORS:
        rows = list(_Dialect(separator, True).rows(head[:TOP], path, strict=False))
        width = usual_width(rows)
        whole = (cells for _, cells in rows if 1 < width <= len(cells) <= MOST_COLUMNS)
        if any(labels.name_columns(c, reading) and "\t" not in "".join(c) for c in whole):
            return separator
    return ""


def _most_regular(head: list[str], path: str) -> str:
    """Returns the separator that makes the most regular table of a file's first lines."""
    fits = {separator: _fit(head, separator, path) for separator in _SEPARATORS}
    is_csv = path.lower().removesuffix(".gz").endswith(".csv")
    # Sentences are full of commas, but a tab in most lines is there for a reason.
    if fits["\t"][0] >= (max(fits.values())[0] if is_csv else 0.5) and fits["\t"][0]:
        return "\t"
    best, second = sorted(fits, key=fits.__getitem__, reverse=True)[:2]
    share, tight = fits[best]
    if not share or (not is_csv and (share < 0.5 or (best != "|" and not tight))):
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


def _fit(head: list[str], separator: str, path: str) -> tuple[float, float]:
    """Returns the share of rows of the usual width, and of those with no space after a separator.

    The second tells `Hello, Tom;Hallo, Tom` from a table of three columns.
    """
    rows = list(_Dialect(separator, separator != "\t").rows(head, path, strict=False))
    width = usual_width(rows)
    if width == 1:
        return 0, 0
    starts = {line: head[line - 1] for line, cells in rows if len(cells) >= width}
    regular = [line for line, cells in rows if len(cells) == width or separator == "\t"]
    bare = [re.sub(_QUOTED, '""', starts[line]) for line in regular if line in starts]
    # A separator inside quotes is text, also where these quotes belong to another separator.
    if separator == "\t":
        regular = [line for line in regular if line in starts]
    else:
        regular = [line for line in regular if not _splits_a_quoted_cell(starts[line], separator)]
    tight = [text for text in bare if f"{separator} " not in text]
    return len(regular) / len(rows), len(tight) / len(rows)


def _splits_a_quoted_cell(line: str, separator: str) -> bool:
    others = "".join(other for other in ",;" if other != separator)
    return separator not in re.sub(rf"(?:^|[{others}]){_QUOTED}(?=$|[{others}])", "", line)


def _tabs_are_quoted(lines: Iterable[str]) -> bool:
    """Tells a spreadsheet's tab-separated export from a file whose quotes are text.

    An export never has a quote outside a quoted cell, and it quotes a cell for a reason: for what
    the cell holds, or because it quotes them all. One row that breaks the rule settles it.
    """
    lines = iter(lines)
    needed = quoted = bare_text = bare_comma = quoted_without_comma = False
    for row in lines:
        if '"' not in row and bare_text and bare_comma:
            continue
        for line in itertools.islice(lines, _MOST_LINES_IN_A_ROW if row.count('"') % 2 else 0):
            row += "\n" + line
            if row.count('"') % 2 == 0:
                break
        if not _EXPORTED_ROW.fullmatch(row):
            return False
        cells = _CELL.findall(row)
        for cell in cells:
            if not cell.startswith('"'):
                is_text = len(cells) > 1 and any(map(str.isalpha, cell))
                bare_text, bare_comma = bare_text or is_text, bare_comma or "," in cell
            elif "\t" in cell and "\n" in cell:  # A quotation that runs over several pairs.
                return False
            else:
                quoted = True
                needed = needed or any(char in cell[1:-1] for char in '"\t\n\r')
                quoted_without_comma = quoted_without_comma or "," not in cell
    # Excel also quotes every cell that holds a comma.
    return quoted and (needed or not bare_text or not (bare_comma or quoted_without_comma))
