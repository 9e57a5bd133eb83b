"""Which rows of a table are pairs, and which of its columns."""

import random

import pytest

from tfm_paper.data.pairs import Reading
from tfm_paper.data.readers import open_pairs
from tfm_paper.data.readers.aligned import open_aligned
from tfm_paper.errors import UserError

PAIRS = [
    ("The bridge is closed.", "Le pont est fermé."),
    ("Who took my pen?", "Qui a pris mon stylo ?"),
    ("We sing on Fridays.", "Nous chantons le vendredi."),
    ("Her cat sleeps a lot.", "Son chat dort beaucoup."),
    ("It may snow tonight.", "Il peut neiger ce soir."),
    ("Turn left here!", "Tourne à gauche ici !"),
]
TERMS = [("file", "fichier"), ("save as", "enregistrer sous"), ("tab", "onglet"), ("cut", "couper")]
UNENDED = [(en[:-1], fr[:-1].strip()) for en, fr in PAIRS]
REVERSED = [(fr, en) for en, fr in PAIRS]
COMMENTS = [
    "The reviewer thinks that this one is fine.",
    "Please check it.",
    "This was taken from the old course book.",
    "It sounds rather formal to me.",
    "We should ask a native speaker about it.",
    "Nothing to add.",
]
EN_FR = {"source_lang": "en", "target_lang": "fr"}


def table(*rows, separator="\t"):
    return "".join(separator.join(row) + "\n" for row in rows)


def beside(form, pairs=PAIRS):
    """Makes each pair a row like `form`, in which {0} and {1} are its sides and {i} counts."""
    kinds = ["law", "news", "law", "web", "news", "law"]
    rows = (form.format(*pair, i=i, kind=kinds[i]) for i, pair in enumerate(pairs))
    return "".join(f"{row}\n" for row in rows)


@pytest.mark.parametrize(
    "header",
    [
        "French|English",
        "Français|Anglais",
        "fra_Latn|eng_Latn",
        "sentence_fra_Latn|sentence_eng_Latn",
        "French words/sentences|English words/sentences",
        "french_sentence|english_sentence",
        "FrenchText|EnglishText",
        "French version|English version",
        "Text (FR)|Text (EN)",
        "fr (reviewed)|en (reviewed)",
        "fr_clean|en_clean",
        "Canadian French|English (UK)",
        "法语|英语",
        "# fr|en",
        "fr1|en1",
    ],
)
def test_a_header_of_languages_decides_the_direction(write, read, header):
    content = table(header.split("|"), *(pair[::-1] for pair in PAIRS))
    assert read("a.tsv", content, **EN_FR) == PAIRS
    assert read("a.tsv", content, target_lang="French") == PAIRS
    assert open_pairs(write("a.tsv", content), Reading()).languages == ("fr", "en")


