"""Excel's workbooks. Each visible sheet is a table."""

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
from tfm_paper.data.readers.headers import Row, split_header
from tfm_paper.errors import UserError, require_extra, warn_once
from tfm_paper.text.characters import truncate


def is_one(path: str) -> bool:
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return "xl/workbook.xml" in archive.namelist()
    return False


def read(path: str, reading: Reading) -> PairFile:
    """Of several sheets with columns, those with a fitting header are read."""
    require_extra("formats", "openpyxl")
    import openpyxl

    with _opening(path), open(path, "rb") as file:  # By its path, it would judge the extension.
        book = openpyxl.load_workbook(io.BytesIO(file.read()), read_only=True, data_only=True)
    sheets = {
        f"{path} [{truncate(s.title)}]": s for s in book.worksheets if s.sheet_state == "visible"
    }
    heads = {name: list(itertools.islice(_rows(s, path), HEAD)) for name, s in sheets.items()}
    names = [name for name, head in heads.items() if any(len(cells) > 1 for _, cells in head)]
    if len(names) > 1:
        headers = {name: split_header(heads[name], name, reading)[0] for name in names}
        headed = [name for name in names if labels.are_asked_for(headers[name], reading)]
        headed = headed or list(filter(headers.get, names))
        if not headed:
            raise UserError(
                f"{path} is ambiguous: it has {len(names)} sheets, and none has a header. Name the "
                "two languages in the first row of each sheet that holds pairs."
            )
        for name in sorted(set(names) - set(headed)):
            warn_once(f"{name} has no header that names the two languages, and is left out.")
        names = headed
    files: list[PairFile] = []
    for name in names or filter(heads.get, heads):
        reading = reading.or_in(files[-1].languages) if files else reading
        files.append(tables.to_pairs(_rows(sheets[name], path), name, reading))
    pairs = itertools.chain.from_iterable(file.pairs for file in files)
    return PairFile(pairs, files[0].languages) if files else PairFile(pairs)


def _rows(sheet: Any, path: str) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape  # Excel writes a carriage return as `_x000D_`.

    sheet.reset_dimensions()  # Some programs state a wrong size.
    with _opening(path):
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            cells = ["" if value is None else unescape(str(value)) for value in values]
            if any(map(str.strip, cells)):
                yield number, cells


@contextlib.contextmanager
def _opening(path: str) -> Iterator[None]:
    warnings.filterwarnings("ignore", module="openpyxl")  # Of styles and such, which we do not use.
    try:
        yield
    except Exception as error:  # zipfile, the XML parser and openpyxl have a dozen kinds.
        raise UserError(f"{path} is a damaged workbook ({truncate(str(error))}).") from error
