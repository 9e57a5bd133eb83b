"""Marian's conversion, fine-tuning and export, against transformers. See `make test-oracle`.

The vocabulary is learnt from the demo, unless OPUS_MT_VOCABULARY names a real model's folder.
"""

import collections
import os
import shutil
import subprocess
from pathlib import Path

import keras
import numpy as np
import pytest
import sentencepiece
import torch
import transformers

import tfm_paper
from benchmarks.peers.transformers_model import TransformersModel
from tests.oracle.train_marian import train_marian
from tests.pretrained.marian_in_numpy import write_tokenizer
from tfm_paper import Config, Translator, UserError
from tfm_paper.data import demo
from tfm_paper.export.ctranslate2 import export_ctranslate2
from tfm_paper.export.huggingface import export_huggingface
from tfm_paper.inference.engines.saved_model import SavedModelEngine
from tfm_paper.pretrained.convert import convert
from tfm_paper.runs.trained_run import TrainedRun

FROZEN = Path(__file__).parents[1] / "promises/format_1/finished"
GREEDY = {"beam_size": 1, "stop_loops": False, "protect": False}  # As transformers searches.
REAL = os.environ.get("OPUS_MT_VOCABULARY")
# Its `from_pretrained` cannot open today's safetensors, so the arrays are handed to it.
AS_H5 = """
import sys, safetensors.numpy, transformers
from transformers.modeling_tf_pytorch_utils import load_pytorch_state_dict_in_tf2_model as load
model = transformers.TFMarianMTModel(transformers.MarianConfig.from_pretrained(sys.argv[1]))
model.build_in_name_scope()
arrays = safetensors.numpy.load_file(f"{sys.argv[1]}/model.safetensors")
load(model, arrays, allow_missing_keys=True)
model.save_pretrained(sys.argv[1])
"""
ODD = ["Naïve ﬁsh, 5 €…", "  two  spaces\u00a0and ☃ 🦈", "ＦＵＬＬ width", "你好，世界"]


@pytest.fixture(scope="module")
def pairs():
    """A real vocabulary may have no Chinese. Each English word then stands for one of its own."""
    found = demo.generate()[0][:6_000]
    if not REAL:
        return found
    target = sentencepiece.SentencePieceProcessor(f"{REAL}/target.spm")
    pieces = map(target.id_to_piece, range(len(target)))
    words = (piece[1:] for piece in pieces if piece[0] == "▁" and piece[1:].isalpha())
    glossary = collections.defaultdict(words.__next__)
    return [(en, " ".join(glossary[word] for word in en.split())) for _, en in found]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, pairs):
    folder = tmp_path_factory.mktemp("marian")
    if REAL:
        for name in ("source.spm", "target.spm", "vocab.json"):
            shutil.copyfile(Path(REAL, name), folder / name)
    else:
        write_tokenizer(folder, pairs, 600)
    train_marian(folder, pairs[500:5_000], steps=200, d_model=32)
    return folder


@pytest.fixture(scope="module")
def run(folder, tmp_path_factory):
    return convert(str(folder), str(tmp_path_factory.mktemp("run")))


def check_agreement(run, theirs, pairs):
    """Each piece's log-probability, and the greedy translations, which it returns."""
    tokenizer, model = run.tokenizer, run.load_model()
    for source, target in [*pairs[:20], *zip(ODD, ODD, strict=True)]:
        sides = tokenizer.encode(source), tokenizer.encode(target, target=True)
        assert [*map(tokenizer.to_pieces, sides)] == [
            theirs.pieces(source),
            theirs.pieces(target, True),
        ]
        logits = model([np.array([sides[0]]), np.array([tokenizer.decoder_input(sides[1])])])
        ours = keras.ops.log_softmax(logits[0]).numpy()[range(len(sides[1])), sides[1]]
        np.testing.assert_allclose(ours, theirs.log_probabilities(source, target), atol=1e-3)
    sources = [source for source, _ in pairs]
    expected = theirs.greedy(sources)
    assert len(set(expected)) > 20  # Or agreeing would be easy.
    check_same(Translator.load(run.folder.path, **GREEDY).translate(sources, False), expected)
    return expected


def check_same(found, expected):
    assert np.mean(np.equal(found, expected)) >= 0.99


def test_every_engine_agrees(run, folder, pairs, cli):
    expected = check_agreement(run, TransformersModel(folder), pairs[:500])
    sources, path = [source for source, _ in pairs[:500]], run.folder.path
    export_ctranslate2(run)
    other = Translator.load(path, engine="ctranslate2", **GREEDY)
    check_same(other.translate(sources, False), expected)
    saved_model = cli(
        "export", f"--model_dir={path}", "--beam_size=1", "--nostop_loops"
    ).stdout.strip()
    check_same([h.text for (h,) in SavedModelEngine(saved_model, 32)(sources)], expected)


@pytest.mark.parametrize("file", ["tf_model.h5", "PyTorch's archive", "PyTorch's older format"])
def test_each_format_gives_the_same_weights(run, folder, tmp_path, file):
    copy = shutil.copytree(folder, tmp_path / "copy")
    if file == "tf_model.h5":
        subprocess.run([os.environ["TRANSFORMERS_4"], "-c", AS_H5, copy], check=True)
    else:
        tensors = transformers.MarianMTModel.from_pretrained(copy).state_dict()
        as_archive = file == "PyTorch's archive"
        torch.save(tensors, copy / "pytorch_model.bin", _use_new_zipfile_serialization=as_archive)
    (copy / "model.safetensors").unlink()
    np.testing.assert_equal(convert(str(copy), str(tmp_path / "run")).weights, run.weights)


def test_a_pickle_of_anything_else_is_not_run(folder, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "it_ran"),)

    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "model.safetensors").unlink()
    torch.save({"final_logits_bias": Trap()}, copy / "pytorch_model.bin")
    with pytest.raises(UserError, match="other than tensors"):
        convert(str(copy), str(tmp_path / "run"))
    assert not (tmp_path / "it_ran").exists()


def test_a_fine_tuned_model_goes_back(run, pairs, tmp_path):
    (tmp_path / "new.tsv").write_text("".join(f"{s}\t{t}\n" for s, t in pairs[5_000:]))
    flags = {"init_from": run.folder.path, "train_file": tmp_path / "new.tsv", "train_steps": 60}
    result = tfm_paper.train(Config.for_run(tmp_path / "mine", **flags))
    mine = TrainedRun.open(tmp_path / "mine")
    assert result.valid_loss < mine.provenance.parent.valid_loss
    check_agreement(mine, TransformersModel(export_huggingface(mine)), pairs[:200])


def test_a_run_of_our_own_goes_there_and_comes_back(tmp_path):
    pairs, own = demo.generate()[1][:200], TrainedRun.open(FROZEN)
    folder = export_huggingface(own, str(tmp_path / "export"))
    expected = check_agreement(own, TransformersModel(folder), pairs)
    convert(folder, str(tmp_path / "back"))
    back = Translator.load(tmp_path / "back", **GREEDY)
    check_same(back.translate([source for source, _ in pairs], False), expected)
