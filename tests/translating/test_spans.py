"""What counts as a span, and how a line with spans is taken apart."""

import pytest
import regex

from tfm_paper.inference.lines import Line
from tfm_paper.text.spans import find_spans, fraction_kept


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("%s of %-5.2f%%, %1$s, %(n)d, %lu", ["%s", "%-5.2f", "%%", "%1$s", "%(n)d", "%lu"]),
        ("Copy %1 to %2.", ["%1", "%2"]),
        ("{a} ${b} {} {0:>3} {{ c }} [X12X]", ["{a}", "${b}", "{}", "{0:>3}", "{{ c }}", "[X12X]"]),
        ('<a href="%s" title="a > b">x</a><br/>', ['<a href="%s" title="a > b">', "</a>", "<br/>"]),
        ("<!-- no <b> --><style>p {}</style>", ["<!-- no <b> -->", "<style>p {}</style>"]),
        ("A &amp; B&nbsp;&#169;", ["&amp;", "&nbsp;", "&#169;"]),
        ("a &quot; b &apos;s &#39; &rsquo;", []),
        ("See https://x.org/a?b=1&c=%20.", ["https://x.org/a?b=1&c=%20"]),
        ("(www.x.org/A_(b)), ann.lee@x.co.uk!", ["www.x.org/A_(b)", "ann.lee@x.co.uk"]),
        ("见https://x.org了解。", ["https://x.org"]),
        ("👩\u200d🔬👍🏽🇩🇪1\ufe0f\u20e3", ["👩\u200d🔬", "👍🏽", "🇩🇪", "1\ufe0f\u20e3"]),
        ("%<n>d, %12 and $count, for $5", ["%<n>d", "%12", "$count"]),
        (
            r"In /var/log/a.txt, ~/b or D:\My Files\c.txt.",
            ["/var/log/a.txt", "~/b", r"D:\My Files\c.txt"],
        ),
        (r"Run `ls -l`. Usage:\nsee `%s' or `b'", ["`ls -l`", r"\n", "%s"]),
        (
            "At http://x.org/?a[]=1&b=c|d or http://x.jp/wiki/そば.",
            ["http://x.org/?a[]=1&b=c|d", "http://x.jp/wiki/そば"],
        ),
        (
            "<input disabled> <video loop muted src=a> <a %s>",
            ["<input disabled>", "<video loop muted src=a>", "<a %s>"],
        ),
        ("5%ld, 1%s, <new name>", ["%ld", "%s", "<new name>"]),
        ("and/or/else, km/h, C#, #1, 3/4/2020, 5%-off, 9%iger, AT&T; <a few men>", []),
        ("50% of us, 3 < 4 > 2, R&D, © me @ home {a, b c", []),
    ],
)
def test_spans(text, expected):
    assert [span.text for span in find_spans(text)] == expected


def test_every_pictograph_of_unicode_is_a_span():
    pictographs = regex.findall(r"\p{Extended_Pictographic}", "".join(map(chr, range(0x20000))))
    assert [sign for sign in pictographs if not find_spans(sign)] == ["©", "®", "™"]


def test_a_span_is_kept_only_if_it_stands_exactly_as_often():
    assert fraction_kept(["%s <b>a</b>", "%d %d", "a"], ["%s %s <b>x</b>", "%d", "%s"]) == 2 / 5
    assert fraction_kept(["a"], ["b"]) == 1


@pytest.mark.parametrize(
    ("text", "sentences", "gaps"),
    [
        ("<b>Note.</b> <i>It</i> is.", ["<b>Note.</b>", "<i>It</i> is."], ["", None, ""]),
        ("<b>One dog. Two dogs.</b>", ["<b>One dog.", "Two dogs.</b>"], ["", None, ""]),
        ("It works! 🎉 %s is here.", ["It works! 🎉", "%s is here."], ["", None, ""]),
        (' <a title="No. It is.">Go</a>\t', ['<a title="No. It is.">Go</a>'], [" ", "\t"]),
        ("<p>A dog</p> <p>A cat</p>", ["A dog", "A cat"], ["<p>", "</p> <p>", "</p>"]),
        (" 42 --- https://x.org %s ", [], [" 42 --- https://x.org %s "]),
        (" \t\u200b", [], [""]),
    ],
)
def test_no_cut_falls_inside_markup(tokenizer, text, sentences, gaps):
    assert Line.split(text, tokenizer, "en", split=True, protect=True) == Line(sentences, gaps)
