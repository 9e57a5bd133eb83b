"""Reads a file of pairs in whichever format it has."""

import os
import re
from collections.abc import Callable

from tfm_paper.data.pairs import PairFile, Reading
from tfm_paper.data.readers import delimited, json_lines, parquet, po, tmx, wmt, workbook, xliff
from tfm_paper.data.readers.elements import root_of
from tfm_paper.errors import UserError
from tfm_paper.text.characters import truncate
from tfm_paper.text.reading import read_text

Reader = Callable[[str, Reading], PairFile]

_BY_ROOT = {"tmx": tmx.read, "xliff": xliff.read, "dataset": wmt.read}
_BY_EXTENSION = {".tmx": tmx.read, ".xlf": xliff.read, ".xliff": xliff.read, ".po": po.read}
_BY_EXTENSION |= dict.fromkeys((".json", ".jsonl", ".ndjson"), json_lines.read)
# Text that might otherwise pass for a table.
_NOT_READ = ".ass .conllu .htm .html .ini .md .properties .rtf .srt .strings .vtt .yaml .yml"
_JSON = re.compile(r'\s*(```\w*\s*)?(\[\s*)?\{\s*"[^"\t\n]*"\s*:')
_PO = re.compile(r'(?:#[^\n]*+|\s)*+msg(id|ctxt) "')
_XML_ENCODING = re.compile(r"""\A\s*<\?xml[^>]*encoding=["']([\w.-]+)""")
_PO_ENCODING = re.compile(r"Content-Type:.*?charset=([\w.-]+)")


def open_pairs(path: str, reading: Reading) -> PairFile:
    """Reads far enough to know the file's layout. Its pairs then come as they are asked for."""
    for binary in (workbook, parquet):
        if binary.is_one(os.path.expanduser(path)):
            return binary.read(os.path.expanduser(path), reading)
    start = next(read_text(path, errors="replace"))
    reader = _reader(path, start)
    found = (_PO_ENCODING if reader is po.read else _XML_ENCODING).search(start)
    # An editor that saves a file as UTF-16 or UTF-8 leaves its declaration as it was.
    if found and not re.match("(?i)utf|charset|(us-)?ascii", found[1]):
        reading = reading._replace(encoding=reading.encoding or found[1])
    return reader(path, reading)


def _reader(path: str, start: str) -> Reader:
    extension, root = os.path.splitext(path.lower().removesuffix(".gz"))[1], root_of(start)
    if reader := _BY_ROOT.get(root):
        return reader
    if root in wmt.SGML_ROOTS:
        raise UserError(
            f"{path} is one side of a test set in SGML. It goes with its translation, as in "
            "--test_source and --test_target."
        )
    is_xml = root and (extension == ".xml" or start.lstrip().startswith(("<?xml", "<!")))
    if is_xml or extension in _NOT_READ.split():
        kind = f"XML whose root is <{truncate(root, 30)}>" if is_xml else f"a {extension} file"
        raise UserError(
            f"{path} is {kind}, which is not read. Save its pairs as TSV, CSV, JSON, .xlsx, "
            "Parquet, TMX, XLIFF or PO."
        )
    by_start = json_lines.read if _JSON.match(start) else po.read if _PO.match(start) else None
    return _BY_EXTENSION.get(extension) or by_start or delimited.read
