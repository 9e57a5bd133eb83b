"""Opens a file of sentence pairs with the reader that suits its format."""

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
# Files with these extensions are refused, because their text might pass for a table.
_NOT_READ = ".ass .conllu .htm .html .ini .md .properties .rtf .srt .strings .vtt .yaml .yml"
_JSON = re.compile(r'\s*(```\w*\s*)?(\[\s*)?\{\s*"[^"\t\n]*"\s*:')
_PO = re.compile(r'(?:#[^\n]*+|\s)*+msg(id|ctxt) "')
_XML_ENCODING = re.compile(r"""\A\s*<\?xml[^>]*encoding=["']([\w.-]+)""")
_PO_ENCODING = re.compile(r"Content-Type:.*?charset=([\w.-]+)")


def open_pairs(path: str, reading: Reading) -> PairFile:
    """Returns the sentence pairs of a file in any format. They are read as they are iterated."""
    for binary in (workbook, parquet):
        if binary.recognizes(os.path.expanduser(path)):
            return binary.read(os.path.expanduser(path), reading)
    start = next(read_text(path, reading.encoding, errors="replace"))
    reader = _reader(path, start)
    declared = (_PO_ENCODING if reader is po.read else _XML_ENCODING).search(start)
    # An editor that saves a file as UTF-16 or UTF-8 leaves its declaration as it was.
    if declared and not re.match("(?i)utf|charset|(us-)?ascii", declared[1]):
        reading = reading._replace(encoding=reading.encoding or declared[1])
    return reader(path, reading)


def _reader(path: str, start: str) -> Reader:
    """Returns the function that reads a text file's format, such as TMX, JSON or TSV.

    It judges by the file's XML root element, its extension or its first characters, `start`.
    """
    extension = os.path.splitext(re.sub(r"\.(gz|bz2|xz|zst)$", "", path.lower()))[1]
    root = root_of(start)
    if root in _BY_ROOT:
        return _BY_ROOT[root]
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
    if extension in _BY_EXTENSION:
        return _BY_EXTENSION[extension]
    if _JSON.match(start):
        return json_lines.read
    return po.read if _PO.match(start) else delimited.read
