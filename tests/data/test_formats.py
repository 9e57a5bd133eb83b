import pytest

from tfm_paper.data.pairs import Reading
from tfm_paper.data.readers import open_pairs
from tfm_paper.errors import UserError
from tfm_paper.text.reading import LONGEST_LINE

PAIRS = [("Hello, Tom.", "Hallo, Tom."), ("Run!", "Lauf!")]
TABS = "Hello, Tom.\tHallo, Tom.\nRun!\tLauf!\n"
SWAPPED = "Hallo, Tom.\tHello, Tom.\nLauf!\tRun!\n"
EN_DE = {"source_lang": "en", "target_lang": "de"}


def memory(*units, prologue='<?xml version="1.0"?>'):
    variant = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'.format
    body = "".join(f"<tu>{''.join(variant(*item) for item in unit.items())}</tu>" for unit in units)
    return f"{prologue}\n<tmx><header><note>Ours</note></header><body>\n{body}</body></tmx>"


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("a.tsv", SWAPPED, {"columns": "2,1"}),
        ("a.tsv", "DE\tEN\n" + SWAPPED, EN_DE),
        ("a.tsv", "de\ten\n" + SWAPPED, {"columns": "2,1"}),
        ("a.tsv", "Deutsch\tEnglish\n" + SWAPPED, {"source_lang": "en"}),
        ("a.tsv", "de_DE\ttext_en\n" + SWAPPED, EN_DE),
        ("a.tsv", "Target\tSource\n" + SWAPPED, {}),
        ("a.tsv", "Answer\tQuestion\n" + SWAPPED, {"columns": "question,answer"}),
        ("a.tsv", "Phrases, 2024\n\nen\tde\n\t\n" + TABS + "\n", {}),
        ("a.tsv", "en\tde\nHello, Tom.\tHallo, Tom.\nen\tde\nRun!\tLauf!\n", {}),
        ("a.tsv", " Hello,  Tom. \t Hallo, Tom.\nRun!\tLauf! \n", {}),
        ("a.txt", '"Hello, Tom."\t"Hallo, Tom."\nRun!\tLauf!\n', {}),
        ("a.csv", TABS, {}),
        ("a.csv", "Hello, Tom.;Hallo, Tom.\nRun!;Lauf!\n", {}),
        ("a.csv", 'sep=;\n"Hello,\nTom.";Hallo, Tom.\nRun!;Lauf!\n', {}),
        ("a.csv", ',"Hello, Tom.","Hallo, Tom.",\n,Run!,Lauf!,\n', {}),
        ("a.csv", ',en,de\n0,"Hello, Tom.","Hallo, Tom."\n1,Run!,Lauf!\n', {}),
        ("a.txt", '{"src":"Hello, Tom.","tgt":"Hallo, Tom."}\n{"tgt":"Lauf!","src":"Run!"}', {}),
        ("a.jsonl", '["Hello, Tom.", "Hallo, Tom."]\n\n["Run!", "Lauf!"]\n', {}),
        ("a.json", '[["Hello, Tom.", "Hallo, Tom."], ["Run!", "Lauf!"]]', {}),
        ("a.xml", memory(*({"en-GB": en, "de": de} for en, de in PAIRS)), {}),
    ],
)
def test_a_file_as_people_have_it_gives_the_clean_pairs(read, name, content, flags):
    assert read(name, content, **flags) == PAIRS


@pytest.mark.parametrize(
    "pairs",
    [
        [('"Go," he said.', '"Geh", sagte er.'), ("Run!", "Lauf!")],
        [('"It opens here.', '"Es beginnt.'), ("Run!", "Lauf!"), ('It ends."', 'Es endet."')],
        [('"It opens here.', "Es beginnt."), ("Run!", "Lauf!"), ("It ends.", 'Es endet."')],
        [('"Who?"', '"Wer?"'), ("Run!", "Lauf!")],
    ],
)
def test_quotes_in_plain_tsv_are_text(read, pairs):
    assert read("a.tsv", pairs) == pairs
    assert read("b.tsv", "".join(f"{en}\t{de}\tCC-BY, #1\n" for en, de in pairs)) == pairs


def test_a_spreadsheets_quotes_are_not_text_however_late_they_come(read):
    content = "Run!\tLauf!\n" * 2_000 + '"""Go,"" he said."\t"Geh\nweg"\n'
    assert read("a.tsv", content)[-1] == ('"Go," he said.', "Geh weg")


def test_a_row_with_a_side_missing_is_still_a_pair_to_count(read):
    assert read("a.tsv", TABS + "Alone\n\tAllein\n") == [*PAIRS, ("Alone", ""), ("", "Allein")]
    content = '{"en": "a", "de": "x"}\n{"en": "b", "de": null}\n{"en": "c"}\n'
    assert [all(pair) for pair in read("a.jsonl", content, **EN_DE)] == [True, False, False]


