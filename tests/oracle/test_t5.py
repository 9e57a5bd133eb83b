"""The published t5-small, which is downloaded by name, against transformers."""

import itertools

import keras
import numpy as np
import pytest

import tfm_paper
from benchmarks.peers.transformers_model import TransformersModel
from tfm_paper import Config, Translator
from tfm_paper.export.huggingface import export_huggingface
from tfm_paper.inference.engines.saved_model import SavedModelEngine
from tfm_paper.runs.trained_run import TrainedRun

NAME = "google-t5/t5-small"
GREEDY = {"beam_size": 1, "stop_loops": False, "protect": False}  # As transformers searches.
SUBJECTS = ["The committee", "A local court", "Three banks in Paris", "Nobody"]
CLAUSES = [
    "postponed its vote until Thursday.",
    "said that prices had risen by 4.2% since 2019, far more than expected.",
    "warned of floods, and asked why the bridge was still closed.",
]
SOURCES = [" ".join(parts) for parts in itertools.product(SUBJECTS, CLAUSES)]
LONG = " ".join(SOURCES[:8])  # Its pieces are up to 128 apart, and further.


@pytest.fixture(scope="module")
def run(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("t5")
    done = cli("convert", f"--pretrained={NAME}", "--target_lang=de", f"--model_dir={folder}")
    assert done.returncode == 0, done.stderr
    return TrainedRun.open(folder)


@pytest.fixture(scope="module")
def theirs():
    return TransformersModel(NAME, "de")


def check_agreement(run, theirs):
    """Each piece's log-probability, and the greedy translations, in both engines."""
    expected = theirs.greedy(SOURCES)
    pairs = [*zip(SOURCES[:4], expected, strict=False), (LONG, " ".join(expected[:8]))]
    tokenizer, model = run.tokenizer, run.load_model()
    ctranslate2 = Translator.load(run.folder.path, engine="ctranslate2", **GREEDY)
    for source, target in pairs:
        sides = tokenizer.encode(source), tokenizer.encode(target, target=True)
        assert tokenizer.to_pieces(sides[0]) == theirs.pieces(source)
        wanted = theirs.log_probabilities(source, target)
        logits = model([np.array([sides[0]]), np.array([tokenizer.decoder_input(sides[1])])])
        ours = keras.ops.log_softmax(logits[0]).numpy()[range(len(sides[1])), sides[1]]
        np.testing.assert_allclose(ours, wanted, atol=1e-3)
        pieces = [[tokenizer.to_pieces(ids[:-1])] for ids in sides]
        (scored,) = ctranslate2._engine.translator.score_batch(*pieces)
        np.testing.assert_allclose(scored.log_probs, wanted, atol=1e-3)
    assert ctranslate2.translate(SOURCES, False) == expected
    return expected


def test_every_engine_agrees(run, theirs, cli):
    expected = check_agreement(run, theirs)
    flags = f"--model_dir={run.folder.path}", "--beam_size=1", "--nostop_loops"
    saved_model = SavedModelEngine(cli("export", *flags).stdout.strip(), 512)
    assert [best.text for (best,) in saved_model(SOURCES)] == expected


def test_the_readmes_sentence_and_characters_that_the_vocabulary_lacks(run):
    found = Translator.load(run.folder.path).translate(
        [SOURCES[0], "Austria wants changes.", r"Mr Muñoz saved the file in C:\Temp."]
    )
    assert found[0] == "Der Ausschuss hat seine Abstimmung auf Donnerstag verschoben."
    assert found[1].startswith("Österreich ")
    assert "Muñoz" in found[2] and r"C:\Temp" in found[2]


@pytest.mark.usefixtures("no_export")
def test_a_fine_tuned_one_goes_back(run, tmp_path):
    pairs = [(f"Delete row {n}", f"Zeile {n} entfernen") for n in range(40)]
    short = {"train_steps": 4, "warmup_steps": 2, "batch_tokens": 128, "beam_size": 1}
    config = Config(model_dir=tmp_path, init_from=run.folder.path, cpu_replicas=1, **short)
    result = tfm_paper.train(config, pairs=pairs)
    mine = TrainedRun.open(tmp_path)
    assert result.valid_loss < mine.provenance.parent.valid_loss
    check_agreement(mine, TransformersModel(export_huggingface(mine), "de"))


def test_its_attention_aligns_words_and_places_tags(run):
    assert run.alignment_rule.read_back
    translator = Translator.load(run.folder.path)
    pair = ["Yesterday I bought the red car"], ["Ich habe gestern das rote Auto gekauft"]
    assert {(0, 2), (1, 0), (2, 6), (4, 4), (5, 5)} <= set(translator.align(*pair)[0])
    (found,) = translator.translate(["We have <b>sold</b> the <i>old</i> house."])
    assert found == "Wir haben das <i>alte</i> Haus <b>verkauft</b>."
