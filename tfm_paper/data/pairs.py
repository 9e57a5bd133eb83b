"""A sentence pair with the place that it came from."""

import os
import re
from typing import NamedTuple

# Only the start of a run of blanks is tried, or a long run would take quadratic time.
_GAP = re.compile(r"(?<![ \t])[ \t]*+[\r\n][ \t\r\n]*| {2,}")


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