@pytest.mark.parametrize(
    ("header", "form", "languages"),
    [
        ("Source Text|Target Text", "{0}|{1}", ("", "")),
        ("Translation|Original", "{1}|{0}", ("", "")),
        ("Target (French)|Source (English)", "{1}|{0}", ("en", "fr")),
        ("text|translation|comment", "{0}|{1}|Checked on day {i}.", ("", "")),
        ("English|Translation", "{0}|{1}", ("en", "")),
        ("Übersetzung|Original", "{1}|{0}", ("", "")),
        ("译文|原文", "{1}|{0}", ("", "")),
        ("reference|inputs", "{1}|{0}", ("", "")),
        ("source|original_target|target", "{0}|{0}|{1}", ("", "")),
        ("src_lang|tgt_lang|src|tgt", "en|fr|{0}|{1}", ("", "")),
        ("question|answer", "{0}|{1}", ("", "")),
        ("sentence1|sentence2", "{0}|{1}", ("", "")),
        ("source|english_sentence|french_sentence", "{kind}|{0}|{1}", ("en", "fr")),
        ("source|text|translation", "{kind}|{0}|{1}", ("", "")),
        ("source|English|French", "From page {i} of our book.|{0}|{1}", ("en", "fr")),
        ("en_id|fr_id|en|fr", "{i}|{i}|{0}|{1}", ("en", "fr")),
        ("url_en|url_fr|text_en|text_fr", "http://a/{i}|http://b/{i}|{0}|{1}", ("en", "fr")),
        ("en|en_comment|fr", "{0}|Sounds odd {i}.|{1}", ("en", "fr")),
        ("id|text_a|text_b", "{i}|{0}|{1}", ("", "")),
        ("en|id", "{0}|{1}", ("en", "id")),
        ("source|mt", "{0}|{1}", ("", "")),
        ("en-US|en-GB", "{0}|{1}", ("en-US", "en-GB")),
        ("en|zh_TW", "{0}|{1}", ("en", "zh-Hant")),
    ],
)
@pytest.mark.parametrize("separator", "\t,;")
def test_a_header_is_no_pair_and_gives_the_languages(write, header, form, languages, separator):
    path = write("a.csv", f"{header}\n{beside(form)}".replace("|", separator))
    for reading in Reading(), Reading(*languages):  # As the run then reads it again.
        file = open_pairs(path, reading)
        assert ([pair[:2] for pair in file.pairs], file.languages) == (PAIRS, languages)


@pytest.mark.parametrize(
    "form",
    [
        "{i}|{0}|{1}",
        "1{i}7|{0}|3{i}|{1}",
        "-0.{i}5|{0}|{1}",
        "9{i}%|{0}|{1}",
        "2031-01-0{i} 10:00|{0}|{1}",
        "talk7_{i}|{0}|{1}",
        "Line {i}|{0}|{1}",
        "GEN 1:{i}|{0}|{1}",
        "00:0{i} --> 00:1{i}|{0}|{1}",
        "March 1{i}, 2031|{0}|{1}",
        "menu.{kind}.x{i}|{0}|{1}",
        "minutes|{0}|{1}",
        "Acme Corp.|{0}|{1}",
        "The Council's minutes of last year|{0}|{1}",
        "{kind}|{0}|{1}",
        "{0}|{kind}|{1}",
        "en|fr|{0}|{1}",
        "page{i}.en|page{i}.fr|{0}|{1}",
        "https://a.example/en/{i}|{0}|https://a.example/fr/{i}|{1}",
        "{i}|{0}|{1}|CC-BY 2.0 (France) #{i}",
    ],
)
@pytest.mark.parametrize("flags", [{}, EN_FR], ids=["", "en-fr"])
def test_numbers_ids_labels_and_addresses_are_no_language(read, form, flags):
    assert read("a.tsv", beside(form.replace("|", "\t")), **flags) == PAIRS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (beside("{i}|{0}"), "Column 1 holds numbers"),
        (beside("{0}|0.{i}"), "Column 2 holds numbers"),
        (beside("00:0{i} --> 00:1{i}|{0}"), "Column 1 holds numbers"),
        (beside("s{i}|{0}"), "Column 1 holds ids"),
        (beside("{0}|{kind}"), "Column 2 holds labels"),
        ("id|en\n" + beside("{i}|{0}"), "Column 1 holds numbers"),
        ("source|French\n" + beside("{kind}|{1}"), "Column 1 holds labels"),
        (beside("en|fr|{0}|{1}") + beside("fr|en|{1}|{0}"), "several languages or directions"),
        (beside("www.a.example/{i}|www.b.example/{i}"), "Column 1 holds addresses"),
        (table(*((w, *p) for w, p in zip("abcdef", PAIRS, strict=True))), "ambiguous: it has"),
        ("en|fr|de\n" + beside("{0}|{1}|{0}"), "ambiguous: .*--source_lang"),
        (table(*PAIRS[:2], ("fr", "en"), *PAIRS[2:]), "ambiguous: line 3 is a header"),
        (table(("Our terms", "new"), (), *TERMS), "ambiguous: line 1 could be a title or a pair"),
    ],
    ids=lambda value: value[:25],
)
def test_an_ambiguous_table_is_refused_with_a_way_out(read, content, message):
    with pytest.raises(UserError, match=f"a.tsv.*{message}"):
        read("a.tsv", content.replace("|", "\t"))


