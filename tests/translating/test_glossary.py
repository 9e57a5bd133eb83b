"""The user's terms: their table, where they are found, and what a translation makes of them."""

import random

import pytest

from tests.markup import facts, mangled, random_line
from tfm_paper.errors import UserError
from tfm_paper.inference.glossary import read_glossary
from tfm_paper.inference.options import Protection

TERMS = {"folder": "Ordner", "mail folder": "Postfach", "IT": "EDV", "Word": "", "文件": "Datei"}


def read(tmp_path, content, name="terms.csv"):
    (tmp_path / name).write_bytes(content)
    return read_glossary(Protection(glossary=str(tmp_path / name)), "en", "de")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("terms.csv", b"en,de\nsize,Gr\xc3\xb6\xc3\x9fe\nGIMP,\n"),
        ("terms.csv", "German;English;Note\r\nGröße;size;x\r\n;GIMP;\r\n".encode("utf-16")),
        ("terms.tsv", "GIMP\nsize\tGröße\n\nsize\tGröße".encode()),
        ("terms.jsonl", '{"en": "size", "de": "Größe"}\n{"en": "GIMP", "de": ""}'.encode()),
    ],
)
def test_it_is_read_as_any_table_is(tmp_path, name, content):
    assert read(tmp_path, content, name) == {"size": "Größe", "GIMP": ""}


@pytest.mark.parametrize("first", ["score,Note", "sentence,phrase", "to,zu", "it,es"])
def test_a_first_term_that_resembles_a_header_is_kept(tmp_path, first):
    terms = read(tmp_path, f"{first}\nfolder,Ordner\n".encode())
    assert list(terms.items()) == [tuple(first.split(",")), ("folder", "Ordner")]


def test_a_closing_markdown_fence_is_no_term(tmp_path):
    assert read(tmp_path, b"```csv\nen,de\nfolder,Ordner\n```\n") == {"folder": "Ordner"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"en,de\na,b\na,c\n", 'line 3 gives "a" a second translation'),
        (b"en,de\n,b\n", 'line 2 has no term for "b"'),
        (b"en,de\n", "holds no terms"),
    ],
)
def test_mistakes_name_their_line(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a folder, a Mail Folder", "a Ordner, a Postfach"),
        ("OPEN THE FOLDER", "OPEN THE ORDNER"),
        ("it is IT", "it is EDV"),
        ("scaffolder {folder} <folder>", "scaffolder {folder} <folder>"),
        ("打开文件吧", "打开Datei吧"),
        (" Folder ", " Ordner "),
    ],
)
def test_terms_are_whole_words_outside_spans(translating_with, source, expected):
    translator = translating_with(lambda text, _: text)
    assert translator.translate([source], glossary=TERMS) == [expected]


def test_a_term_without_a_target_stays(translating_with):
    translator = translating_with(lambda text, _: text.replace("Word", "Wort").replace("word", "W"))
    assert translator.translate(["a word in Word"], glossary=TERMS) == ["a W in Word"]


@pytest.mark.parametrize("answer", ["des Ordners", "ein Unterordner"])
def test_the_models_own_form_of_a_term_is_kept(translating_with, answer):
    assert translating_with(lambda *_: answer).translate(["a folder"], glossary=TERMS) == [answer]


def test_no_model_can_lose_a_term_or_the_markup_round_it(translating_with):
    rng = random.Random(1)
    lines = [f"{random_line(rng)} a dog" for _ in range(200)]
    translator = translating_with(lambda text, _: mangled(text, rng))
    found = translator.translate(lines, glossary={"dog": "Köter"})
    assert [facts(line) for line in found] == [facts(line) for line in lines]
    assert all("Köter" in line for line in found)


def test_a_term_counts_only_where_it_is_aligned(translating_with, by_dictionary):
    align = by_dictionary({"autor": "author", "wagen": "car", "der": "the", "mag": "likes"})
    translator = translating_with(lambda *_: "Der Autor mag Wagen", align=align)
    found = translator.translate(["The author likes car"], glossary={"car": "Auto"})
    assert found == ["Der Autor mag Auto"]


def test_a_percent_sign_as_a_term_keeps_a_format_string_working(translating_with):
    translator = translating_with(lambda text, _: text.replace("of", "von"))
    plain, formatted = translator.translate(
        ["Six percent of it.", "Six percent of %s."], glossary={"percent": "%"}
    )
    assert (plain, formatted % "x") == ("Six % von it.", "Six % von x.")
