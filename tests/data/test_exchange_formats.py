"""The formats of translators' tools, of test sets and of dataset hubs."""

import io
import json
import sys
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from tfm_paper.data.pairs import Reading
from tfm_paper.data.readers import open_pairs
from tfm_paper.data.readers.aligned import open_aligned
from tfm_paper.errors import UserError
from tfm_paper.text import reading

PAIRS = [("It rains.", "Llueve."), ("Sit down!", "¡Siéntate!")]
RECORDS = [{"en": en, "es": es} for en, es in PAIRS]
EN_ES = {"source_lang": "en", "target_lang": "es"}


def tmx(*units, header=""):
    variant = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'.format
    body = "".join(f"<tu>{''.join(variant(*item) for item in unit.items())}</tu>" for unit in units)
    return f"<tmx><header {header}/><body>{body}</body></tmx>"


def xliff_1(units):
    file = f'<file source-language="en-GB" target-language="es"><body>{units}</body></file>'
    return f'<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2">{file}</xliff>'


def xliff_2(unit):
    return (
        f'<xliff version="2.0" srcLang="en" trgLang="es"><file><unit>{unit}</unit></file></xliff>'
    )


def workbook(hidden=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def start(content):
    """Returns a test id from a file's first bytes. An archive's later bytes hold the time."""
    return repr(content[: 4 if isinstance(content, bytes) else 16])


def parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("segment", "expected"),
    [
        ("One<ph>&lt;br&gt;</ph>two", "One two"),
        ('One.<ph x="1"/>Two', "One. Two"),
        ("One<ph>\\n</ph>two<ut>{\\par}</ut>three", "One two three"),
        ("One<ph>&amp;nbsp;</ph>two", "One two"),
        ("A <ut>{\\b </ut>big<ut>}</ut> one", "A big one"),
        ('Hi, <ph>&lt;mq:rxt displaytext="x" val="%s"/&gt;</ph>!', "Hi, %s!"),
        ('Hi, <ph equiv="NAME" disp="{{ n }}"/>!', "Hi, {{ n }}!"),
        ("Hi, <ph>{name}</ph>!", "Hi, {name}!"),
        ("Use <ph>&lt;b&gt;Acme&lt;/b&gt;</ph>.", "Use Acme."),
        ("See<ph>&lt;img/&gt;</ph>.", "See."),
        ("<bpt>&lt;b&gt;</bpt>Un<ept>&lt;/b&gt;</ept>do", "Undo"),
        ("One<ept>&lt;/li&gt;</ept><bpt>&lt;li&gt;</bpt>two", "One two"),
        ('A<ph>&lt;img alt="<sub>red fox</sub>"&gt;</ph>runs', "A red fox runs"),
        ("<hi>Very <hi>big</hi></hi> one", "Very big one"),
        ("上午<ph>&lt;br/&gt;</ph>下午", "上午下午"),
        ("One\x0ctwo&#31;three&#x1;four", "One two three four"),
        ("&#55357;&#56898; &#xD83D;&#xDE42;&#60;&#38;", "🙂 🙂<&"),
    ],
)
def test_inline_codes_neither_glue_nor_drop_words(read, segment, expected):
    assert read("a.tmx", tmx({"en": segment, "es": "x"})) == [(expected, "x")]
    unit = f"<trans-unit><source>{segment}</source><target>x</target></trans-unit>"
    assert read("a.xlf", xliff_1(unit)) == [(expected, "x")]


@pytest.mark.parametrize("block", range(20, 40))
def test_an_emoji_in_halves_survives_the_end_of_a_block(read, monkeypatch, block):
    monkeypatch.setattr(reading, "_BLOCK", block)
    assert read("a.tmx", tmx({"en": "&#xD83D;&#xDE42;", "es": "x"})) == [("🙂", "x")]


