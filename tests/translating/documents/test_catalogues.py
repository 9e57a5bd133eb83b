"""PO, XLIFF and JSON: the files that hold a program's strings."""

import json

import polib
import pytest
from lxml import etree

from tfm_paper.errors import UserError

HEADER = 'msgid ""\nmsgstr ""\n"Language: de\\n"\n"Content-Type: text/plain; charset=UTF-8\\n"\n\n'


@pytest.fixture
def msgstr(translate):
    def msgstr(msgid, model=str.upper, flags=(), **options):
        entry = polib.POEntry(msgid=msgid, flags=list(flags))
        return polib.pofile(translate(str(entry), "po", model, **options))[0].msgstr

    return msgstr


def test_po_fills_in_only_what_is_untranslated_and_marks_it(translate):
    kept = '# note\nmsgid "done"\nmsgstr ""\n"fer"\n"tig"\n\n#~ msgid "old"\n#~ msgstr ""\n\n'
    new = '#: a.c:1\n{}msgctxt "menu"\nmsgid ""\n"a "\n"dog"\nmsgstr "{}"\n\n#,{} c-format\n'
    new += 'msgid "%d cats"\nmsgstr "{}"\n'
    assert translate(HEADER + kept + new.format("", "", "", ""), "po") == (
        HEADER + kept + new.format("#, fuzzy\n", "A DOG", " fuzzy,", "%d CATS")
    )


@pytest.mark.parametrize(
    ("msgid", "expected"),
    [
        (r"a dog\a", "A DOG\a"),
        (r"a caf\303\251, a caf\xc3\xa9", "A CAFÉ, A CAFÉ"),
        (r"a \033[1mdog\033[0m", "A \x1b[1mDOG\x1b[0m"),
        (r"a \042dog\042\012", 'A "DOG"\n'),
        (r"a dog \\033", r"A DOG \033"),
    ],
)
def test_po_reads_all_of_cs_escapes(translate, msgid, expected):
    translated = translate(f'{HEADER}msgid "{msgid}"\nmsgstr ""\n', "po")
    assert f'msgid "{msgid}"' in translated
    assert polib.pofile(translated)[0].msgstr == expected


