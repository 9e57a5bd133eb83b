"""A converted run is an ordinary run, but for its tokenizer."""

import json
import random
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.ids import BOS, EOS, UNK
from tests.pretrained import marian_in_numpy
from tfm_paper import Translator, explain
from tfm_paper.export.ctranslate2 import export_ctranslate2
from tfm_paper.export.keras_file import export_keras
from tfm_paper.inference.engines.saved_model import SavedModelEngine
from tfm_paper.inference.lines import Line
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.text.tokenizer import Tokenizer
from tfm_paper.text.vocabulary_archive import pack
from trainers.convert import convert

TEXTS = [
    ">>deu<< the dog sees",
    ">>nld<<the dog sees",
    "a ☃ dog",
    ">>deu<<",
    ">>nld<< " + "a old " * 30,
]


@pytest.fixture(scope="module")
def run(published, tmp_path_factory):
    """Made by the command, which also exports."""
    convert(
        {"pretrained": str(published), "model_dir": (folder := str(tmp_path_factory.mktemp("run")))}
    )
    return TrainedRun.open(folder)


@pytest.fixture(scope="module")
def translator(run):
    return Translator.load(run.folder.path, engine="tensorflow")


def test_pieces_are_marians_in_python_and_in_the_graph(converted, published):
    rng, tokenizer = random.Random(0), converted.tokenizer
    marian, graph = marian_in_numpy.Marian(published), tokenizer.in_graph()
    bits = ["the ", "dog", " Hund", "☃", "ﬁ", "\u00a0", "\u200b", "  ", "</s>", "ｄｏｇ", "▁"]
    texts = [
        rng.choice(["", "", ">>deu<<", ">>nld<< "]) + "".join(rng.choices(bits, k=rng.randrange(6)))
        for _ in range(200)
    ]
    for target, side in enumerate(("source", "target")):
        ids = tokenizer.encode_batch(texts, bool(target))
        assert ids == [tokenizer.encode(text, bool(target)) for text in texts]
        theirs = [[tokenizer.marian.original_ids[i] for i in row] for row in ids]
        assert theirs == [marian.ids(text, side) for text in texts]
    in_graph = tf.concat(graph.encode(tf.constant(texts)), 1)
    assert [[*own, EOS] for own in in_graph.to_list()] == tokenizer.encode_batch(texts)

    written = [[i for i in own if i > EOS] for own in ids]
    decoded = [
        text.decode() for text in graph.decode(tf.ragged.constant(written, tf.int32)).numpy()
    ]
    assert decoded == [tokenizer.decode(own) for own in written]
    assert decoded == [
        "".join(tokenizer.to_pieces(own)).replace("▁", " ").lstrip() for own in written
    ]


def test_a_typographic_mark_is_read_as_ascii_only_where_the_vocabulary_lacks_it(tmp_path):
    marian_in_numpy.write_tokenizer(tmp_path, [("don't «see» a-b.", "geht's „a-b.")] * 9, 40)
    tokenizer = Tokenizer(pack({path.name: path.read_bytes() for path in tmp_path.iterdir()}))
    source = tokenizer.encode("don’t «see» a–b。")
    assert tokenizer.decode(source) == "don't «see» a-b."
    assert tokenizer.in_graph().encode(["don’t «see» a–b。"])[1].to_list() == [source[:-1]]
    assert tokenizer.decode(tokenizer.encode("geht’s „a–b", target=True)) == "geht's „a-b"


def test_a_tag_that_the_model_lacks_is_text(converted):
    ids = converted.tokenizer.encode(">>dog<< sees")
    assert UNK in ids and "dog" in converted.tokenizer.decode(ids)


def test_odd_pieces_keep_their_ids(converted):
    files = converted.tokenizer.marian.files
    table = json.loads(files["vocab.json"])
    table |= {piece: len(table) + i for i, piece in enumerate(["<s>", "", "a\0b"])}
    tokenizer = Tokenizer(pack(files | {"vocab.json": json.dumps(table).encode()}))
    assert len(set(tokenizer.pieces)) == len(table) + 1
    assert tokenizer.marian.original_ids[-3:] == list(table.values())[-3:]