@pytest.mark.parametrize(
    ("hans", "hant"), [("zh-CN", "zh-TW"), ("zh", "zh-HK"), ("zh-CHS", "zh-CHT")]
)
def test_scripts_never_mix_and_territories_do(read, hans, hant):
    units = [{"en-US": "a", hant: "書"}, {"en-GB": "b", hans: "书"}, {"EN": "c", "zh-SG": "门"}]
    assert read("a.tmx", tmx(*units), source_lang="en", target_lang="zh-Hans") == [
        ("b", "书"),
        ("c", "门"),
    ]
    assert read("a.tmx", tmx(*units), source_lang="en", target_lang="zh-Hant") == [("a", "書")]
    with pytest.raises(UserError, match="ambiguous"):
        read("a.tmx", tmx(*units))


def test_files_in_two_scripts_are_refused(write, prepared):
    files = [write(f"{tag}.tmx", tmx({"en": "a", tag: "b"})) for tag in ("sr-Latn", "sr-Cyrl")]
    with pytest.raises(UserError, match="mix two scripts"):
        prepared(train_file=",".join(files), source_lang="en", target_lang="Serbian")


def test_tmx_has_the_direction_of_its_srclang_unless_the_flags_have_another(write, read):
    content = tmx(*({"es": es, "en": en} for en, es in PAIRS), header='srclang="EN-us"')
    assert open_pairs(write("a.tmx", content), Reading()).languages == ("en", "es")
    assert read("a.tmx", content) == PAIRS
    assert read("a.tmx", content, source_lang="es") == [pair[::-1] for pair in PAIRS]


def test_xliff_1_gives_only_finished_translations(read, caplog):
    content = xliff_1(
        '<group><trans-unit><source>It <g id="1">rains</g>.</source><target>Llueve.</target>'
        "<alt-trans><source>a</source><target>b</target></alt-trans><note>c</note></trans-unit>"
        '</group><trans-unit><source>Hi, <x equiv-text="{{user}}"/>.<x ctype="lb"/>Bye.</source>'
        '<target><mrk mtype="seg">Hola.</mrk><mrk mtype="seg">Adiós.</mrk></target></trans-unit>'
        "<trans-unit><source>Later</source></trans-unit>"
        '<trans-unit><source>Soon</source><target state="new">Soon</target></trans-unit>'
        '<trans-unit><source>A. B.</source><target><mrk mtype="seg">C.</mrk><mrk mtype="seg"/>'
        "</target></trans-unit>"
        '<trans-unit translate="no"><source>Acme</source><target>Acme</target></trans-unit>'
    )
    assert read("a.sdlxliff", content) == [PAIRS[0], ("Hi, {{user}}. Bye.", "Hola. Adiós.")]
    assert "3 entries have no finished translation" in caplog.text


@pytest.mark.parametrize(
    ("group", "unit", "target", "is_a_pair"),
    [
        ('translate="no"', "", "", False),
        ('translate="no"', 'translate="yes"', "", True),
        ("", "", 'state="needs-l10n"', False),
        ("", "", 'state-qualifier="fuzzy-match"', False),
        ("", 'approved="no"', 'state="translated" state-qualifier="fuzzy-match"', False),
        ("", "", 'state="needs-review-translation" state-qualifier="mt-suggestion"', False),
        ("", 'approved="yes"', 'state-qualifier="fuzzy-match"', True),
        ("", "", 'state="final" state-qualifier="fuzzy-match"', True),
        ("", "", 'state="translated" state-qualifier="exact-match"', True),
    ],
)
def test_xliff_1_heeds_groups_states_and_approval(read, group, unit, target, is_a_pair):
    content = xliff_1(
        f"<group {group}><group><trans-unit {unit}><source>Open</source>"
        f"<target {target}>Abrir</target></trans-unit></group></group>"
        "<trans-unit><source>It rains.</source><target>Llueve.</target></trans-unit>"
    )
    assert read("a.xlf", content) == [("Open", "Abrir")] * is_a_pair + [PAIRS[0]]


def test_xliff_2_heeds_a_file_that_is_not_to_be_translated(read):
    unit = "<unit><segment><source>{}</source><target>{}</target></segment></unit>"
    files = f'<file translate="no">{unit.format("Acme", "Acme")}</file>'
    files += f"<file>{unit.format(*PAIRS[0])}</file>"
    assert read("a.xlf", f'<xliff srcLang="en" trgLang="es">{files}</xliff>') == [PAIRS[0]]


