"""Pairs from TSV and CSV files, with or without a title and a header."""

import collections
import itertools
import re
from collections.abc import Iterator

from tfm_paper.data.formats import columns
from tfm_paper.data.formats.dialect import (
    SEPARATORS,
    Dialect,
    Row,
    find_separator,
    tabs_are_quoted,
    usual_width,
)
from tfm_paper.data.pairs import Pair, make_pair
from tfm_paper.errors import UserError
from tfm_paper.settings import CorpusConfig
from tfm_paper.text import read_lines

_TITLE_ROWS = 20  # How far down a header may stand.
_DECLARATION = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # Excel's, on the first line.


def read_table(path: str, config: CorpusConfig) -> Iterator[Pair]:
    def lines() -> Iterator[str]:
        return read_lines(path, config.encoding)

    head = list(itertools.islice(filter(str.strip, lines()), columns.HEAD))
    if not head:
        return
    declared = _DECLARATION.fullmatch(head[0])
    separator = declared[1] if declared else _separator(head, config, path)
    dialect = Dialect(separator, separator != "\t" or tabs_are_quoted(lines()))
    rows = itertools.islice(dialect.rows(lines(), path), bool(declared), None)
    first = list(itertools.islice(rows, columns.HEAD))
    header: list[str] = []
    if (index := _header_index(first, config, path)) is not None:
        header, first = first[index][1], first[index + 1 :]
    source, target = _choose(header, first, config, path)
    width = len(header) or usual_width(first)
    for line, cells in itertools.chain(first, rows):
        if cells == header:  # Files that were joined with `cat` repeat it.
            continue
        if separator != "\t" and any(map(str.strip, cells[width:])):
            raise UserError(
                f"{path}, line {line} is ambiguous: it has {len(cells)} cells where the table has "
                f"{width}. Put quotes round a sentence that holds {separator!r}."
            )
        cells += [""] * (max(source, target) + 1 - len(cells))
        yield make_pair(cells[source], cells[target], path, line)


def _separator(head: list[str], config: CorpusConfig, path: str) -> str:
    """A header settles the separator: unlike sentences, it has no punctuation."""
    for separator in SEPARATORS:
        rows = list(Dialect(separator, True).rows(head[:_TITLE_ROWS], path, strict=False))
        if usual_width(rows) > 1 and _header_index(rows, config, path) is not None:
            return separator
    return find_separator(head, path)


def _header_index(rows: list[Row], config: CorpusConfig, path: str) -> int | None:
    width, pairs_above = usual_width(rows), 0
    for index, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
        if len(cells) > 1 and columns.named_columns(cells, config, path):
            return index
        # Further down, labels that are not the ones asked for may well be a pair: "it", "es".
        if not pairs_above and len(set(filter(columns.is_label, cells))) > 1:
            return index
        pairs_above += sum(map(bool, map(str.strip, cells))) >= max(width, 2)
    return None


def _choose(header: list[str], rows: list[Row], config: CorpusConfig, path: str) -> tuple[int, int]:
    """Returns the indices of the source and target columns."""
    width = max(len(header), *(len(cells) for _, cells in rows), 0)
    chosen = columns.numbered_columns(config) or columns.named_columns(header, config, path)
    if chosen and max(chosen) < width:
        return chosen
    if config.columns:
        first = header or next((cells for _, cells in rows if len(cells) > 1), [])
        raise UserError(
            f"--columns={config.columns} does not fit {path}, which has {width} columns. "
            f"Its first row is: {columns.listed(first)}."
        )
    table = [cells for _, cells in rows if len(cells) > 1]
    texts = collections.defaultdict(list)  # By column.
    for column, cell in itertools.chain.from_iterable(map(enumerate, table)):
        if cell.strip():
            texts[column].append(cell.strip())
    # A sheet may start in column B.
    used = [i for i in range(width) if columns.is_label(header[i])] if len(header) == width else []
    used = used or sorted(texts)
    if len(used) < 2:
        return 0, 1
    if header:
        columns.check_languages([header[i] for i in used[:2]], config, path)
    for i in used[:2] if len(used) > 2 else []:
        if all(map(str.isdecimal, texts[i][1:] or texts[i])):
            raise UserError(
                f"{path} is ambiguous: column {i + 1} holds numbers, and no header names the two "
                f"languages. Choose with --columns=SOURCE,TARGET among: {columns.listed(table[0])}."
            )
    return used[0], used[1]