def test_a_first_record_that_lacks_a_side_does_not_turn_the_rest(read):
    assert read("a.jsonl", '{"de": "x"}\n{"en": "b", "de": "y"}') == [("", "x"), ("b", "y")]


def test_pairs_know_their_lines(write):
    for name, content in [
        ("a.csv", 'en,de\n"a\nb",x\n\nc,y\n'),
        ("a.json", '[\n{"en": "a",\n"de": "x"},\n\n{"en": "c", "de": "y"}]'),
    ]:
        assert [pair.line for pair in open_pairs(write(name, content), Reading()).pairs] == [2, 5]


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("a.csv", "a,b;c\nd,e;f\n", {}, "ambiguous: both commas and semicolons"),
        ("a.csv", "en,de\na,x\nb, c,y\n", {}, "line 3 is ambiguous: it has 3 cells"),
        ("a.csv", 'en,de\na,x\n"b,y\nc,z\n', {}, "line 3: a quoted cell is not closed"),
        ("a.tsv", "1\ta\n2\tb\n", {}, "Column 1 holds numbers"),
        ("a.tsv", "en-US\ten-GB\tde\na\tb\tx\n", EN_DE, 'ambiguous: "en-US", "en-GB"'),
        ("a.tsv", "en\tfr\n" + TABS, EN_DE, "--target_lang=de"),
        ("a.tsv", TABS, {"columns": "1,3"}, "has 2 columns"),
        ("a.tsv", "en\tde\n" + TABS, {"columns": "en,zh"}, '2 columns: "en", "de"'),
        ("a.txt", "Hello, Tom.\nWell, run!\nGo.\n", {}, "has no columns"),
        ("a.jsonl", '{"en": "a", "de": "x"}\n{"en": "b\n{"en": "c"}\n', {}, "line 2 is not a JSON"),
        ("a.jsonl", '{"en": "a", "de": "x"}\n"b"\n', {}, "line 2 .* a single value"),
        ("a.jsonl", '{"en": "\\ud83d", "de": "x"}\n', {}, "line 1 .* surrogate"),
        ("a.jsonl", "[" * 100_000, {}, "line 1 is not a JSON object"),
        ("a.jsonl", '{"en": "a", "de": "x", "fr": "y"}\n', {}, 'it has "en", "de", "fr"'),
        ("a.tmx", memory({"en": "a", "fr": "x"}), EN_DE, "--target_lang=de"),
        ("a.tmx", memory({"en": "a & b", "de": "x"}), {}, "not well-formed XML.* line 3"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_read_is_refused_by_cause(read, name, content, flags, message):
    with pytest.raises(UserError, match=message) as raised:
        read(name, content, **flags)
    assert name in str(raised.value)


@pytest.mark.parametrize(
    ("name", "form"),
    [("a.tsv", "a\t%s"), ("a.json", '{"en": "%s'), ("a.tmx", memory({"en": "%s"}))],
    ids=["tsv", "json", "tmx"],
)
def test_an_endless_sentence_is_refused(read, name, form):
    with pytest.raises(UserError, match=f"{LONGEST_LINE:,} characters"):
        read(name, form % ("x" * 2 * LONGEST_LINE))


def test_tmx_is_read_by_language_and_without_its_codes(read):
    content = memory(
        {"de-DE": "<bpt>&lt;b&gt;</bpt>Lauf<ept>&lt;/b&gt;</ept>!", "en-US": "<hi>Run</hi>!"},
        {"EN": "a &amp; b", "fr": "non", "de_AT": "<![CDATA[x & y]]>"},
        prologue='<?xml version="1.0"?><!DOCTYPE tmx SYSTEM "tmx14.dtd">',
    )
    assert read("a.tmx", content, **EN_DE) == [("Run!", "Lauf!"), ("a & b", "x & y")]


def test_tmx_is_in_the_encoding_that_it_declares(read):
    content = memory({"zh-CN": "你好", "en": "Hi"}, prologue='<?xml version="1.0" encoding="GBK"?>')
    assert read("a.tmx", content.encode("gbk")) == [("你好", "Hi")]


@pytest.mark.parametrize("doctype", ['[<!ENTITY e SYSTEM "{text}">]', 'SYSTEM "{dtd}"'])
def test_tmx_resolves_no_entity(read, write, doctype):
    outside = {"text": write("outside.txt", "leak"), "dtd": write("e.dtd", '<!ENTITY e "leak">')}
    prologue = f"<!DOCTYPE tmx {doctype.format(**outside)}>"
    with pytest.raises(UserError, match="has the XML entity &e;"):
        read("a.tmx", memory({"en": "&e;", "de": "x"}, prologue=prologue))