@pytest.mark.parametrize(
    "content",
    [
        beside("fra\teng\t{1}\t{0}"),
        '"fr"\t"en"\n' + beside('"{i}"\t"{1}"\t"{0}"'),  # As R writes it.
        beside('{{"a": {{"lang": "fr", "text": "{1}"}}, "b": {{"lang": "en", "text": "{0}"}}}}'),
        '{"values": [["fr", "en"], ' + beside('["{1}", "{0}"],') + "[]]}",
        '{"columns": ["fr", "en"], "index": [0], "data": [' + beside('["{1}", "{0}"],') + "[]]}",
    ],
    ids=["in each row", "R", "in each record", "Sheets", "pandas"],
)
def test_languages_are_found_where_programs_put_them(read, content):
    assert read("a.txt", content, **EN_FR) == PAIRS


def test_two_columns_of_the_one_language_are_refused(read):
    with pytest.raises(UserError, match="could each be the same side"):
        read("a.tsv", table(("English", "English translation"), *PAIRS), target_lang="en")


def test_columns_has_the_last_word(read, caplog):
    assert read("a.tsv", beside("{i}\t{0}"), columns="2,1")[0] == (PAIRS[0][0], "0")
    assert read("a.tsv", table(("fr", "en"), *PAIRS), columns="1,2", **EN_FR) == PAIRS
    assert "has --source_lang=en. Check --columns" in caplog.text


@pytest.mark.parametrize(
    "top",
    [
        "Travel phrases, revised\n\n",
        "Travel phrases\nMade by us, for you\n,\n",
        "Travel phrases.\n\n",
        "Exported today, so do not edit.\n\n",
        "Export\n\nTravel phrases, revised\n\n",
        "Travel phrases, revised\nEnglish,French\n",
        "Travel phrases, revised\nsource,target\n",
        "Travel phrases\nAuthor:,Us\nDate,2031-01-01\n\nen,fr\n\n",
    ],
)
def test_a_title_is_left_out_with_a_warning(read, caplog, top):
    assert read("a.csv", top + table(*PAIRS, separator=",")) == PAIRS
    assert "line 1 is left out as a title" in caplog.text


@pytest.mark.parametrize("rest", [PAIRS, TERMS, UNENDED])
@pytest.mark.parametrize(
    "pair",
    [
        *[("Hello", "Bonjour"), ("Resumption of the session", "Reprise de la session")],
        *[("English", "anglais"), ("source", "source"), ("2031", "2031"), ("to be", "de la")],
        *[("French fries", "frites"), ("No.", "Non."), ("Page 2", "p. 2")],
    ],
)
def test_a_first_pair_is_no_header_and_no_title(read, pair, rest):
    assert read("a.tsv", table(pair, *rest), **EN_FR) == [pair, *rest]


@pytest.mark.parametrize("rest", [PAIRS, TERMS, UNENDED])
@pytest.mark.parametrize("place", [1, 3])
def test_labels_among_pairs_are_a_pair(read, rest, place):
    pairs = [*rest[:place], ("original", "translation"), *rest[place:]]
    assert read("a.tsv", table(*pairs), **EN_FR) == pairs


@pytest.mark.parametrize(
    "labels",
    [("Vorher", "Nachher"), ("English", "Frnch"), ("foo_a", "foo_b"), ("Text to translate", "New")],
)
def test_custom_labels_are_a_pair_with_a_warning_until_columns_names_them(read, caplog, labels):
    assert read("a.tsv", table(labels, *PAIRS)) == [labels, *PAIRS]
    assert "line 1 is read as a pair. If it is a header" in caplog.text
    assert read("a.tsv", table(labels, *PAIRS), columns=",".join(labels).lower()) == PAIRS


