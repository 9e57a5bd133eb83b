"""Pairs written by the standard library in each format, and read back."""

import csv
import functools
import gzip
import io
import itertools
import json
import random
from xml.etree import ElementTree

import pytest

from tfm_paper import storage
from tfm_paper.data.corpus import find_corpus
from tfm_paper.settings import CorpusConfig

LANGUAGES = {"source_lang": "en", "target_lang": "de"}
WORDS = [
    *("the", "Haus", "Größe", "l'eau", "书", "上午", "مرحبا", "привет", "🙂", "e\u0301", "1.50"),
    *("null", "yes,", "no;", '"quoted"', '5"', "<b>", "&amp;", "a|b", "\\n", "#", "{}", "[1]"),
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
    "memory.tmx": tmx,
}
SAVINGS = {
    "clean": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "old Mac": lambda text: text.replace("\n", "\r").encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "gb18030": lambda text: text.encode("gb18030"),
}


def random_pairs(seed, count):
    rng = random.Random(seed)
    words = rng.sample(WORDS, rng.randint(3, len(WORDS)))
    sentences = [" ".join(rng.choices(words, k=rng.randint(1, 8))) for _ in range(2 * count)]
    return list(zip(sentences[::2], sentences[1::2], strict=True))


def save(write, pairs, name, saving):
    """Returns the flags that name the saved pairs."""
    texts = FORMATS[name](pairs)
    paths = [write(f"{i}-{name}", SAVINGS[saving](text)) for i, text in enumerate(texts)]
    names = ["train_source", "train_target"] if paths[1:] else ["train_file"]
    encoding = saving if saving == "gb18030" else ""
    return dict(zip(names, paths, strict=True)) | LANGUAGES | {"encoding": encoding}


@pytest.mark.parametrize("name", FORMATS)
def test_random_pairs_come_back(write, name):
    for seed in range(42):
        pairs, saving = random_pairs(seed, 5 + seed % 40), list(SAVINGS)[seed % len(SAVINGS)]
        corpus = find_corpus(CorpusConfig(**save(write, pairs, name, saving)))
        assert [pair[:2] for pair in corpus.train.read()] == pairs, (seed, saving)


@pytest.mark.parametrize("name", ["busy.csv", "array.json", "plain.jsonl", "memory.tmx"])
def test_a_file_of_many_blocks_comes_back(write, name):
    pairs = random_pairs(0, 8_000)
    corpus = find_corpus(CorpusConfig(**save(write, pairs, name, "Windows")))
    assert [pair[:2] for pair in corpus.train.read()] == pairs


def test_every_format_and_every_saving_gives_the_same_vocabulary_and_ids(write, prepared, run):
    pairs, results = random_pairs(5, 60), set()
    for name, saving in zip(FORMATS, itertools.cycle(SAVINGS)):
        data = prepared(**save(write, pairs, name, saving))
        results.add((storage.read(run.vocabulary), data.fingerprint, tuple(data.valid)))
    assert len(results) == 1
