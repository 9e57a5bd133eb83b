"""Pairs written by other code in each format, and read back."""

import csv
import functools
import gzip
import html
import io
import json
import random
import unicodedata
from xml.etree import ElementTree

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from tfm_paper.config.settings import CorpusConfig
from tfm_paper.data.corpus import find_corpus
from tfm_paper.storage import files

LANGUAGES = {"source_lang": "en", "target_lang": "de"}
WORDS = [
    *("the", "Haus", "Größe", "l'eau", "书", "上午", "مرحبا", "привет", "🙂", "e\u0301", "1.50"),
    *("true", "yes,", "no;", '"quoted"', '5"', "<b>", "&amp;", "a|b", "\\n", "#", "{}", "[1]"),
]


def aligned(pairs):
    return ["".join(f"{text}\n" for text in side) for side in zip(*pairs, strict=True)]


def plain_tsv(pairs, header=()):
    return ["".join("\t".join(row) + "\n" for row in [*header, *pairs])]


def tatoeba(pairs):
    return plain_tsv([(*pair, f"CC-BY 2.0 (France) #{i}") for i, pair in enumerate(pairs)])


def sheet(pairs, header=(), **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n", **dialect).writerows([*header, *pairs])
    return [buffer.getvalue()]


def busy_sheet(pairs):
    rows = [(i, de, en, "checked, twice") for i, (en, de) in enumerate(pairs)]
    top = [("Our glossary", "", "", ""), ("",) * 4, ("ID", "German", "ENGLISH", "Note")]
    return sheet([*rows[:2], ("",) * 4, *rows[2:], ()], top, delimiter=";")


def json_lines(pairs, **options):
    records = [{"id": i, "translation": {"de": de, "en": en}} for i, (en, de) in enumerate(pairs)]
    return ["".join(json.dumps(record, **options) + "\n" for record in records)]


def json_array(pairs, **options):
    return [json.dumps([{"de": de, "en": en} for en, de in pairs], **options)]


def tmx(pairs):
    root = ElementTree.Element("tmx", version="1.4")
    body = ElementTree.SubElement(root, "body")
    for en, de in pairs:
        unit = ElementTree.SubElement(body, "tu")
        for language, text in (("DE-de", de), ("fr", "autre"), ("en-US", en)):
            variant = ElementTree.SubElement(unit, "tuv", {"xml:lang": language})
            ElementTree.SubElement(variant, "seg").text = text
    ElementTree.indent(root)
    return [ElementTree.tostring(root, "utf-8", xml_declaration=True).decode()]


def xliff(pairs, version):
    root = ElementTree.Element("xliff", version=version, srcLang="en", trgLang="de")
    file = ElementTree.SubElement(root, "file")
    if version == "1.2":
        root.attrib, file.attrib = {}, {"source-language": "en-US", "target-language": "de-DE"}
        file = ElementTree.SubElement(file, "body")
    for pair in pairs:
        unit = ElementTree.SubElement(file, "trans-unit" if version == "1.2" else "unit")
        unit = unit if version == "1.2" else ElementTree.SubElement(unit, "segment")
        for side, text in zip(("source", "target"), pair, strict=True):
            ElementTree.SubElement(unit, side).text = text
    ElementTree.indent(root)
    return [ElementTree.tostring(root, "unicode")]


def po(pairs):
    quoted = functools.partial(json.dumps, ensure_ascii=False)  # PO has the same escapes.
    entries = [("", "Language: de\n"), *pairs]
    return ["".join(f"msgid {quoted(en)}\nmsgstr {quoted(de)}\n\n" for en, de in entries)]


def segments(texts):
    return "".join(f'<seg id="{i}">{html.escape(text)}</seg>\n' for i, text in enumerate(texts, 1))


def sgml(pairs):
    sides = zip(("srcset", "refset"), zip(*pairs, strict=True), strict=True)
    return [f"<{tag}>\n<doc>\n{segments(texts)}</doc>\n</{tag}>\n" for tag, texts in sides]


def wmt(pairs):
    en, de = map(segments, zip(*pairs, strict=True))
    return [f'<dataset><doc><src lang="en">{en}</src><ref lang="de">{de}</ref></doc></dataset>']


def workbook(pairs):
    book = openpyxl.Workbook()
    for row in [("No.", "German", "English"), *((i, de, en) for i, (en, de) in enumerate(pairs))]:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return [file.getvalue()]


def parquet(pairs):
    rows = [{"id": str(i), "translation": {"de": de, "en": en}} for i, (en, de) in enumerate(pairs)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file := io.BytesIO())
    return [file.getvalue()]


HEADER = [("en", "de")]
FORMATS = {
    "aligned.txt": aligned,
    "plain.tsv": plain_tsv,
    "header.tsv": functools.partial(plain_tsv, header=HEADER),
    "tatoeba.txt": tatoeba,
    "export.tsv": functools.partial(sheet, delimiter="\t"),
    "quoted.tsv": functools.partial(sheet, header=HEADER, delimiter="\t", quoting=csv.QUOTE_ALL),
    "plain.csv": sheet,
    "header.csv": functools.partial(sheet, header=HEADER),
    "quoted.csv": functools.partial(sheet, quoting=csv.QUOTE_ALL),
    "semicolons.csv": functools.partial(sheet, delimiter=";"),
    "busy.csv": busy_sheet,
    "escaped.jsonl": json_lines,
    "plain.jsonl": functools.partial(json_lines, ensure_ascii=False),
    "indented.json": functools.partial(json_lines, indent=2),
    "array.json": json_array,
    "indented-array.json": functools.partial(json_array, indent=2),
    "wrapped.json": lambda pairs: [f'{{"n": 1, "data": {json_array(pairs, indent=1)[0]}, "x": 2}}'],
    "memory.tmx": tmx,
    "1.xlf": functools.partial(xliff, version="1.2"),
    "2.xlf": functools.partial(xliff, version="2.0"),
    "de.po": po,
    "test.sgm": sgml,
    "test.xml": wmt,
    "book.xlsx": workbook,
    "hub.parquet": parquet,
}
SAVINGS = {
    "clean": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "gb18030": lambda text: text.encode("gb18030"),
}


def random_pairs(seed, count):
    rng = random.Random(seed)
    words = rng.sample(WORDS, rng.randint(3, len(WORDS)))
    sentences = [" ".join(rng.choices(words, k=rng.randint(1, 8))) for _ in range(2 * count)]
    return list(zip(sentences[::2], sentences[1::2], strict=True))


def composed(pairs):
    return [tuple(unicodedata.normalize("NFC", text) for text in pair) for pair in pairs]


def save(write, pairs, name, saving):
    """Returns the flags that name the saved pairs."""
    files = [f if isinstance(f, bytes) else SAVINGS[saving](f) for f in FORMATS[name](pairs)]
    paths = [write(f"{i}-{name}", content) for i, content in enumerate(files)]
    names = ["train_source", "train_target"] if paths[1:] else ["train_file"]
    encoding = saving if saving == "gb18030" else ""
    return dict(zip(names, paths, strict=True)) | LANGUAGES | {"encoding": encoding}


@pytest.mark.parametrize("name", FORMATS)
def test_random_pairs_come_back(write, name):
    for seed in range(18):
        pairs, saving = random_pairs(seed, 5 + 2 * seed), list(SAVINGS)[seed % len(SAVINGS)]
        corpus = find_corpus(CorpusConfig(**save(write, pairs, name, saving)))
        assert [pair[:2] for pair in corpus.train[0].read()] == composed(pairs), (seed, saving)


@pytest.mark.parametrize(
    "name", ["busy.csv", "wrapped.json", "plain.jsonl", "memory.tmx", "hub.parquet"]
)
def test_a_file_of_many_blocks_comes_back(write, name):
    pairs = random_pairs(0, 8_000)
    corpus = find_corpus(CorpusConfig(**save(write, pairs, name, "Windows")))
    assert [pair[:2] for pair in corpus.train[0].read()] == composed(pairs)


@pytest.mark.parametrize("seed", [5, 6])
def test_every_format_and_saving_gives_the_same_vocabulary_and_ids(write, prepared, run, seed):
    pairs, results, rng = random_pairs(seed, 60), set(), random.Random(seed)
    for name in FORMATS:
        data = prepared(**save(write, pairs, name, rng.choice(list(SAVINGS))))
        results.add((files.read(run.vocabulary), data.fingerprint, tuple(data.valid)))
    assert len(results) == 1
