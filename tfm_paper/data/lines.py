"""The one reader of text: for corpora, references and the input of `translate` alike."""

import codecs
import contextlib
import gzip
import io
import itertools
import os
import sys
import zlib
from collections.abc import Iterator
from typing import cast

from tfm_paper.errors import UserError

# For corpora. No sentence comes near it; a file that is not text passes it at once.
LONGEST_LINE = 1_000_000

_BLOCK = 1 << 18
_GZIP = b"\x1f\x8b"
_BOM = "\ufeff"
# UTF-32 comes first: its little-endian mark starts with that of UTF-16.
_MARKS = {
    _BOM.encode(codec): codec
    for codec in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"PAR1\x15": "a Parquet file",
}


def read_lines(path: str, encoding: str = "", longest: int | None = None) -> Iterator[str]:
    """Yields the lines of a plain or gzip file without their ends. "-" is standard input.

    Only LF and CRLF end a line, so that a stray CR or U+2028 cannot shift one side of a corpus
    against the other. A file with no LF at all is split at CR. Lines from a pipe come as they
    arrive. A line of more than `longest` characters is refused.
    """
    for lines in read_line_blocks(path, encoding, longest):
        yield from lines


def read_line_blocks(
    path: str, encoding: str = "", longest: int | None = None
) -> Iterator[list[str]]:
    """Like `read_lines`, but yields together the lines that arrived together."""
    with _open(path) as file:
        end = _line_end(file, path, encoding, longest)
        count = 0
        unfinished: list[str] = []
        for text in _decode(file, path, encoding, end):
            *lines, rest = text.split(end)
            if lines:
                lines[0] = "".join([*unfinished, lines[0]])
                unfinished.clear()
            unfinished.append(rest)
            if longest and max(lengths := [*map(len, lines), sum(map(len, unfinished))]) > longest:
                count += next(i for i, length in enumerate(lengths, 1) if length > longest)
                raise UserError(
                    f"{_name(path)}, line {count} is longer than {longest:,} characters. "
                    "A corpus has one sentence, or one pair, to a line."
                )
            count += len(lines)
            yield _trimmed(lines)
        if last := "".join(unfinished):
            yield _trimmed([last])


def read_text(path: str, encoding: str = "") -> Iterator[str]:
    """Yields a file's text in blocks, for a format in which lines mean nothing."""
    with _open(path) as file:
        yield from _decode(file, path, encoding, "\n")


def check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise UserError(
            f"--encoding={encoding} is not known. Common ones: utf-8, utf-16, gbk, big5, "
            "shift_jis, cp1252, latin-1."
        ) from None


def _trimmed(lines: list[str]) -> list[str]:
    # Files that were joined with `cat` have a byte-order mark in the middle.
    return [line.rstrip("\r").lstrip(_BOM) for line in lines]


def _name(path: str) -> str:
    return "Standard input" if path == "-" else path


@contextlib.contextmanager
def _open(path: str) -> Iterator[io.BufferedReader]:
    try:
        if path == "-":
            yield cast(io.BufferedReader, sys.stdin.buffer)
        else:
            with open(os.path.expanduser(path), "rb") as file:
                yield file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(
            f"{_name(path)} is a damaged or incomplete gzip file ({error}). Fetch it again."
        ) from error
    except OSError as error:
        raise UserError(f"{_name(path)} cannot be read: {error.strerror or error}.") from error


def _line_end(file: io.BufferedReader, path: str, encoding: str, longest: int | None) -> str:
    """Returns CR for a file that has no LF. A pipe cannot be searched without waiting."""
    if not file.seekable() or file.isatty():
        return "\n"
    start, end, seen = file.tell(), "\n", 0
    # Bad bytes are reported by the real reading, which knows how to count the lines.
    for text in _decode(file, path, encoding, "\n", errors="replace"):
        seen += len(text)
        if "\n" in text:
            end = "\n"
            break
        if "\r" in text:
            end = "\r"
        elif end == "\n" and longest and seen > longest:
            break
    file.seek(start)
    return end


