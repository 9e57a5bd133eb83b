"""A language means the same, by any of its names, wherever it is asked for."""

import pytest

from tfm_paper import Config
from tfm_paper.data.formats import read_pairs
from tfm_paper.inference.sentences import sentences_of
from tfm_paper.languages import joiner, language_code
from tfm_paper.metrics import score
from tfm_paper.settings import CorpusConfig

NAMES = {
    "zh": "zh ZH-cn zh_Hant cmn zho chi cn Chinese mandarin 中文 汉语",
    "ja": "ja jp jpn_Jpan Japanese 日本語 日语 日文",
    "th": "th tha_Thai Thai",
    "de": "de DE de-AT deu ger deu_Latn German Deutsch allemand 德语 德文",
    "hi": "hi hin Hindi हिन्दी",
    "sw": "sw swa Swahili Kiswahili",
}
SPELLINGS = [(code, name) for code, names in NAMES.items() for name in names.split()]


@pytest.fixture
def read(write):
    return lambda text, **flags: [
        pair[:2] for pair in read_pairs(write("a.tsv", text), CorpusConfig(**flags))
    ]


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
