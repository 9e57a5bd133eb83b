import bz2
import gzip
import io
import lzma
import os
import random
import sys
import tarfile
import zipfile

import pytest

from tfm_paper.data.pairs import Reading
from tfm_paper.data.readers.aligned import open_aligned
from tfm_paper.errors import UserError
from tfm_paper.text import reading as module
from tfm_paper.text.reading import read_line_blocks, read_lines

LINES = ["上午我去了图书馆。", "", "Grüße, 🙂", "last"]
TEXT = "\n".join(LINES) + "\n"
WINDOWS = "\ufeff" + TEXT.replace("\n", "\r\n")


@pytest.fixture
def pipe(monkeypatch):
    """Makes standard input a pipe, and returns its other end."""
    reading, writing = os.pipe()
    with open(reading) as stdin, open(writing, "wb", buffering=0) as other_end:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield other_end


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize(
    "content",
    [
        pytest.param(TEXT.encode("utf-8-sig"), id="BOM"),
        pytest.param(TEXT.replace("\n", "\r\n").encode(), id="CRLF"),
        pytest.param(TEXT.rstrip().encode(), id="no final newline"),
        pytest.param(WINDOWS.encode("utf-16-le"), id="Notepad's UTF-16"),
        pytest.param(WINDOWS.encode("utf-16-be"), id="UTF-16 BE"),
        pytest.param(b"".join(f"{line}\n".encode("utf-8-sig") for line in LINES), id="cat"),
    ],
)
def test_every_way_of_saving_gives_the_clean_lines(write, content, compress):
    assert list(read_lines(write("text", compress(content)))) == LINES


@pytest.mark.parametrize("stray", ["\r", "\u2028", "\u2029", "\x85", "\f", "\v", "\x1c", "\0"])
def test_only_a_line_feed_ends_a_line(write, stray):
    source, target = write("en", f"a{stray}b\nc\n"), write("de", "x\ny\n")
    assert list(read_lines(source)) == [f"a{stray}b", "c"]
    assert [pair[:2] for pair in open_aligned(source, target, Reading()).pairs][1:] == [("c", "y")]


@pytest.mark.parametrize("longest", [5, 1_000])
def test_lines_that_end_in_cr_alone_are_refused(write, longest):
    with pytest.raises(UserError, match="text has lines that end in CR alone"):
        list(read_lines(write("text", TEXT.replace("\n", "\r")), longest=longest))


@pytest.mark.parametrize("text", [TEXT, "Hi there", "Да\nнет\n"])
@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_utf_32_and_unmarked_utf_16_need_the_flag(write, text, codec):
    path = write("text", text.encode(codec))
    with pytest.raises(UserError, match=r"text.* is not UTF-.*--encoding"):
        list(read_lines(path))
    assert list(read_lines(path, codec)) == text.splitlines()


@pytest.mark.parametrize("line", ["", "a"])
def test_a_very_short_first_line_from_a_pipe_comes_at_once(pipe, line):
    pipe.write(f"{line}\n".encode())
    assert next(read_line_blocks("-", "", 100)) == [line]


def test_lines_from_a_pipe_come_as_they_arrive(pipe):
    blocks = filter(None, read_line_blocks("-", "", 100))
    pipe.write(b"a\nb\n\xe4")
    assert next(blocks) == ["a", "b"]
    pipe.write(b"\xbd\xa0\n")
    assert next(blocks) == ["你"]


@pytest.mark.parametrize(("text", "codec"), [("你好，世界", "gbk"), ("Grüße", "latin-1")])
def test_an_old_encoding_is_named_by_file_and_line_and_read_with_the_flag(write, text, codec):
    path = write("old.txt", f"a\nb\n{text}\n".encode(codec))
    with pytest.raises(UserError, match=r"old\.txt, line 3 .*--encoding"):
        list(read_lines(path))
    assert list(read_lines(path, codec)) == ["a", "b", text]


def test_a_bad_byte_far_into_a_file_has_the_right_line(write):
    with pytest.raises(UserError, match="line 100001 "):
        list(read_lines(write("long", b"some words\n" * 100_000 + b"caf\xe9\n")))


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_overrules_the_flag(write, caplog, codec):
    assert list(read_lines(write("text", WINDOWS.encode(codec)), "gbk")) == LINES
    assert not caplog.text


def test_the_flag_applies_to_a_file_that_looks_like_utf_8_with_a_warning(write, caplog):
    assert list(read_lines(write("text", "Grüße\n"), "cp1252")) == ["GrÃ¼ÃŸe"]
    assert "looks like UTF-8, but is read as cp1252" in caplog.text


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_an_unknown_encoding_is_refused(write, name):
    with pytest.raises(UserError, match=f"--encoding={name} is not known"):
        list(read_lines(write("text", "a\n"), name))


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("text", content)
    return buffer.getvalue()


def tarred(content):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        member = tarfile.TarInfo("text")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("pack", "message"),
    [
        (zipped, "binary file"),
        (tarred, "binary file"),
        (lambda content: bytes.fromhex("d0cf11e0a1b11ae1") + content, "binary file"),  # An .xls.
        (lambda content: gzip.compress(content)[:-9], "incomplete compressed file"),
        (lambda content: lzma.compress(content)[:30] + b"x" * 50, "damaged"),
    ],
)
def test_a_file_that_is_not_text_is_refused_with_the_cause(write, pack, message):
    with pytest.raises(UserError, match=message):
        list(read_lines(write("text", pack(TEXT.encode()))))


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    for path in (tmp_path / "missing", tmp_path):
        with pytest.raises(UserError, match="cannot be read"):
            list(read_lines(str(path)))


def test_a_line_past_the_limit_is_refused_before_it_ends(pipe):
    pipe.write(b"a\n" + b"b" * 10 + b"\n" + b"c" * 11)
    with pytest.raises(UserError, match="line 3 is longer than 10 characters"):
        list(read_lines("-", longest=10))


def test_unequal_files_are_refused_with_both_names_and_counts(write):
    with pytest.raises(UserError, match=r"a\.en has 3 lines and .*a\.de has 2"):
        list(open_aligned(write("a.en", "a\nb\nc\n"), write("a.de", "x\ny\n"), Reading()).pairs)


def test_blank_lines_at_the_end_of_one_side_are_no_mismatch(write):
    pairs = open_aligned(write("a.en", "a\nb\n\n \n"), write("a.de", "x\ny"), Reading()).pairs
    assert [pair[:2] for pair in pairs] == [("a", "x"), ("b", "y")]


@pytest.mark.parametrize("seed", range(30))
def test_random_lines_come_back_wherever_the_blocks_end(write, monkeypatch, seed):
    rng = random.Random(seed)
    lines = ["".join(rng.choices("ab é上🙂\t\u2028", k=rng.randint(0, 30))) for _ in range(20)]
    end = rng.choice(["\n", "\r\n"])
    monkeypatch.setattr(module, "_BLOCK", rng.randint(4, 20))
    content = "".join(line + end for line in lines).encode(rng.choice(["utf-8", "utf-16"]))
    if rng.random() < 0.5:  # As `cat a.gz b.gz` writes it.
        content = gzip.compress(content[:30]) + gzip.compress(content[30:])
    assert list(read_lines(write("text", content))) == lines