def test_xliff_2_gives_a_pair_for_each_segment(read):
    content = xliff_2(
        '<originalData><data id="d">%d</data><data id="b">&lt;br/&gt;</data></originalData>'
        '<segment><source><pc id="1">Sit</pc><ph dataRef="b"/>down!</source>'
        "<target>¡Siéntate!</target></segment><ignorable><source> </source></ignorable>"
        '<segment><source><ph dataRef="d"/> days</source><target><ph disp="%d"/> días</target>'
        '</segment><segment state="initial"><source>Go</source><target>Go</target></segment>'
    )
    assert read("a.xml", content) == [PAIRS[1], ("%d days", "%d días")]
    assert read("a.xml", content, source_lang="es", target_lang="en")[0] == PAIRS[1][::-1]


CATALOGUE = """# Our program.
msgid ""
msgstr ""
"Language: ru_RU\\n"
"Content-Type: text/plain; charset=KOI8-R\\n"
"Plural-Forms: nplurals=3; plural=n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 ? 1 : 2;\\n"

#: main.c:1
msgctxt "menu"
msgid ""
"Open \\"it\\"\\n"
"now"
msgstr "Открыть"

msgid "%d file"
msgid_plural "%d files"
msgstr[0] "%d файл"
msgstr[1] "%d файла"
msgstr[2] "%d файлов"

#, fuzzy
msgid "Close"
msgstr "Открыть"

msgid "Quit"
msgstr ""

#~ msgid "Old"
#~ msgstr "Старый"
"""


@pytest.mark.parametrize("name", ["ru.po", "ru.txt"])
def test_po_gives_its_finished_entries_with_their_plurals(write, name):
    file = open_pairs(write(name, CATALOGUE.encode("koi8-r")), Reading())
    expected = [('Open "it" now', "Открыть"), ("%d file", "%d файл"), ("%d files", "%d файлов")]
    assert ([pair[:2] for pair in file.pairs], file.languages) == (expected, ("en", "ru"))


def test_wmts_xml_pairs_segments_by_their_ids(read):
    content = """<dataset><collection><doc><src lang="en"><p>
        <seg id="1">It rains.</seg><seg id="2">Alone</seg><seg id="3">Sit down!</seg></p></src>
        <ref lang="es" translator="A"><seg id="3">¡Siéntate!</seg><seg id="1">Llueve.</seg></ref>
        <ref lang="es" translator="B"><seg id="1">Cae agua.</seg></ref>
        <hyp lang="es" system="x"><seg id="1">No.</seg></hyp></doc>
        <doc testsuite="x"><src lang="en"><seg id="1">a</seg></src>
        <ref lang="es"><seg id="1">b</seg></ref></doc></collection></dataset>"""
    assert read("a.xml", content) == PAIRS


def test_sgml_is_no_xml_and_names_its_languages(write):
    source = '<srcset srclang="en">\n<DOC>\n<seg id=1> R&D < &quot;x&quot; </seg><seg/></DOC>'
    target = '<?xml version="1.0"?>\n<mteval>\n<refset trglang="es"><seg>I+D\nya</seg><seg>b</seg>'
    file = open_aligned(write("a.sgm", source), write("b.xml", target), Reading())
    assert [pair[:2] for pair in file.pairs] == [('R&D < "x"', "I+D ya"), ("", "b")]
    assert file.languages == ("en", "es")
    with pytest.raises(UserError, match="--source_lang=es"):
        open_aligned(write("a.sgm", source), write("b.xml", target), Reading("es", "en"))
    one, two = (f'<doc docid="{name}"><seg>{name}</seg></doc>' for name in "ab")
    with pytest.raises(UserError, match="different orders"):
        open_aligned(
            write("a", f"<srcset>{one}{two}"), write("b", f"<refset>{two}{one}"), Reading()
        )
    with pytest.raises(UserError, match="line 2 has a <seg> that is not closed"):
        open_aligned(write("a.sgm", "<srcset>\n<seg>a\n<seg>b</seg>"), write("b", "a"), Reading())
    with pytest.raises(UserError, match="is XML, and not a sentence a line"):
        open_aligned(write("a.tmx", tmx()), write("b", "a"), Reading())


