"""What `convert` reads, and what it refuses. `tests/oracle` compares it with transformers."""

import functools
import hashlib
import http.server
import json
import shutil
import threading
from pathlib import Path

import h5py
import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import sentencepiece

from tests.pretrained import marian_in_numpy
from tfm_paper import Translator, UserError
from tfm_paper.export.ctranslate2 import export_ctranslate2
from tfm_paper.export.huggingface import export_huggingface
from tfm_paper.pretrained.convert import convert

PAIRS = [(">>deu<< the dog sees", "der Hund sieht"), ("a ☃ dog", "ein ☃"), ("", "alt"), ("old", "")]


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_weights(folder, change):
    path = folder / "model.safetensors"
    safetensors.numpy.save_file(change(safetensors.numpy.load_file(path)), path)


def scores(run, engine="tensorflow"):
    found = Translator.load(run.folder.path, engine=engine).score(*zip(*PAIRS, strict=True))
    return [score.log_probability for score in found]


@pytest.mark.parametrize(
    "changes",
    [{}, {"activation_function": "gelu", "scale_embedding": False, "decoder_start_token_id": 0}],
    ids=["published", "variant"],
)
def test_it_is_the_same_model_in_both_engines_and_on_the_way_back(theirs, tmp_path, changes):
    edit(theirs / "config.json", **changes)
    marian = marian_in_numpy.Marian(theirs)
    marian.w["final_logits_bias"][0, -1] = -np.inf  # `<pad>` is never an output.
    wanted = pytest.approx([marian.log_probability(*pair) for pair in PAIRS], abs=1e-4)
    run = convert(str(theirs), str(tmp_path / "run"))
    export_ctranslate2(run)
    assert scores(run) == wanted
    assert scores(run, "ctranslate2") == wanted
    back = marian_in_numpy.Marian(Path(export_huggingface(run)))
    assert [back.log_probability(*pair) for pair in PAIRS] == wanted
    assert back.table == marian.table


def test_the_card_has_the_languages_the_licence_and_the_credit(converted):
    card = Path(converted.folder.path, "model_card.md").read_text()
    for fact in ("eng to deu", "cc-by-4.0", "Helsinki", "\n    # Made by <b>the</b> makers"):
        assert fact in card
    assert "optimizer" not in card  # Our recipe had no part in it.
    assert (converted.config.beam_size, converted.config.depths) == (2, (2, 1))


def as_h5(folder, shared):
    path = folder / "model.safetensors"
    with h5py.File(folder / "tf_model.h5", "w") as file:
        for name, array in safetensors.numpy.load_file(path).items():
            layer, _, kind = name.rpartition(".")
            if "layers" in name:
                names = ("gamma", "beta") if "norm" in name else ("kernel", "bias")
                layer = layer.replace(".", "/").replace("layers/", "layers.")
                file[f"model/tf_marian_mt_model/{layer}/{names[kind == 'bias']}:0"] = array.T
            else:
                file[shared if layer else f"{kind}/{kind}:0"] = array
        file["model/tf_marian_mt_model/model/encoder/embed_positions/weight:0"] = np.ones((24, 12))
    path.unlink()


def renamed(weights, *names):
    shared = weights.pop("model.shared.weight")
    return weights | dict.fromkeys(names, shared)


def with_positions(weights, swap=False):
    angles = np.arange(24)[:, None] / 10000 ** (np.arange(6) / 6)
    table = np.hstack([np.sin(angles), np.cos(angles)][:: -1 if swap else 1])
    return weights | {"model.encoder.embed_positions.weight": table.astype("f2")}


def with_wrong_output_matrix(weights):
    return weights | {"lm_head.weight": weights["model.shared.weight"] + 1}


def without(weights, name):
    return {other: array for other, array in weights.items() if other != name}


def with_one_vocabulary(folder):
    """Each of the target's own pieces is replaced, as if only the source's table were published."""
    source = sentencepiece.SentencePieceProcessor(str(folder / "source.spm"))
    table = json.loads((folder / "vocab.json").read_text())
    kept = {p if source[p] or p[0] in "<>" else f"other {i}": i for p, i in table.items()}
    (folder / "vocab.json").write_text(json.dumps(kept))


def weights_edit(change, *args):
    return lambda folder: edit_weights(folder, lambda weights: change(weights, *args))


def cast(weights, dtype):
    return {name: array.astype(dtype) for name, array in weights.items()}


