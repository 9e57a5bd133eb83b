"""A language means the same, by any of its names, wherever it is asked for."""

import functools

import pytest

from tfm_paper import Config
from tfm_paper.inference.sentences import sentences_of
from tfm_paper.metrics import score
from tfm_paper.text.languages import joiner, language_code, script, warn_if_misspelt

NAMES = {
    "zh": "zh ZH-cn zh_Hant cmn zho chi cn Chinese mandarin 中文 汉语",
    "ja": "ja jp jpn_Jpan Japanese 日本語 日语 日文",
    "th": "th tha_Thai Thai",
    "de": "de DE de-AT deu ger deu_Latn German Deutsch allemand 德语 德文",
    "hi": "hi hin Hindi हिन्दी",
    "sw": "sw swa Swahili Kiswahili",
    "yo": "yo yor_Latn Yoruba Yorùbá",
    "fil": "tl fil Tagalog Filipino",
    "ceb": "ceb Cebuano",
    "kmb": "kmb_Latn Kimbundu",
}
SPELLINGS = [(code, name) for code, names in NAMES.items() for name in names.split()]


@pytest.fixture
def read(read):
    return functools.partial(read, "a.tsv")


@pytest.mark.parametrize(("code", "name"), SPELLINGS)
def test_every_spelling_means_the_same(read, code, name):
    assert language_code(name) == code
    assert read(f"{name}\ten\nb\ta\n", source_lang="English", target_lang=code) == [("a", "b")]
    assert read(f"{code}\ten\nb\ta\n", source_lang="en", target_lang=name) == [("a", "b")]
    assert read(f"en\t{name}\na\tb\n") == [("a", "b")]
    tokenizer = {"zh": "zh", "ja": "char", "th": "char"}.get(code, "13a")
    assert f"|tok:{tokenizer}|" in score(["a"], ["a"], name).signature
    assert joiner(name) == ("" if code in ("zh", "ja") else " ")


@pytest.mark.parametrize("name", NAMES["de"].split())
def test_sentences_are_split_by_the_rules_of_the_language(name):
    text = "Er kam am 3. Mai bzw. Anfang Juni."
    assert sentences_of(text, name) == [text] != sentences_of(text, "en")


def test_a_dataset_knows_english_by_name():
    assert Config(dataset="multi30k", target_lang="English").source_lang == "de"


@pytest.mark.parametrize("name", ["", "noisy", "English is hard", "source", "1", "de" * 500])
def test_other_words_are_no_language(name):
    assert language_code(name) == ""


def test_a_name_that_is_no_language_still_finds_its_column(read):
    flags = {"source_lang": "noisy", "target_lang": "clean"}
    assert read("clean\tnoisy\nb\ta\n", **flags) == [("a", "b")]


def test_a_column_of_ids_is_indonesian_only_on_request(read):
    assert read("id\ten\tde\nx\ta\tb\n") == [("a", "b")]
    assert read("en\tid\na\tb\n", source_lang="Indonesian", target_lang="en") == [("b", "a")]


def test_a_sentence_about_a_language_is_no_header(read):
    first = ("English is hard", "Englisch ist schwer")
    assert read("\t".join(first) + "\na\tb\n") == [first, ("a", "b")]


def test_a_name_that_is_not_utf_8_is_no_language():
    assert language_code("\udcff") == ""


@pytest.mark.parametrize(
    "name", ["zh-TW", "zh_HK", "zho_Hant", "Chinese (Traditional)", "Chinese (Taiwan)", "繁體中文"]
)
def test_a_script_has_many_names_too(read, name):
    assert (language_code(name), script(name)) == ("zh", "Hant")
    table = f"en\tSimplified Chinese\t{name}\na\t书\t書\n"
    assert read(table, source_lang="en", target_lang="zh-Hant") == [("a", "書")]
    assert read(table, source_lang="en", target_lang="zh-CN") == [("a", "书")]


@pytest.mark.parametrize(
    ("name", "meant"),
    [("Germn", "German"), ("chineese", "Chinese"), ("sp", "Spanish")]
    + [(name, None) for name in ("noisy", "plain", "modern", "formal", "de", "\udcff")],
)
def test_a_name_that_is_close_to_a_language_gets_a_warning(caplog, name, meant):
    warn_if_misspelt("--source_lang", name)
    assert f"Did you mean {meant}?" in caplog.text if meant else not caplog.text


@pytest.mark.parametrize(
    ("text", "tokenizer"),
    [
        ("今天下雨", "zh"),
        ("雨が降る", "char"),
        ("ฝนตก", "char"),
        ("ភ្លៀង", "char"),
        ("비가 온다", "13a"),
    ],
)
@pytest.mark.parametrize("name", ["", "clean"])
def test_without_a_language_the_script_chooses_the_tokenizer(text, tokenizer, name):
    assert f"|tok:{tokenizer}|" in score([text], [text], name).signature


def test_bokmal_is_norwegian(read):
    assert read("nob\ten\nb\ta\n", source_lang="en", target_lang="Norwegian") == [("a", "b")]