@pytest.mark.parametrize(
    "content",
    [
        "```\n" + "\n".join(map(json.dumps, RECORDS)) + "\n```\n",
        f"```json\n{json.dumps(RECORDS, indent=2)}\n```",
        json.dumps({"name": "ours", "tags": ["a"], "pairs": RECORDS, "count": 2}),
        json.dumps({"corpus": {"rows": [{"translation": r} for r in RECORDS]}}, indent=1),
        json.dumps({key: [r[key] for r in RECORDS] for key in ("es", "en")}),
        json.dumps({key: dict(enumerate(r[key] for r in RECORDS)) for key in ("es", "en")}),
        "\n".join(json.dumps(r | {"votes": [{"n": 1}], "source": "web"}) for r in RECORDS),
        parquet([{"translation": r} for r in RECORDS]),
        parquet([{"id": i, "Spanish": r["es"], "English": r["en"]} for i, r in enumerate(RECORDS)]),
        parquet(
            [{"translations": {"language": [*r], "translation": [*r.values()]}} for r in RECORDS]
        ),
        workbook(a=[(), (None, "Phrases"), (None, "ES", "EN"), *((7, b, a) for a, b in PAIRS)]),
        workbook(about=[("Read me",)], a=[("It_x000D_\nrains.", "Llueve."), (), PAIRS[1]]),
        workbook(
            a=[("en", "es"), PAIRS[0]],
            b=[("es", "en"), PAIRS[1][::-1]],
            c=[("en", "fr"), ("By", "Par")],
        ),
        workbook(a=PAIRS, old=[("x", "y")], hidden=["old"]),
    ],
    ids=start,
)
def test_json_parquet_and_workbooks_are_known_by_their_content(read, content):
    assert read("pairs", content, **EN_ES) == PAIRS


def zipped(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, "")
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", json.dumps({"train": RECORDS, "test": RECORDS}), "holds several lists"),
        ("a.json", '{"en": ["a", "b"], "es": ["x"]}', "lists differ in length"),
        ("a.xlsx", workbook(a=PAIRS, b=PAIRS), "2 sheets, and none has a header"),
        ("a.xlsx", zipped("xl/workbook.xml"), "damaged workbook"),
        ("a.parquet", parquet(RECORDS)[:-20], "damaged or incomplete Parquet"),
        ("a.po", 'msgid "a"\nnonsense\n', "not a valid PO file.*line 2"),
        ("a.sgm", "<refset>\n<seg>a</seg>", "one side of a test set"),
        ("a.ts", '<?xml version="1.0"?><!DOCTYPE TS><TS/>', "root is <ts>, which is not read"),
        ("a.xml", "<resources/>", "root is <resources>, which is not read"),
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nHi", "a .srt file, which is not read"),
        ("a.ods", zipped("mimetype"), "binary file"),
        ("a.mo", b"\xde\x12\x04\x95\0\0\0\0", "binary file"),
        ("a.parquet", "version https://git-lfs.example/spec/v1\n", "Git LFS pointer"),
        ("a.pdf", b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n", "binary file"),
        ("a.arrow", b"\xff\xff\xff\xff\x10\x02\0\0", "binary file"),
    ],
    ids=start,
)
def test_what_is_not_read_is_refused_with_the_cause(read, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(name, content)


@pytest.mark.parametrize(
    ("module", "content"),
    [("openpyxl", workbook(a=PAIRS)), ("pyarrow", parquet(RECORDS))],
    ids=["xlsx", "parquet"],
)
def test_without_the_extra_the_message_names_it(read, monkeypatch, module, content):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=r"pip install -e '.\[formats\]'"):
        read("pairs", content)