FORMS = {
    "h5": (functools.partial(as_h5, shared="model/model.shared/model.shared/weight:0"), 0),
    "other h5": (functools.partial(as_h5, shared="model/tf/model/shared/embeddings:0"), 0),
    "one other name": (weights_edit(renamed, "lm_head.weight"), 0),
    "copies": (weights_edit(renamed, "lm_head.weight", "model.decoder.embed_tokens.weight"), 0),
    "wrong output matrix": (weights_edit(with_wrong_output_matrix), 0),
    "positions": (weights_edit(with_positions), 0),
    "float16": (weights_edit(cast, "f2"), 1e-3),
    "bfloat16": (weights_edit(cast, ml_dtypes.bfloat16), 1e-2),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_the_weights_gives_the_same_run(converted, theirs, tmp_path, form):
    change, tolerance = FORMS[form]
    change(theirs)
    found = convert(str(theirs), str(tmp_path / "run")).weights
    assert found.keys() == converted.weights.keys()
    for name, array in converted.weights.items():
        np.testing.assert_allclose(found[name], array, atol=tolerance, rtol=0, strict=True)


def config_edit(**changes):
    return lambda folder: edit(folder / "config.json", **changes)


def write(name, content):
    return lambda folder: (folder / name).write_text(content)


def plus(name, array):
    return weights_edit(lambda weights: weights | {name: array(weights)})


REFUSED = {
    "model_type is bart": config_edit(model_type="bart"),
    "activation is gelu_new": config_edit(activation_function="gelu_new"),
    "stacks differ": config_edit(decoder_attention_heads=4),
    "not tied": config_edit(share_encoder_decoder_embeddings=False),
    "normalize_before": config_edit(normalize_before=True),
    "not understood.*d_model": config_edit(d_model="wide"),
    "--num_layers=1000000 must be": config_edit(encoder_layers=10**6),
    "lack model.encoder.layers.2": config_edit(encoder_layers=3),
    "weight that Marian has not, model.encoder.layers.1": config_edit(encoder_layers=1),
    "config.json implies": config_edit(encoder_ffn_dim=8, decoder_ffn_dim=8),
    "vocab.json has .* and the model 7": config_edit(vocab_size=7),
    "special ids": config_edit(eos_token_id=5),
    "a vocabulary for each side": write("tokenizer_config.json", '{"separate_vocabs": true}'),
    "config.json is damaged": write("config.json", "{"),
    "without gaps": write("vocab.json", '{"a": 1}'),
    "vocabulary is damaged": write("target.spm", "version https://git-lfs"),
    "safetensors is damaged.*git lfs pull": write("model.safetensors", "version https://git-lfs"),
    "has no source.spm": lambda folder: (folder / "source.spm").unlink(),
    "has no weights": lambda folder: (folder / "model.safetensors").unlink(),
    "not all one matrix": plus(
        "model.decoder.embed_tokens.weight", lambda w: w["model.shared.weight"] + 1
    ),
    "lack final_logits_bias.*pytorch_model.bin": weights_edit(without, "final_logits_bias"),
    r"only \d+% of the pieces of target.spm": with_one_vocabulary,
    "pytorch_model.bin is damaged": lambda folder: (folder / "model.safetensors").rename(
        folder / "pytorch_model.bin"
    ),
    "not finite": plus("final_logits_bias", lambda w: w["final_logits_bias"] * np.nan),
    "sines and cosines": weights_edit(with_positions, True),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_refusal_gives_its_reason_and_leaves_nothing(theirs, tmp_path, reason):
    REFUSED[reason](theirs)
    with pytest.raises(UserError, match=reason):
        convert(str(theirs), str(tmp_path / "run"))
    assert [path.name for path in tmp_path.iterdir()] == ["theirs"]


def test_a_target_language_must_be_the_models_own(theirs, tmp_path):
    with pytest.raises(UserError, match="--target_lang=fr is not this model's, which is deu"):
        convert(str(theirs), str(tmp_path / "run"), "fr")
    assert convert(str(theirs), str(tmp_path / "run"), "de").config.target_lang == "deu"


def test_a_folder_with_files_is_refused_and_a_full_disk_leaves_none(theirs, tmp_path, full_disk):
    with pytest.raises(UserError, match="is not empty"):
        convert(str(theirs), str(theirs))
    full_disk("model_card")
    with pytest.raises(OSError, match="No space"):
        convert(str(theirs), str(tmp_path / "run"))
    assert [path.name for path in tmp_path.iterdir()] == ["theirs"]


@pytest.fixture
def hub(theirs, tmp_path, monkeypatch):
    """Serves `theirs` as makers/model, and yields the paths that were downloaded."""
    downloaded = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            path, known = theirs / Path(self.path).name, self.path.startswith("/makers/model/")
            content = path.read_bytes() if known and path.exists() else b""
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", "c" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", len(content))
            if not content:
                self.send_header("X-Error-Code", "EntryNotFound" if known else "RepoNotFound")
            self.end_headers()
            return content

        def do_GET(self):
            downloaded.append(self.path)
            self.wfile.write(self.do_HEAD())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        here = {"endpoint": f"http://127.0.0.1:{server.server_port}", "token": False}
        download = functools.partial(huggingface_hub.hf_hub_download, **here)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield downloaded
        server.shutdown()


def test_a_name_is_downloaded_in_one_version_and_one_format(hub, theirs, converted, tmp_path):
    (theirs / "pytorch_model.bin").write_text("Not needed.")
    run = convert("makers/model", str(tmp_path / "run"))
    assert run.provenance.inputs["weights"] == converted.provenance.inputs["weights"]
    assert "makers/model, commit ccc" in run.provenance.origin.credit
    assert hub[0].endswith("main/config.json") and all("c" * 40 in path for path in hub[1:])
    assert not any(path.endswith(".bin") for path in hub)

    hub.clear()
    convert("makers/model", str(tmp_path / "again"))
    assert hub == []
    with pytest.raises(UserError, match="neither a folder nor a model"):
        convert("makers/other", str(tmp_path / "other"))


def test_a_whole_cache_converts_offline(hub, converted, tmp_path, monkeypatch):
    """The model has no generation_config.json, and offline the Hub cannot be asked for one."""
    convert("makers/model", str(tmp_path / "online"))
    for known_to_be_absent in tmp_path.glob("cache/*/.no_exist"):
        shutil.rmtree(known_to_be_absent)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert convert("makers/model", str(tmp_path / "offline")).digest == converted.digest
    with pytest.raises(UserError, match=r"has no config\.json.*HF_HUB_OFFLINE"):
        convert("makers/other", str(tmp_path / "other"))
