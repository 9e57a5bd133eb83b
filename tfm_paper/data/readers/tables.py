"""Pairs from the rows of a text table or a sheet."""

import itertools
from collections.abc import Iterator

from tfm_paper.data.pairs import Pair, PairFile, Reading, make_pair
from tfm_paper.data.readers.columns import HEAD, choose
from tfm_paper.data.readers.headers import Row, columns_of, split_header, usual_width
from tfm_paper.errors import UserError


def to_pairs(rows: Iterator[Row], path: str, reading: Reading, separator: str = "\t") -> PairFile:
    header, head = split_header(list(itertools.islice(rows, HEAD)), path, reading)
    chosen, languages = choose(columns_of(header, head), reading, path)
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
