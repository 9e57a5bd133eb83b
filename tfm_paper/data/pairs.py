"""A sentence pair with the place that it came from, and the reader of aligned files."""

import itertools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from tfm_paper.data.lines import LONGEST_LINE, read_lines
from tfm_paper.errors import UserError

_GAP = re.compile(r"[ \t]*[\r\n][ \t\r\n]*| {2,}")


class Pair(NamedTuple):
    source: str
    target: str
    file: str
    line: int

    @property
    def is_whole(self) -> bool:
        return bool(self.source and self.target)

    @property
    def place(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


def make_pair(source: str, target: str, file: str, line: int) -> Pair:
    """Returns a pair that is the same whichever format held it."""
    return Pair(_one_line(source), _one_line(target), file, line)


def _one_line(text: str) -> str:
    """Joins the lines of a cell, and shortens runs of spaces as the vocabulary will."""
    if "\n" in text or "\r" in text or "  " in text:
        text = _GAP.sub(" ", text)
    return text.strip()


def read_aligned(source_path: str, target_path: str, encoding: str = "") -> Iterator[Pair]:
    """Yields line n of one file with line n of the other."""
    sources = read_lines(source_path, encoding, LONGEST_LINE)
    targets = read_lines(target_path, encoding, LONGEST_LINE)
    rows = enumerate(itertools.zip_longest(sources, targets), 1)
    for number, (source, target) in rows:
        if source is not None and target is not None:
            yield make_pair(source, target, source_path, number)
        elif (source or target or "").strip():  # Blank lines at the very end shift nothing.
            counts = [
                sum(1 for _ in read_lines(path, encoding, LONGEST_LINE))
                for path in (source_path, target_path)
            ]
            raise UserError(
                f"{source_path} has {counts[0]} lines and {target_path} has {counts[1]}. "
                "Aligned files need the same number: line n of one translates line n of the other."
            )


def shown(text: str, width: int = 100) -> str:
    """Returns users' text cut short and with control characters escaped, to put in a message."""
    cut = text if len(text) <= width else text[: width - 1] + "…"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in cut)