@pytest.mark.parametrize("seed", range(20))
def test_blank_lines_anywhere_lose_no_sentence(read, seed):
    rng = random.Random(seed)
    rows = [row for pair in PAIRS for row in [(), pair][rng.random() < 0.7 :]]
    assert read("a.tsv", table(*rows)) == PAIRS


def test_a_joined_file_may_have_its_columns_in_another_order(read):
    turned = [pair[::-1] for pair in PAIRS[3:]]
    assert read("a.tsv", table(("en", "fr"), *PAIRS[:3], ("fr", "en"), *turned)) == PAIRS


@pytest.mark.parametrize(
    "pairs",
    [
        [("iPhone", "iPhone"), ("MP3", "MP3")],
        [("GitHub", ""), ("GitLab", "")],
        [("color", "couleur"), ("colour", "couleur"), ("hue", "couleur")],
        [(f"Say it {i} times.", "la la la") for i in range(9)],
        [("1 2 3", "3 2 1"), ("4 5", "5 4")],
        [("Go.", "Va !"), ("Go.", "Marche."), ("Go.", "En route !")],
    ],
)
def test_terms_and_toy_tasks_are_text(read, pairs):
    assert read("a.tsv", pairs) == read("b.tsv", table(("en", "fr"), *pairs)) == pairs


@pytest.mark.parametrize("nothing", ["__NULL__", "NULL", "nan", "None", "\\N", "#N/A"])
def test_a_marker_for_no_text_is_an_empty_side(read, nothing):
    pairs = [*PAIRS, ("It is late.", nothing), ("zero", "null"), ("N/A", "s.o.")]
    assert read("a.tsv", pairs)[len(PAIRS) :] == [("It is late.", ""), *pairs[-2:]]


@pytest.mark.parametrize(
    "text",
    [
        "Le pont est ferme\u0301.",
        "Le\xa0pont\u202f est fermé.",
        "Le\u200b pont est fer\xadmé.",
        "Le\vpont\u2028est fermé.\ufeff",
    ],
)
def test_text_that_looks_the_same_is_the_same(read, text):
    assert read("a.tsv", [(PAIRS[0][0], text)]) == PAIRS[:1]


def test_joiners_stay_since_they_change_how_text_looks(read):
    pairs = [("I go 👩\u200d🚀", "می\u200cروم")]
    assert read("a.tsv", pairs) == pairs


@pytest.mark.parametrize("flags", [EN_FR, {"source_lang": "English"}, {"target_lang": "fr"}])
def test_a_reversed_table_is_read_by_its_languages(read, caplog, flags):
    assert read("a.tsv", PAIRS, **flags) == PAIRS
    assert not caplog.text
    assert read("b.tsv", REVERSED, **flags) == PAIRS
    assert "column 2 is the source and column 1 is the target" in caplog.text


def test_a_reversed_second_corpus_is_read_by_its_languages(write, prepared):
    first = write("a.tsv", [("English", "French"), *PAIRS])
    second = write("b.tsv", [(f"Oui. {fr}", f"Yes. {en}") for en, fr in PAIRS])
    report = prepared(train_file=(first, second)).report
    assert report.corpora[1].first_pair == [f"Yes. {PAIRS[0][0]}", f"Oui. {PAIRS[0][1]}"]


def test_reversed_aligned_files_are_refused(write):
    english = write("a.en", "\n".join(en for en, _ in PAIRS))
    french = write("a.fr", "\n".join(fr for _, fr in PAIRS))
    assert [pair[:2] for pair in open_aligned(english, french, Reading("en", "fr")).pairs] == PAIRS
    with pytest.raises(UserError, match=r"a\.fr and .*a\.en are the wrong way round"):
        open_aligned(french, english, Reading("en", "fr"))


