"""From bytes to lines, for corpora, references and input alike; and from text to one line."""

import codecs
import contextlib
import functools
import gzip
import io
import itertools
import os
import re
import sys
import zlib
from collections.abc import Iterator

from tfm_paper.errors import UserError, warn_once

# For corpora and references. No sentence comes near it; a file that is not text passes it at once.
LONGEST_LINE = 1_000_000

_BLOCK = 1 << 18
_BOM, _GZIP = "\ufeff", b"\x1f\x8b"
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive, or an office document",
    rb"\xd0\xcf\x11\xe0": "an old Office document, such as an .xls workbook, or has a password",
    rb"BZh.1AY&SY": "compressed with bzip2",
    rb"\xfd7zXZ": "compressed with xz",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive",
    rb".{256}\0ustar[\0 ]": "a tar archive",
    rb"PAR1\x15": "a Parquet file",
    rb"ARROW1\0|\xff{4}..\0\0": "an Arrow file",
    rb"SQLite format 3\0": "an SQLite database",
    rb"\xde\x12\x04\x95|\x95\x04\x12\xde": "a compiled gettext catalogue (MO)",
    rb"\x80[\x04\x05]\x95": "a Python pickle",
    rb"version https://git-lfs": "a Git LFS pointer to a file that has not been fetched",
    rb"%PDF-\d": "a PDF document",
}


def read_lines(path: str, encoding: str = "", longest: int = LONGEST_LINE) -> Iterator[str]:
    """Yields the lines of a file without their ends, and refuses one of over `longest` characters.

    Only LF and CRLF end a line, so that a stray CR or U+2028 cannot shift one side of a corpus
    against the other.
    """
    return itertools.chain.from_iterable(read_line_blocks(path, encoding, longest))


def read_line_blocks(path: str, encoding: str, longest: int) -> Iterator[list[str]]:
    """Like `read_lines`, but yields together the lines that arrived together, as from a pipe."""
    count, unfinished = 0, list[str]()
    for text in read_text(path, encoding):
        *lines, rest = text.split("\n")
        if lines:
            lines[0], unfinished = "".join([*unfinished, lines[0]]), []
        unfinished.append(rest)
        if max(lengths := [*map(len, lines), sum(map(len, unfinished))]) > longest:
            count += next(i for i, length in enumerate(lengths, 1) if length > longest)
            raise UserError(
                f"{_name(path)}, line {count} is longer than {longest:,} characters. "
                "Put one sentence, or one pair, on each line."
            )
        count += len(lines)
        yield list(map(_trimmed, lines))
    if last := "".join(unfinished):
        yield [_trimmed(last)]


def read_text(path: str, encoding: str = "", errors: str = "strict") -> Iterator[str]:
    """Yields the text of a plain or gzip file, in one block or more. "-" is standard input."""
    check_encoding(encoding)
    name, line = _name(path), 1
    try:
        source = sys.stdin.fileno() if path == "-" else os.path.expanduser(path)
        with io.BufferedReader(io.FileIO(source, closefd=path != "-"), _BLOCK) as file:
            # `read1` returns what a pipe has, where `read` would wait for more.
            read = gzip.GzipFile(fileobj=file).read if file.peek()[:2] == _GZIP else file.read1
            blocks = iter(functools.partial(read, _BLOCK), b"")
            codec = _codec(head := next(blocks, b""), encoding, name)
            start = head.decode(codec, "ignore")
            # Old Macs end their lines with CR alone. In a pipe, an LF may be yet to come.
            cr = "\r" in start.rstrip("\r") and "\n" not in start and file.seekable()
            texts = codecs.iterdecode(itertools.chain([head], blocks), codec, errors)
            for text in itertools.chain([next(texts, "").removeprefix(_BOM)], texts):
                yield (text := text.replace("\r", "\n") if cr else text)
                line += text.count("\n")
    except UnicodeDecodeError as error:
        line += error.object[: error.start].decode(codec, "ignore").count("\r" if cr else "\n")
        raise UserError(
            f"{name}, line {line} is not {codec.upper()} text (byte "
            f"0x{error.object[error.start]:02X}). Name its encoding with --encoding, such as "
            "--encoding=gbk or --encoding=cp1252, or save it as UTF-8."
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(
            f"{name} is a damaged or incomplete gzip file ({error}). Fetch it again."
        ) from error
    except OSError as error:
        raise UserError(f"{name} cannot be read: {error.strerror or error}.") from error


def check_encoding(encoding: str) -> None:
    try:
        b"a".decode(encoding or "utf-8", "ignore")
    except (LookupError, ValueError):
        raise UserError(
            f"--encoding={encoding} is not known. Common ones: utf-8, utf-16, gbk, big5, "
            "shift_jis, cp1252, latin-1."
        ) from None


def _trimmed(line: str) -> str:
    return line.rstrip("\r").lstrip(_BOM)  # Files joined with `cat` have one in the middle.


def _name(path: str) -> str:
    return "Standard input" if path == "-" else path


def _codec(head: bytes, encoding: str, name: str) -> str:
    """Returns the form of Unicode that a file's first bytes show, or else `encoding`."""
    for magic, kind in _NOT_TEXT.items():
        if re.match(magic, head, re.DOTALL):
            raise UserError(
                f"{name} is {kind}, which is not read here. "
                "Unpack an archive, and save anything else as text or CSV, in UTF-8."
            )
    # UTF-32 comes first: its little-endian byte-order mark starts with that of UTF-16.
    for codec in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8"):
        if head.startswith(_BOM.encode(codec)):
            return codec
    named = codecs.lookup(encoding or "utf-8").name
    if b"\0" in head and not named.startswith(("utf-16-", "utf-32")):
        # In UTF-16, zero bytes are the upper halves of ASCII: of most letters, or of line ends.
        codec = max(("utf-16-le", "utf-16-be"), key=functools.partial(_ascii, head))
        plain, lines = _ascii(head, codec), head.decode(codec, "ignore").count("\n")
        ends_agree = 4 * lines > head.count(b"\n") and (plain > 1 or not head.isascii())
        if named == "utf-16" or 4 * plain > len(head) or ends_agree:
            return codec
    if named.startswith("utf"):
        return f"{named}-le" if named in ("utf-16", "utf-32") else named
    # One flag covers all files, and often only some are in the old encoding. Text in such an
    # encoding is seldom valid UTF-8 by chance for more than a few characters.
    with contextlib.suppress(UnicodeDecodeError):
        if len(codecs.utf_8_decode(head)[0]) - _ascii(head, "utf-8") >= 4:
            warn_once(
                f"{name} is valid UTF-8 and is read as such, so --encoding={named} is not used for "
                f"it. If its text comes out wrong, convert it: iconv -f {named} -t utf-8"
            )
            return "utf-8"
    return named


def _ascii(head: bytes, codec: str) -> int:
    return len(head.decode(codec, "ignore").encode("ascii", "ignore"))
