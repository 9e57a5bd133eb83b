"""Reads text files and pipes: corpora, references, flagfiles and the input of `translate`.

`xopen` opens a file and decompresses it. `webencodings` decodes it by its byte-order mark, or else
by `--encoding`. This module adds the splitting into lines, and errors that name the file and line.
"""

import codecs
import itertools
import os
from collections.abc import Iterator

import webencodings

from tfm_paper.errors import UserError, warn_once

# The limit in characters for a line of a corpus or a reference. No sentence comes near it.
LONGEST_LINE = 1_000_000

_BLOCK = 1 << 18  # The number of bytes that are read at once.


def read_lines(path: str, encoding: str = "", longest: int = LONGEST_LINE) -> Iterator[str]:
    """Yields a file's lines without their line ends. The path "-" means standard input.

    Only LF and CRLF end a line, so that a stray CR or U+2028 cannot shift one side of a corpus
    against the other. A line of more than `longest` characters is an error.
    """
    return itertools.chain.from_iterable(read_line_blocks(path, encoding, longest))


def read_line_blocks(path: str, encoding: str, longest: int) -> Iterator[list[str]]:
    """Yields a file's lines in lists, one list for each block of text that is read.

    From a pipe, it yields the lines that have arrived so far, without waiting for a full block.
    """
    lines_read = 0
    unfinished = ""  # The start of a line whose end has not been read yet.
    for text in read_text(path, encoding):
        lines = text.split("\n")
        lines[0] = unfinished + lines[0]
        for number, line in enumerate(lines, lines_read + 1):
            if len(line) > longest:
                _refuse_cr_line_ends(line, path)
                raise UserError(
                    f"{name_of(path)}, line {number} is longer than {longest:,} characters. "
                    "Put one sentence, or one pair, on each line."
                )
        unfinished = lines.pop()
        lines_read += len(lines)
        yield [_trimmed(line) for line in lines]
    if unfinished:
        if lines_read == 0:
            _refuse_cr_line_ends(unfinished, path)
        yield [_trimmed(unfinished)]


def read_text(path: str, encoding: str = "", errors: str = "strict") -> Iterator[str]:
    """Yields a file's decoded text in one block or more. The path "-" means standard input.

    Bytes that cannot be decoded raise `UserError`, or become U+FFFD with `errors="replace"`.
    """
    check_encoding(encoding)
    codec = codecs.lookup(encoding or "utf-8")
    # webencodings gets Python's codec, since its own labels are the web's: it has no "latin-1".
    decoder = webencodings.IncrementalDecoder(webencodings.Encoding(codec.name, codec), errors)
    if codec.name.startswith("utf-32"):  # webencodings takes its byte-order mark for UTF-16's.
        decoder = codec.incrementaldecoder(errors)
    line = 1
    for index, block in enumerate(_read_bytes(path)):
        # The decoder waits for three bytes, but a first line that is typed may be shorter.
        is_short_line = index == 0 and len(block) < 3 and block.endswith(b"\n")
        try:
            text = decoder.decode(block, final=is_short_line or not block)
        except UnicodeError as error:
            used = getattr(decoder, "encoding", codec).name
            raise _decoding_error(error, used, path, line) from error
        if index == 0 and errors == "strict":
            _check_start(block, text, path, codec.name)
        yield text
        line += text.count("\n")


def check_encoding(encoding: str) -> None:
    """Raises an error unless the value of `--encoding` is empty or is a text encoding."""
    try:
        b"a".decode(encoding or "utf-8", "ignore")
    except (LookupError, ValueError):
        raise UserError(
            f"--encoding={encoding} is not known. Common ones: utf-8, utf-16, gbk, big5, "
            "shift_jis, cp1252, latin-1."
        ) from None


def _read_bytes(path: str) -> Iterator[bytes]:
    """Yields a file's decompressed bytes in blocks. An empty block marks the end."""
    from xopen import xopen  # It is slow to import, and `--help` does not need it.

    location = os.path.expanduser(path)
    try:
        with xopen(location, "rb", threads=0) as file:
            # `read1` returns what a pipe has so far, where `read` would wait for a full block.
            is_regular = path != "-" and os.path.isfile(location)
            read = file.read if is_regular else file.read1  # type: ignore[attr-defined]
            while block := read(_BLOCK):
                yield block
    except Exception as error:  # Each decompressor has its own kind of error.
        if isinstance(error, OSError) and error.strerror:
            raise UserError(f"{name_of(path)} cannot be read: {error.strerror}.") from error
        raise UserError(
            f"{name_of(path)} is a damaged or incomplete compressed file ({error}). Fetch it "
            "again, or correct its extension if it is not compressed."
        ) from error
    yield b""


def _decoding_error(error: UnicodeError, encoding: str, path: str, line: int) -> UserError:
    """Builds the message for bytes that cannot be decoded, in a block that starts at `line`."""
    cause = str(error)
    if isinstance(error, UnicodeDecodeError):
        line += error.object[: error.start].decode(encoding, "ignore").count("\n")
        cause = f"byte 0x{error.object[error.start]:02X}"
    return UserError(
        f"{name_of(path)}, line {line} is not {encoding.upper()} text ({cause}). Name its encoding "
        "with --encoding, such as gbk, cp1252 or utf-16-le, or save it as UTF-8. If it is a binary "
        "file, such as an archive or a document, unpack it or save it as text."
    )


def _check_start(block: bytes, text: str, path: str, encoding: str) -> None:
    """Checks a file's first block for signs of a wrong encoding, or of a file that is not text."""
    # Real text may have a stray NUL, but misread UTF-16 has one for every line feed at least.
    if text.count("\0") >= max(text.count("\n"), 1):
        raise UserError(
            f"{name_of(path)} has NUL bytes, so it is not {encoding.upper()} text. For UTF-32, or "
            "UTF-16 without a byte-order mark, give --encoding=utf-32 or --encoding=utf-16-le. If "
            "it is a binary file, such as an archive or a document, unpack it or save it as text."
        )
    if text.startswith("version https://git-lfs"):
        raise UserError(
            f"{name_of(path)} is a Git LFS pointer. Fetch the file with `git lfs pull`."
        )
    # One flag covers all the files of a command, and often only some of them need it.
    if not encoding.startswith("utf"):
        as_utf_8 = block.decode("utf-8-sig", "replace").rstrip("\ufffd")
        if "\ufffd" not in as_utf_8 and not as_utf_8.isascii() and as_utf_8 not in text:
            warn_once(
                f"{name_of(path)} looks like UTF-8, but is read as {encoding}, as --encoding says. "
                "If its text comes out wrong, save all the files as UTF-8 and drop the flag."
            )


def _refuse_cr_line_ends(line: str, path: str) -> None:
    """Raises `UserError` if `line` is really several lines that end in CR alone, as on old Macs."""
    if "\r" in line.rstrip("\r"):
        raise UserError(
            f"{name_of(path)} has lines that end in CR alone. Save it with LF or CRLF line ends, "
            "or convert it with: tr '\\r' '\\n'"
        )


def _trimmed(line: str) -> str:
    """Returns a line without a carriage return at its end or a byte-order mark at its start.

    A byte-order mark can start a later line of a file that was joined from several with `cat`.
    """
    return line.rstrip("\r").lstrip("\ufeff")


def name_of(path: str) -> str:
    """Returns what a message calls a file."""
    return "Standard input" if path == "-" else path