def test_every_engine_translates_alike_with_the_tag_on_each_part(run, translator):
    graph = translator._engine
    found = graph(TEXTS)
    served = SavedModelEngine(f"{run.folder.export}/1", run.config.d_model)
    expected = [[(h.text, pytest.approx(h.score, abs=1e-4))] for (h,) in found]
    assert served.translate_sentences(TEXTS) == expected
    with_tags, with_snowman = served(TEXTS[:2]), served(TEXTS[2:3])
    assert with_tags == expected[:2] and "☃" in with_snowman[0][0].text
    assert len(served.tokenizer.encode("the dog")) == len(run.tokenizer.encode("the dog"))
    line = Line.split(" >>nld<< A dog. The dog.", served.tokenizer, "en", split=True, protect=True)
    assert line.sentences == [">>nld<<A dog.", ">>nld<<The dog."]

    export_ctranslate2(run)
    other = Translator.load(run.folder.path, engine="ctranslate2")._engine
    parts, _ = graph._encode(tf.constant(TEXTS[-1:]))
    pieces = [run.tokenizer.to_pieces(part[:-1]) for part in parts.to_list()]
    assert pieces == other._encode(TEXTS[-1].strip())
    assert len(pieces) > 1 and {part[0] for part in pieces} == {">>nld<<"}


def test_the_saved_model_has_no_python_op(run):
    assert b"PyFunc" not in Path(run.folder.export, "1/saved_model.pb").read_bytes()


def test_a_lines_tag_goes_before_each_sentence_and_a_missing_one_is_noted(translator, caplog):
    (both,), *each = translator.n_best(
        [">>nld<< The dog. A dog.", ">>nld<< The dog.", ">>nld<< A dog."], 1
    )
    assert both.score == pytest.approx(sum(h.score for (h,) in each), abs=1e-4)
    translator._warned_of_tags = False
    caplog.clear()
    translator.translate(["", ">>deu<< a dog", "a dog", "a dog"])
    assert (
        [m for m in caplog.messages if "Line 3" in m and ">>deu<< >>nld<<" in m]
        == caplog.messages
        != []
    )


def test_it_is_explained(run, translator, browser, tmp_path):
    inside = explain.explain(run.folder.path, TEXTS[0])
    assert [inside.translation] == translator.translate(TEXTS[:1])
    assert [len(inside.attention[kind].weights) for kind in ("encoder", "cross")] == [2, 1]

    inside.save(tmp_path / "page.html")
    browser.get_log("browser")
    browser.get((tmp_path / "page.html").as_uri())
    for kind, layers in (("encoder", 2), ("cross", 1)):
        browser.execute_script(f"document.querySelector('#kinds [value={kind}]').click()")
        browser.execute_script("[...document.querySelectorAll('#overview button')].at(-1).click()")
        assert len(browser.find_elements("css selector", "#layer option")) == layers
    about = browser.find_element("id", "model").text
    assert "2 encoder + 1 decoder layers" in about and "demo" not in about
    assert browser.get_log("browser") == []


def test_a_word_of_either_side_has_its_neighbours(converted, published, caplog):
    marian = marian_in_numpy.Marian(published)
    matrix = marian.w["model.shared.weight"][:-1]
    unit, pieces = matrix / np.linalg.norm(matrix, axis=1, keepdims=True), list(marian.table)
    for word in ("dog", "Hund"):
        ranked = (pieces[i] for i in np.argsort(-unit @ unit[marian.table[f"▁{word}"]])[1:])
        nearest = next(piece for piece in ranked if piece not in ("</s>", "<unk>", "▁"))
        assert explain.neighbours(converted.folder.path, word, 1)[0].piece == nearest
    assert len(explain.analogy(converted.folder.path, "Hund - dog + old")) == 10
    assert not caplog.messages


def test_the_keras_file_has_the_bias_and_the_tokenizer(run, translator):
    path = export_keras(run)
    tokenizer = Tokenizer(zipfile.ZipFile(path).read("vocab.model"))
    source, target = tokenizer.encode("a dog"), tokenizer.encode("ein Hund", target=True)
    logits = keras.saving.load_model(path)([np.array([source]), np.array([[BOS, *target[:-1]]])])
    total = keras.ops.log_softmax(logits[0]).numpy()[range(len(target)), target].sum()
    assert translator.score(["a dog"], ["ein Hund"]) == [(pytest.approx(total, abs=1e-4), 3)]
