"""`train`, `evaluate` and `export` as a user meets them."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tfm_paper import Config, Translator, UserError
from tfm_paper.export.keras_file import export_keras
from tfm_paper.runs.trained_run import TrainedRun
from trainers.__main__ import COMMANDS

TEXTS = ["我爱你", "", "他今天买了一本书。", " 🙂\n"]
WITH_TENSORFLOW_ALONE = """
import json, sys
sys.modules["tfm_paper"] = sys.modules["keras_nlp"] = None
import tensorflow as tf, tensorflow_text
model, text = tf.saved_model.load(sys.argv[1]), tf.constant(json.loads(sys.argv[2]))
answers = {name: signature(text=text) for name, signature in model.signatures.items()}
lists = tf.nest.map_structure(lambda x: x.numpy().tolist(), answers)
print(json.dumps(lists, default=bytes.decode))
"""


@pytest.mark.parametrize("name", COMMANDS)
def test_help_needs_no_tensorflow(name):
    command = [sys.executable, "-X", "importtime", "-m", "trainers", name, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--model_dir" in done.stdout
    assert "tensorflow" not in done.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train --train_source=absent --train_target=two", "absent"),
        ("train --train_source=three --train_target=two", "three"),
        ("train --d_model=100 --num_heads=3", "--num_heads=3 does not divide --d_model=100"),
        ("train --dropuot=0.1", "Did you mean: dropout"),
        ("train --train_steps=many", "--train_steps"),
        ("train --preset=huge", "tiny, base, big"),
        ("train --flagfile=absent", "absent"),
        ("train --init_from=absent", "--init_from=absent holds no trained model"),
        ("train --vocab_size=99999999999", "at most 1,000,000,000"),
        ("train --max_minutes=1e308", "at most 1,000,000,000"),
        ("train --batch_tokens=1000000000000", "at most 10,000,000"),
        ("train --d_model=1000000", "the most is 10,000,000,000"),
        ("translate", "run holds no trained model"),
        ("evaluate --hypothesis=two --reference=two --encoding=idna", "--encoding=idna is not"),
        ("export", "run holds no trained model"),
        ("export --quantization=int8", "--format=ctranslate2"),
        ("evaluate --source=two --reference=two", "run holds no trained model"),
        ("evaluate --hypothesis=three --reference=two", "three has 3 lines, and two has 2"),
    ],
)
def test_a_mistake_exits_2_with_one_message(cli, tmp_path, command, message):
    (tmp_path / "two").write_text("x\ny\n")
    (tmp_path / "three").write_text("a\nb\nc\n")
    done = cli(*command.split(), "--model_dir=run", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.count("\n") == 1
    assert message in done.stderr


def test_odd_streams_and_names_end_without_a_traceback(cli, tmp_path):
    (tmp_path / "a").write_text("a\n")
    done = cli("train", "--model_dir=r\udce9", cwd=tmp_path)
    assert (done.returncode, "not UTF-8" in done.stderr) == (2, True)
    flags = ["--hypothesis=a", "--reference=a"]
    done = cli("evaluate", *flags, cwd=tmp_path, preexec_fn=lambda: os.closerange(0, 3))
    assert (done.returncode, done.stderr) == (0, "")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "trainers.prepare", f"--model_dir={tmp_path}/run"]
    assert subprocess.run(command, stderr=writer).returncode == 141  # Its work was not done.
    os.close(writer)


def test_settings_rank_from_defaults_to_flags(tmp_path):
    Config(model_dir=tmp_path, preset="base", dropout=0.2, seed=7).save()
    config = Config.for_run(tmp_path, seed=8)
    assert (config.alpha, config.d_model, config.dropout, config.seed) == (0.6, 512, 0.2, 8)


def test_a_parent_may_be_spelt_another_way(tmp_path):
    Config(model_dir=tmp_path / "parent").save()
    saved = Config.for_run(tmp_path / "child", init_from=tmp_path / "parent", dropout=0.3)
    saved.save()
    assert Config.for_run(tmp_path / "child", init_from=f"{tmp_path}/./parent/") == saved


def test_the_demos_schedule_does_not_outlive_the_demo(tmp_path):
    Config(model_dir=tmp_path).save()
    fresh = Config(model_dir=tmp_path, dataset="multi30k")
    assert Config.for_run(tmp_path, dataset="multi30k") == fresh


def test_the_saved_model_stands_alone_and_answers_as_translate_does(trained_run):
    command = [
        sys.executable,
        "-c",
        WITH_TENSORFLOW_ALONE,
        trained_run / "export/1",
        json.dumps(TEXTS),
    ]
    answers = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    expected = Translator.load(trained_run, engine="tensorflow").n_best(TEXTS)
    assert answers.keys() == {"serving_default", "n_best", "plain_search"}
    assert answers["n_best"]["translation"][0] == [h.text for h in expected[0]]
    best = [text.removesuffix("\n") for text in answers["serving_default"]["translation"]]
    assert best == [row[0].text for row in expected]
    assert answers["serving_default"]["score"] == pytest.approx(
        [r[0].score for r in expected], abs=1e-4
    )
    assert [bool(text) for text in answers["serving_default"]["translation"]] == [1, 0, 1, 1]


def test_the_saved_model_has_only_stock_ops_and_one_copy_of_the_weights(trained_run):
    (graph,) = SavedModel.FromString(
        (trained_run / "export/1/saved_model.pb").read_bytes()
    ).meta_graphs
    functions = graph.graph_def.library.function
    ops = {node.op for function in functions for node in function.node_def}
    assert "SentencepieceTokenizeOp" in ops
    assert not [op for op in ops if op.startswith("Xla") or "PyFunc" in op]
    assert not [f for f in functions if f.attr["_XlaMustCompile"].b]
    stored = sum(path.stat().st_size for path in trained_run.glob("export/1/variables/*"))
    assert stored < 1.2 * (trained_run / "final/weights.npz").stat().st_size


def test_the_card_names_languages_data_and_scores(trained_run):
    card = (trained_run / "export/1/assets.extra/model_card.md").read_text()
    for fact in ("zh to en", "synthetic", "BLEU", "tok:13a", "d_model"):
        assert fact in card


def test_the_keras_file_opens_with_load_model(trained_run, tmp_path):
    run, ids = TrainedRun.open(trained_run), np.array([[300, 400, 3]])
    path = export_keras(run, str(tmp_path / "m.keras"))
    np.testing.assert_array_equal(
        keras.saving.load_model(path)([ids, ids]), run.load_model()([ids, ids])
    )
    assert {"model_card.md", "vocab.model"} <= set(zipfile.ZipFile(path).namelist())
    with pytest.raises(UserError, match=r"must end in \.keras"):
        export_keras(run, str(tmp_path / "m.h5"))


def test_the_run_learns_and_tensorboard_gets_its_record(trained_run):
    rows = [json.loads(line) for line in (trained_run / "metrics.jsonl").read_text().splitlines()]
    assert {"loss", "learning_rate", "target_tokens", "target_tokens_per_second"} <= rows[0].keys()
    assert rows[-1]["valid_loss"] < rows[0]["loss"] - 2
    assert rows[-1]["valid_bleu"] > 0
    (events,) = (trained_run / "logs").glob("events*.v2")
    tags = {v.tag for event in EventFileLoader(str(events)).Load() for v in event.summary.value}
    names = "loss perplexity accuracy learning_rate gradient_norm target_tokens_per_second"
    assert {f"train/{name}" for name in names.split()} | {"valid/bleu", "valid/samples"} <= tags


@pytest.mark.slow
def test_evaluate_repeats_the_score_of_training_from_a_moved_run(cli, trained_run, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "moved")
    source, reference = sorted((run / "data").glob("test*"))
    flags = f"--source={source}", f"--reference={reference}", "--json", "--engine=tensorflow"
    done = cli("evaluate", f"--model_dir={run}", *flags)
    assert done.stderr == ""
    trained = json.loads((run / "final/state.json").read_text())["test"]
    assert trained.items() <= json.loads(done.stdout).items()


@pytest.mark.parametrize("language", [["--target_lang=zh-CN"], []])
def test_chinese_is_scored_by_its_own_tokenizer(cli, tmp_path, language):
    (tmp_path / "reference").write_text("我今天很喜欢这只小狗。\r\n", encoding="utf-16")
    flags = ["--hypothesis=-", f"--reference={tmp_path / 'reference'}", "--json", *language]
    scores = json.loads(cli("evaluate", *flags, stdin="我今天很喜欢这只小猫。".encode()).stdout)
    assert scores["bleu"] == pytest.approx(80.7, abs=0.05)
    assert "tok:zh" in scores["signature"]


@pytest.mark.slow
def test_the_warm_up_file_has_a_request_for_each_signature(trained_run):
    def field(message, *numbers):
        for number in numbers:
            (message,) = (
                f.data
                for f in UnknownFieldSet(Empty.FromString(message))
                if f.field_number == number
            )
        return message

    export = trained_run / "export/1"
    signatures, names = tf.saved_model.load(str(export)).signatures, []
    for record in tf.data.TFRecordDataset(str(export / "assets.extra/tf_serving_warmup_requests")):
        request = field(record.numpy(), 6, 1)  # PredictionLog.predict_log.request
        names.append(field(request, 1, 3).decode())
        text = tf.io.parse_tensor(field(request, 2, 2), tf.string)
        assert len(signatures[names[-1]](**{field(request, 2, 1).decode(): text})["score"]) == 2
    assert sorted(names) == sorted(signatures)


def test_only_the_commands_have_gpu_memory_grow(monkeypatch):
    script = """if True:
        import os, tfm_paper.training.train, trainers.command
        show = lambda _: print(os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH"))
        show({}), trainers.command.run(show)"""
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH", raising=False)
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"None", b"true"]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["translate", "serve"])
def test_a_tensorflow_text_for_another_tensorflow_is_explained(cli, trained_run, tmp_path, command):
    (tmp_path / "tensorflow_text.py").write_text(
        "import tensorflow as tf; raise tf.errors.NotFoundError(None, None, 'undefined symbol')"
    )
    flags = f"--model_dir={trained_run}", "--engine=tensorflow"
    done = cli(command, *flags, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    series = tf.__version__.rpartition(".")[0]
    assert done.returncode == 2
    assert done.stderr.endswith(
        f"pip install 'tensorflow=={series}.*' 'tensorflow-text=={series}.*'\n"
    )