def _head(blocks: Iterator[bytes]) -> bytes:
    """Takes the first block, and more only if it ends inside a magic number: a pipe may wait."""
    head = b""
    for block in blocks:
        head += block
        if not any(mark.startswith(head) and mark != head for mark in (_GZIP, *_MARKS)):
            break
    return head


def _gunzip(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Like `gzip.open`, which would wait on a pipe until its buffer is full."""
    member = zlib.decompressobj(wbits=31)
    for block in blocks:
        while block:
            if member.eof:
                if not (block := block.lstrip(b"\0")):
                    break
                member = zlib.decompressobj(wbits=31)
            if data := member.decompress(block, _BLOCK):
                yield data
            block = member.unused_data if member.eof else member.unconsumed_tail
    yield member.flush()
    if not member.eof:
        raise EOFError("it ends too soon")


def _decode(
    file: io.BufferedReader, path: str, encoding: str, end: str, errors: str = "strict"
) -> Iterator[str]:
    check_encoding(encoding)
    blocks: Iterator[bytes] = iter(lambda: file.read1(_BLOCK), b"")
    head = _head(blocks)
    if head.startswith(_GZIP):
        blocks = _gunzip(itertools.chain([head], blocks))
        head = _head(blocks)
    _refuse_other_files(head, path)
    mark = next((mark for mark in _MARKS if head.startswith(mark)), b"")
    codec = _MARKS[mark] if mark else _unmarked_codec(head, encoding)
    decoder = codecs.getincrementaldecoder(codec)(errors)
    line = 1
    try:
        for block in itertools.chain([head[len(mark) :]], blocks):
            text = decoder.decode(block)
            line += text.count(end)
            yield text
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        line += error.object[: error.start].decode(codec, "ignore").count(end)
        raise UserError(
            f"{_name(path)}, line {line} is not {codec.upper()} text (byte "
            f"0x{error.object[error.start]:02X}). Name its encoding with --encoding, such as "
            "--encoding=gbk or --encoding=cp1252, or save it as UTF-8."
        ) from error


def _refuse_other_files(head: bytes, path: str) -> None:
    kind = next((kind for magic, kind in _NOT_TEXT.items() if head.startswith(magic)), "")
    if head.startswith(b"BZh") and head[4:10] == b"1AY&SY":
        kind = "compressed with bzip2"
    if head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]:
        kind = "a tar archive"
    if kind:
        raise UserError(
            f"{_name(path)} is {kind}, and only plain and gzip files are read. "
            "Unpack an archive, and save a table as CSV in UTF-8."
        )


def _unmarked_codec(head: bytes, encoding: str) -> str:
    """Returns the codec of a file that has no byte-order mark."""
    try:
        utf8 = codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        utf8 = None
    codec = codecs.lookup(encoding).name if encoding else ""
    if b"\0" in head and not codec.startswith(("utf-16-", "utf-32")):
        # In the right byte order, the zero bytes are the upper halves of ASCII characters.
        readings = {name: head.decode(name, "ignore") for name in ("utf-16-le", "utf-16-be")}
        plain = {name: len(text.encode("ascii", "ignore")) for name, text in readings.items()}
        best = max(plain, key=plain.__getitem__)
        has_lines = "\n" in readings[best] and (utf8 is None or plain[best] > 1)
        if (
            codec == "utf-16"
            or plain[best] > len(head) / 4
            or (has_lines and _breaks_agree(head, best))
        ):
            return best
    if codec in ("utf-16", "utf-32"):
        return f"{codec}-le"
    # One flag covers all files, and often only some are in the old encoding. Text in such an
    # encoding is never valid UTF-8 by chance for more than a few characters.
    if utf8 and len(utf8) - len(utf8.encode("ascii", "ignore")) >= 4 and "utf" not in codec:
        return "utf-8"
    return codec or "utf-8"


def _breaks_agree(head: bytes, codec: str) -> bool:
    """Tells UTF-16 from 8-bit text with a stray zero byte: most of its LF bytes are line ends.

    Not all of them need be: 上 is U+4E0A.
    """
    return 4 * head.count("\n".encode(codec)) > head.count(b"\n")
