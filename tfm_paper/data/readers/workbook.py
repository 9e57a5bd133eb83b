"""Reads Excel workbooks, treating each visible sheet as a table."""

import contextlib
import io
import itertools
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from tfm_paper.data.pairs import PairFile, Reading
from tfm_paper.data.readers import labels, tables
from tfm_paper.data.readers.columns import HEAD
from tfm_paper.data.readers.tables import Row, split_header
from tfm_paper.errors import UserError, require_extra, warn_once
from tfm_paper.text.characters import truncate


def recognizes(path: str) -> bool:
    """Tells whether a file is an .xlsx workbook, whatever its name."""
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return "xl/workbook.xml" in archive.namelist()
    return False


def read(path: str, reading: Reading) -> PairFile:
    """Returns a workbook's sentence pairs. The sheets' headers decide which sheets are read."""
    require_extra("formats", "openpyxl")
    import openpyxl

    with (
        _reporting_damage(path),
        open(path, "rb") as file,
    ):  # Given a path, openpyxl checks its extension.
        book = openpyxl.load_workbook(io.BytesIO(file.read()), read_only=True, data_only=True)
    sheets = {
        f"{path} [{truncate(s.title)}]": s for s in book.worksheets if s.sheet_state == "visible"
    }
    heads = {name: list(itertools.islice(_rows(s, path), HEAD)) for name, s in sheets.items()}
    names = [name for name, head in heads.items() if any(len(cells) > 1 for _, cells in head)]
    if len(names) > 1:
        names = _sheets_with_header({name: heads[name] for name in names}, path, reading)
    files: list[PairFile] = []
    for name in names or filter(heads.get, heads):
        files.append(tables.to_pairs(_rows(sheets[name], path), name, reading))
        reading = reading.with_default_languages(files[-1].languages)
    pairs = itertools.chain.from_iterable(file.pairs for file in files)
    return PairFile(pairs, files[0].languages) if files else PairFile(pairs)


def _sheets_with_header(heads: dict[str, list[Row]], path: str, reading: Reading) -> list[str]:
    """Names the sheets whose header has the run's languages or the names in `--columns`.

    If no sheet does, it names all the sheets that have any header.
    """
    headers = {name: split_header(head, name, reading)[0] for name, head in heads.items()}
    chosen = [name for name, header in headers.items() if labels.match_the_flags(header, reading)]
    chosen = chosen or [name for name, header in headers.items() if header]
    if not chosen:
        raise UserError(
            f"{path} is ambiguous: it has {len(heads)} sheets, and none has a header. Name the "
            "two languages in the first row of each sheet that holds pairs."
        )
    for name in sorted(heads.keys() - chosen):
        warn_once(f"{name} has no header that names the two languages, and is left out.")
    return chosen


def _rows(sheet: Any, path: str) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape  # Excel writes a carriage return as `_x000D_`.

    sheet.reset_dimensions()  # Some programs state a wrong size.
    with _reporting_damage(path):
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            cells = ["" if value is None else unescape(str(value)) for value in values]
            if any(map(str.strip, cells)):
                yield Row(number, cells)


@contextlib.contextmanager
def _reporting_damage(path: str) -> Iterator[None]:
    """Turns any error from reading a workbook into a message for the user."""
    warnings.filterwarnings("ignore", module="openpyxl")  # It warns of styles, which are not used.
    try:
        yield
    except Exception as error:  # zipfile, the XML parser and openpyxl have a dozen kinds.
        raise UserError(f"{path} is a damaged workbook ({truncate(str(error))}).") from error