@pytest.mark.parametrize(
    ("language", "singular", "forms"),
    [
        ("de", "one file", ["ONE FILE", "%d FILES"]),
        ("zh", "%d file", ["%d FILES"]),
        ("ru", "%d file", ["%d FILE", "%d FILES", "%d FILES"]),
        ("ru", "one file", ["%d FILES"] * 3),  # The first form also serves 21.
    ],
)
def test_a_template_gets_the_plural_forms_of_its_language(translate, language, singular, forms):
    template = (
        'msgid ""\nmsgstr "Content-Type: text/plain; charset=CHARSET\\n"\n'
        '"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\\n"\n\n'
        f'msgid "{singular}"\nmsgid_plural "%d files"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    )
    catalogue = polib.pofile(translate(template, "po", target_lang=language))
    assert list(catalogue[0].msgstr_plural.values()) == forms
    assert catalogue.metadata["Plural-Forms"].startswith(f"nplurals={len(forms)};")
    assert catalogue.metadata["Language"] == language
    assert catalogue.metadata["Content-Type"].endswith("UTF-8")


@pytest.mark.parametrize(
    ("label", "seen", "answer", "expected"),
    [
        ("C_ut", "Cut", "Ausschneiden", "A_usschneiden"),
        ("Save _As…", "Save As…", "Datei ablegen…", "Datei _ablegen…"),
        ("E&xit", "Exit", "Schluss & Ende", "&Schluss && Ende"),
        ("_Open %s", "Open 37", "37 laden", "%s _laden"),
        ("Show line nu_mbers", "Show line numbers", "Nummern", "Nu_mmern"),
        ("_File…", "File…", "文件…", "文件(_F)…"),
        ("Set wal_level first.", "Set wal_level first.", "Erst wal_level.", "Erst wal_level."),
        ("R&D", "R&D", "F&E", "F&E"),
    ],
)
def test_a_shortcut_mark_survives_before_a_letter(msgstr, label, seen, answer, expected):
    assert msgstr(label, {seen: answer}.get) == expected


def test_c_placeholders_are_numbered_only_if_they_move(msgstr):
    message = "Send %d files to %s."
    moved = msgstr(message, lambda _: "Sende an 40 37 Dateien.", ["c-format"])
    assert moved == "Sende an %2$s %1$d Dateien."
    assert msgstr(message, flags=["c-format"]) == "SEND %d FILES TO %s."


def test_a_message_keeps_its_layout_and_a_wrapped_sentence_is_one(msgstr, sentences):
    message = "\nThis is one long\nsentence here.\n  -a   all of it\t%s\n"
    assert msgstr(message) == message.upper().replace("%S", "%s")
    assert sentences(json.dumps(message), "json")[0] == "This is one long sentence here."


def test_the_models_percent_and_ampersand_do_not_break_a_message(msgstr):
    def model(text):
        return text.replace("percent", "%").replace("and", "&")

    assert msgstr("Ten percent\n%s", model) == "Ten %%\n%s"
    assert msgstr("<b>Cats</b> and dogs", model) == "<b>Cats</b> &amp; dogs"


XLIFF_1 = """<?xml version="1.0" encoding="UTF-8"?>
<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file source-language="en"{}><body>
  <trans-unit id="1">
    <source>a <g id="1">dog</g> <x id="2"/> <ph id="3">&lt;br&gt;</ph> &amp; it</source>{}
  </trans-unit>
  <trans-unit id="2"><source>_open</source>{}</trans-unit>
  <trans-unit id="3"><source>done</source><target>fertig</target></trans-unit>
  <group translate="no"><trans-unit id="4"><source>name</source></trans-unit></group>
</body></file></xliff>
"""


def test_xliff_1_fills_in_only_what_is_untranslated_and_marks_it(translate):
    target = '<target state="needs-review-translation" state-qualifier="mt-suggestion">{}</target>'
    first = 'A <g id="1">DOG</g> <x id="2"/> <ph id="3">&lt;br&gt;</ph> &amp; IT'
    expected = ' target-language="de"', "\n    " + target.format(first), target.format("_OPEN")
    for empty in ("<target/>", '<target state="new">_open</target>'):
        assert translate(XLIFF_1.format("", "", empty), "xliff") == XLIFF_1.format(*expected)


def test_xliff_2_with_a_prefix(translate):
    source = (
        '<x:xliff xmlns:x="urn:x" version="2.0" srcLang="en"><x:file><x:unit><x:segment>'
        '<x:source>é <x:pc id="1">b</x:pc> <x:mrk translate="no">c</x:mrk></x:source>'
        "</x:segment></x:unit></x:file></x:xliff>"
    )
    root = etree.fromstring(translate(source, "xliff"))
    (target,) = root.iter("{urn:x}target")
    assert (root.get("trgLang"), target.getparent().get("state")) == ("de", "translated")
    assert [target.text, *(child.text for child in target)] == ["É ", "B", "c"]


def test_json_changes_only_string_values(translate):
    source = (
        '{"b": [1.50e3, true, null, "a \\"dog\\""],\n\t"a" : {"key": "#fff", "key": "{n} cats"}}'
    )
    expected = source.replace('a \\"dog', 'A \\"DOG').replace("cats", "CATS")
    assert translate(source, "json") == expected


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("json", '{\n"a": "b",\n// note\n}', "line 3 is not valid JSON"),
        ("json", "[\n" * 5_000, "line 201 is nested more than"),
        ("po", HEADER + 'msgid "a"\nmsgstr ""\nwhat', "line 8 is not valid PO"),
        ("po", HEADER + 'msgid "a\nmsgstr ""', "line 6 .* no closing quote"),
        ("po", HEADER + 'msgid "a"\n\n#: b\nmsgid "b"\nmsgstr ""', "line 6 .* no msgstr"),
        ("po", HEADER.replace(": de", ": fr_CA"), "line 1 asks for a translation into fr"),
        ("po", __file__, "line 1 is not valid PO"),  # It is not read as a file's name.
        ("xliff", "<xliff>\n<file></xliff>", "line 2 is not well-formed XML: mismatched tag"),
        ("xliff", '<!DOCTYPE a [\n<!ENTITY b "c">]><xliff/>', "line 2 has the entity &b;"),
        ("xliff", "<tmx/>", "line 1 is not XLIFF"),
        ("xliff", "<a>\n" * 5_000 + "</a>" * 5_000, "line 201 is nested more than"),
        ("xliff", XLIFF_1.format(' target-language="fr"', "", ""), "line 3 asks for .* into fr"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_file_is_refused_with_its_line(translate, format, text, message):
    with pytest.raises(UserError, match=message):
        translate(text, format)
