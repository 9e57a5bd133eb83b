"""Files that once cost the square of their size, and so hours; and the limits of TMX."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfm_paper.data.pairs import make_pair
from tfm_paper.errors import UserError

TABS = "\t" * 900_000
UNIT = '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg>b</seg></tuv></tu>'


@settings(derandomize=True, database=None)
@given(st.text("a \t\r\n", max_size=12))
def test_gaps_close_as_the_plain_pattern_closes_them(text):
    plain = re.sub(r"[ \t]*[\r\n][ \t\r\n]*| {2,}", " ", text).strip()
    assert make_pair(text, "", "", 0).source == plain


@pytest.mark.parametrize(
    ("name", "content", "source"),
    [
        ("a.jsonl", f'{{"en": "a{TABS}b  c", "de": "b"}}', f"a{TABS}b c"),
        ("a.tsv", "a\tb\n" * 900 + f"a\tb{TABS}\n", "a"),
        ("a.tsv", f"{'(' * 900_000}x\tb\n", f"{'(' * 900_000}x"),
        ("a.json", json.dumps({"en": "a", "de": "b", "k" * 500_000: [0] * 100_000}), "a"),
        ("a.tsv", "<!--a>" * 100_000 + "\tb\n", "<!--a>" * 100_000),
        ("a.tsv", "a\tb" + "\tc d" * 1_998, "a"),
        ("a.tmx", f"<tmx>{UNIT.format('狗<hi/>' * 500_000)}</tmx>", "狗" * 500_000),
    ],
    ids=[
        "tabs in a cell",
        "tabs in a row",
        "brackets",
        "a long key",
        "comments",
        "many columns",
        "many tags",
    ],
)
def test_an_awkward_file_within_the_limits_is_read(read, name, content, source):
    assert read(name, content, source_lang="en", target_lang="de")[-1] == (source, "b")


@pytest.mark.parametrize(
    ("inner", "most", "message"),
    [
        (lambda n: f"<!--{'x' * (n - 7)}-->", 1_000_000, "longer than 1,000,000 bytes"),
        (lambda n: f'<a b="{"x" * (n - 9)}"/>', 1_000_000, "longer than 1,000,000 bytes"),
        (lambda n: "<a>" * (n - 1) + "</a>" * (n - 1), 100, "more than 100 deep"),
    ],
    ids=["comment", "attribute", "nesting"],
)
def test_tmx_is_read_up_to_its_limits(read, inner, most, message):
    assert read("a.tmx", f"<tmx>{inner(most)}{UNIT.format('a')}</tmx>") == [("a", "b")]
    with pytest.raises(UserError, match=f"a.tmx, line 1 has .*{message}"):
        read("a.tmx", f"<tmx>{inner(most + 1)}{UNIT.format('a')}</tmx>")


def test_a_table_of_too_many_columns_is_refused(read):
    with pytest.raises(UserError, match="line 1 has more than 2,000 cells"):
        read("a.tsv", "a\tb" + "\tc d" * 1_999)
