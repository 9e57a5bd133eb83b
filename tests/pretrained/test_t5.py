"""A converted T5 is an ordinary run. `tests/oracle` compares the real one with transformers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tests.ids import EOS
from tests.pretrained import t5_in_numpy
from tests.pretrained.test_convert import config_edit, plus, write
from tfm_paper import Config, Translator, UserError, explain, train
from tfm_paper.export.huggingface import export_huggingface
from tfm_paper.export.saved_model import export_saved_model
from tfm_paper.inference.engines.ctranslate2_loading import load_weights
from tfm_paper.inference.engines.saved_model import SavedModelEngine
from tfm_paper.inference.engines.tensorflow import TranslationGraph
from tfm_paper.pretrained.convert import convert
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import checkpoints
from tfm_paper.storage.checkpoints import EMBEDDINGS

PAIRS = [("the dog sees", "der Hund sieht"), ("a ☃ dog", "ein ☃"), ("old " * 45, "alt " * 45)]
ENGINES = ["tensorflow", "ctranslate2"]


def scores(run, engine):
    found = Translator.load(run.folder.path, engine=engine).score(*zip(*PAIRS, strict=True))
    return [score.log_probability for score in found]


def expected_scores(folder, language="de"):
    model = t5_in_numpy.T5(Path(folder), language)
    return pytest.approx([model.log_probability(*pair) for pair in PAIRS], rel=1e-5)


@pytest.mark.parametrize("engine", ENGINES)
def test_it_is_the_same_model(t5, published_t5, engine):
    assert scores(t5, engine) == expected_scores(published_t5)


def test_each_language_has_its_own_prefix(published_t5, tmp_path):
    french = convert(str(published_t5), str(tmp_path / "run"), "fr")
    assert (french.config.source_lang, french.config.target_lang) == ("en", "fr")
    assert scores(french, "ctranslate2") == expected_scores(published_t5, "fr")


def test_it_goes_back_with_the_same_weights_and_converts_again(t5, published_t5, tmp_path):
    folder = export_huggingface(t5, str(tmp_path / "export"))
    original = safetensors.numpy.load_file(published_t5 / "model.safetensors")
    back = safetensors.numpy.load_file(f"{folder}/model.safetensors")
    assert len(back) == len(original) - 1  # But for the table that T5 does not use.
    for name, array in back.items():
        np.testing.assert_allclose(array, original[name], rtol=1e-6, strict=True)
    assert convert(folder, str(tmp_path / "again")).tokenizer == t5.tokenizer


REFUSED = {
    "gated-gelu.*first version.*matrix of its own": config_edit(
        feed_forward_proj="gated-gelu", tie_word_embeddings=False
    ),
    "output matrix of its own": config_edit(scale_decoder_outputs=False),
    "mt5 is a later version": config_edit(model_type="mt5"),
    "not 32 buckets": config_edit(relative_attention_num_buckets=64),
    "special ids": config_edit(eos_token_id=2),
    "has no task": config_edit(task_specific_params=None),
    "not understood.*task_specific_params": config_edit(task_specific_params={"a": 1}),
    "pieces, and the model 7": config_edit(vocab_size=7),
    "pieces, and the model 1,000,000,000": config_edit(vocab_size=10**9),
    "lack encoder.block.2": config_edit(num_layers=3),
    "weight that T5 has not": config_edit(num_layers=1),
    "not all one matrix": plus("lm_head.weight", lambda w: w["shared.weight"] + 1),
    "vocabulary is damaged": write("spiece.model", "version https://git-lfs"),
    "has no spiece.model": lambda folder: (folder / "spiece.model").unlink(),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_refusal_gives_its_reason_and_leaves_nothing(published_t5, tmp_path, reason):
    REFUSED[reason](theirs := shutil.copytree(published_t5, tmp_path / "theirs"))
    with pytest.raises(UserError, match=reason):
        convert(str(theirs), str(tmp_path / "run"), "de")
    assert [path.name for path in tmp_path.iterdir()] == ["theirs"]


@pytest.mark.parametrize("language", ["", "zh"])
def test_the_language_must_be_one_of_the_models(published_t5, tmp_path, language):
    with pytest.raises(UserError, match=r"--target_lang.*: de, fr\."):
        convert(str(published_t5), str(tmp_path / "run"), language)


def test_the_prefix_starts_each_source_and_is_never_shown(t5):
    tokenizer = t5.tokenizer
    prefix = tokenizer.encode_bare("translate English to German:")
    assert tokenizer.encode("a dog") == [*prefix, *tokenizer.encode("a dog", target=True)]
    assert tokenizer.decode(tokenizer.encode("a dog")) == "a dog"
    assert tokenizer.encode(" ") == [EOS]  # So a pair with a blank source is still dropped.


def test_every_engine_puts_the_prefix_on_each_part_of_a_long_line(t5):
    run = TrainedRun.open(t5.folder.path, max_length=40)
    text, prefix = "the old dog " * 20, run.tokenizer.prefix
    graph = TranslationGraph([run.load_model()], run.tokenizer, run.config)
    parts = graph._encode([text])[0].to_list()
    assert len(parts) > 1
    assert all(part[: len(prefix)] == prefix and len(part) <= 40 for part in parts)
    assert load_weights(run)._encode(text) == [run.tokenizer.to_pieces(p[:-1]) for p in parts]


def scripted(t5, folder, *steps):
    """Returns a copy of the run whose decoder ignores the source, and follows a script.

    Each step is a piece, and then the pieces that may follow it, the likeliest first.
    """
    run = TrainedRun.open(shutil.copytree(t5.folder.path, folder))
    weights = {name: np.zeros_like(array) for name, array in run.weights.items()}
    for name in filter(lambda name: name.endswith("gamma"), weights):
        weights[name] += 1
    # Each piece of the script has a column of its own, and the feed-forward maps one to the next.
    column = {piece: i for i, piece in enumerate(dict.fromkeys(sum(steps, ())))}
    for piece, i in column.items():
        weights[EMBEDDINGS][run.tokenizer.pieces.index(piece), i] = 10
        weights["decoder0/feed_forward/inner/kernel"][i, i] = 1
    for piece, *following in steps:
        for rank, after in enumerate(following):
            weights["decoder0/feed_forward/outer/kernel"][column[piece], column[after]] = 900 / (
                1 + rank
            )
    final = checkpoints.Checkpoint.final(run.folder)
    final.save(final.state(dict), weights=weights)
    return TrainedRun.open(folder)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_missing_letter_is_filled_in_and_no_other_gap_or_sentinel_is_written(
    t5, tmp_path, engine
):
    def translate(letter, texts, **settings):
        start = "<s>", "<sentinel 2>", "<unk>", "ö"
        steps = start, ("<unk>", letter), ("ö", letter), (letter, "</s>")
        run = scripted(t5, tmp_path / f"{letter}{len(settings)}", *steps)
        translator = Translator.load(
            run.folder.path, engine=engine, beam_size=1, protect=False, **settings
        )
        return translator.translate(texts)

    if engine == "tensorflow":  # Where a sentinel comes first, CTranslate2 bans UNK along with it.
        assert translate("l", ["oil", "~ oil"]) == ["Öl", "öl"]
    assert translate("x", ["oil"]) == ["öx"]
    assert translate("l", ["oil"], stop_loops=False) == ["öl"]


def test_the_saved_model_and_the_report_fill_it_in_too(t5, tmp_path):
    run = scripted(t5, tmp_path / "run", ("<s>", "<unk>", "ö"), ("<unk>", "l"), ("l", "</s>"))
    served = SavedModelEngine(export_saved_model(run), run.config.d_model)
    assert served(["oil"])[0][0].text == "Öl"
    assert Translator.load(run.folder.path, beam_size=1).translate(["oil"]) == ["Öl"]
    assert explain.explain(run.folder.path, "oil").translation == "Öl"


def test_the_report_hides_the_prefix_and_adds_the_bias_to_its_formula(t5, browser, tmp_path):
    inside = explain.explain(t5.folder.path, "a dog", beam_size=1)
    assert "".join(inside.source_pieces) == "<task>" * len(t5.tokenizer.prefix) + "▁a▁dog</s>"
    inside.save(tmp_path / "page.html")
    browser.get_log("browser")
    browser.get((tmp_path / "page.html").as_uri())
    for kind, has_bias in (("encoder", True), ("decoder", True), ("cross", False)):
        browser.execute_script(f"document.querySelector('#kinds [value={kind}]').click()")
        browser.execute_script("document.getElementById('formula').scrollIntoView(); showFormula()")
        assert ("+ bias" in browser.find_element("id", "worked").text) == has_bias
        assert not browser.find_element("id", "custom-note").is_displayed()
    assert browser.get_log("browser") == []


@pytest.mark.slow
@pytest.mark.usefixtures("no_export")
def test_a_fine_tuned_one_goes_back(t5, pairs, tmp_path):
    settings = {"train_steps": 10, "beam_size": 1, "cpu_replicas": 1, "vary_pairs": True}
    train(Config(model_dir=tmp_path, init_from=t5.folder.path, **settings), pairs=pairs)
    run = TrainedRun.open(tmp_path)
    assert run.provenance.valid_loss < run.provenance.parent.valid_loss
    assert run.config.label_smoothing == 0
    folder = export_huggingface(run)
    assert scores(run, "ctranslate2") == expected_scores(folder)
    assert json.loads(Path(folder, "config.json").read_text())["model_type"] == "t5"