def test_one_known_language_is_enough_to_find_the_direction(read):
    assert read("a.tsv", REVERSED, source_lang="en", target_lang="Kimbundu") == PAIRS


@pytest.mark.parametrize(
    ("rows", "flags", "expected"),
    [
        (REVERSED, {}, REVERSED),
        (REVERSED, EN_FR | {"columns": "1,2"}, REVERSED),
        ([("en", "fr"), *REVERSED], EN_FR, REVERSED),
        ([("source", "target"), *REVERSED], EN_FR, REVERSED),
        (REVERSED, {"source_lang": "en", "target_lang": "de"}, REVERSED),
        (REVERSED, {"source_lang": "noisy", "target_lang": "clean"}, REVERSED),
        (REVERSED[:1], EN_FR, REVERSED[:1]),
    ],
    ids=["no flags", "columns", "languages", "sides", "half a match", "no language", "too short"],
)
def test_the_identifier_overrules_only_the_order_and_only_when_sure(read, rows, flags, expected):
    assert read("a.tsv", rows, **flags) == expected


@pytest.mark.parametrize("flags", [{}, EN_FR], ids=["", "en-fr"])
@pytest.mark.parametrize("place", [1, 2])
def test_a_column_of_comments_is_not_the_target(read, flags, place):
    rows = [list(pair) for pair in PAIRS]
    for row, comment in zip(rows, COMMENTS, strict=True):
        row.insert(place, comment)
    assert read("a.tsv", table(*rows), **flags) == PAIRS


def test_three_columns_that_cannot_be_identified_get_a_warning(read, caplog):
    assert read("a.tsv", "Go on.\tOdd.\tAllez.\n", **EN_FR) == [("Go on.", "Odd.")]
    assert "column 1 is the source and column 2 is the target" in caplog.text


@pytest.mark.parametrize("place", [0, 1, 2])
def test_comments_in_the_language_of_a_side_are_told_by_their_lengths(read, place):
    rng = random.Random(0)
    groups = [rng.choices(PAIRS, k=rng.randint(1, 4)) for _ in range(30)]
    pairs = [tuple(map(" ".join, zip(*group, strict=True))) for group in groups]
    rows = [[*pair[:place], rng.choice(COMMENTS), *pair[place:]] for pair in pairs]
    assert read("a.tsv", table(*rows), **EN_FR) == pairs


@pytest.mark.parametrize("first", [("score", "Note"), ("sentence", "phrase"), ("to", "zu")])
@pytest.mark.parametrize("flags", [{}, EN_FR], ids=["", "en-fr"])
def test_a_first_pair_that_resembles_a_header_is_kept(read, first, flags):
    assert read("a.csv", table(first, *PAIRS, separator=","), **flags) == [first, *PAIRS]


def test_language_codes_that_nothing_confirms_are_a_header_with_a_warning(read, caplog):
    assert read("a.tsv", table(("en", "fr"), *PAIRS)) == PAIRS
    assert not caplog.text
    assert read("b.tsv", table(("to", "zu"), *TERMS)) == TERMS
    assert 'line 1 is taken as a header: "to zu"' in caplog.text


def test_a_header_of_other_languages_than_the_runs_is_refused(read):
    with pytest.raises(UserError, match="--source_lang=de"):
        read("a.tsv", table(("en", "fr"), *PAIRS), source_lang="de", target_lang="es")


@pytest.mark.parametrize("opening", ["", "```\n", "Here it is:\n```csv\n"])
@pytest.mark.parametrize("header", [(), ("en", "fr")])
@pytest.mark.parametrize("separator", "\t,")
def test_a_markdown_fence_is_no_row(read, opening, header, separator):
    rows = [header, *PAIRS] if header else PAIRS
    assert read("a.txt", opening + table(*rows, separator=separator) + "```\n") == PAIRS


def test_a_markdown_table_is_read(read):
    assert read("a.txt", "| en | fr |\n|:--|---|\n" + beside("| {0} | {1} |")) == PAIRS
