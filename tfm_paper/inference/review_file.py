"""Writes the CSV of `--review`, and the count with which `translate` ends."""

import contextlib
import csv
import io
import logging
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from tfm_paper.inference.output_file import OutputFile
from tfm_paper.text.characters import as_text_cell

log = logging.getLogger(__name__)

_COLUMNS = ("line", "source", "translation", "reasons")


class ReviewList:
    """Counts the segments that a person should check, and lists them in a file if it has one."""

    def __init__(self, file: BinaryIO | None) -> None:
        self._file = file
        self.segments = 0
        self.listed = 0
        if file:
            file.write("\ufeff".encode())  # Without it, Excel does not read UTF-8.
        self._write(_COLUMNS)

    def add(self, line: int, source: str, translation: str, reasons: Sequence[str]) -> None:
        self.segments += bool(source.strip())
        if reasons:
            self.listed += 1
            self._write([str(line), source, translation, "; ".join(reasons)])

    def _write(self, cells: Sequence[str]) -> None:
        if self._file:
            row = io.StringIO()
            csv.writer(row).writerow(map(as_text_cell, cells))
            self._file.write(row.getvalue().encode())


@contextlib.contextmanager
def open_review(output: OutputFile | None) -> Iterator[ReviewList]:
    """Yields a list to add the translated segments to, and logs its count at the end."""
    with output.open() if output else contextlib.nullcontext() as file:
        review = ReviewList(file)
        yield review
    where = f"They are in {output.path}." if output else "--review=FILE lists them, and finds more."
    log.info(
        "Segments that a person should check: %d of %d. %s", review.listed, review.segments, where
    )
