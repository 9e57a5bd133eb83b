"""Makes a release's frozen runs, and records what that release does with them.

Run it once for each format version, with the release installed, and never again for that version:

    python tests/promises/freeze.py tests/promises/format_1

`test_format_1.py` asks today's code the same questions, through the functions here.
"""

import contextlib
import json
import logging
import lzma
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import sacrebleu

import tfm_paper

TEXTS = ["我爱你。", "他们是法官。", "玛丽昨天买了一本书。汤姆喜欢她吗？", "北京是中国的首都"]
SMALL = {"cpu_replicas": 1, "num_layers": 1, "d_ff": 16, "num_heads": 2, "beam_size": 2}
FINISHED = SMALL | {"d_model": 16, "vocab_size": 560, "learning_rate_scale": 1.0}
FINISHED |= {"train_steps": 3_000, "checkpoint_every": 1_500, "average_checkpoints": 1}
PAIRS = {"train_file": "pairs.tsv", "source_lang": "zh", "target_lang": "en", "batch_tokens": 256}
STOPPED = SMALL | PAIRS | {"preset": "tuned", "d_model": 8, "vocab_size": 480, "log_every": 3}
STOPPED |= {"train_steps": 80, "warmup_steps": 20, "checkpoint_every": 40}
FINE_TUNED = PAIRS | {"cpu_replicas": 1, "train_steps": 6, "warmup_steps": 50, "log_every": 1}


def translations(run, **options):
    found = tfm_paper.Translator.load(run, **options).n_best(TEXTS)
    return [[list(hypothesis) for hypothesis in row] for row in found]


def scores(run, **options):
    lines = Path("pairs.tsv").read_text("utf-8").splitlines()
    sources, targets = zip(*(line.split("\t") for line in lines), strict=True)
    found = tfm_paper.Translator.load(run, **options).translate(sources)
    return {
        "bleu": sacrebleu.corpus_bleu(found, [targets]).score,
        "chrf": sacrebleu.corpus_chrf(found, [targets]).score,
    }


def explanation(run):
    inside = tfm_paper.explain.explain(run, TEXTS[0])
    return {
        "source_ids": inside.source_ids,
        "decoder_ids": inside.decoder_ids,
        "decoder_pieces": inside.decoder_pieces,
        "cross_attention": inside.attention["cross"].weights.astype(float).round(5).tolist(),
        "neighbours": [list(found) for found in tfm_paper.explain.neighbours(run, "我", 3)],
    }


def signatures(export, texts=TEXTS):
    import tensorflow as tf
    import tensorflow_text  # noqa: F401

    model = tf.saved_model.load(str(export))
    answers = {name: call(text=tf.constant(texts)) for name, call in model.signatures.items()}
    lists = tf.nest.map_structure(lambda tensor: tensor.numpy().tolist(), answers)
    return json.loads(json.dumps(lists, default=bytes.decode))


def training(run, **settings):
    result = tfm_paper.train(tfm_paper.Config.for_run(run, **settings))
    rows = [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]
    return {
        "step": result.step,
        "weights": result.weights,
        "valid_loss": result.valid_loss,
        "losses": [[row["step"], row["loss"]] for row in rows if "loss" in row],
        "learning_rates": [row["learning_rate"] for row in rows if "loss" in row],
    }


def pack(export):
    """Compresses a SavedModel's graph, and deletes its fingerprint and the runs' lock files."""
    graph = Path(export, "saved_model.pb")
    Path(f"{graph}.xz").write_bytes(lzma.compress(graph.read_bytes(), preset=9))
    for file in (graph, graph.with_name("fingerprint.pb"), *Path().glob("*/.lock")):
        file.unlink()


def thaw(frozen, folder):
    """Copies the frozen files to `folder`, as the release wrote them."""
    shutil.copytree(frozen, folder, dirs_exist_ok=True)
    for packed in Path(folder).rglob("*.xz"):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
        packed.unlink()


class StopAtValidation(logging.Handler):
    def emit(self, record):
        if "validation loss" in record.getMessage():
            signal.raise_signal(signal.SIGTERM)


def train_until(stop, config):
    """Trains until `stop`, a handler of the log's records, ends the run."""
    log = logging.getLogger("tfm_paper")
    log.setLevel("INFO")
    log.addHandler(stop)
    with contextlib.suppress(SystemExit):
        tfm_paper.train(config)
    log.removeHandler(stop)


def make_runs():
    """Trains both runs in the current folder, and cuts them down to what is worth its bytes."""
    from tfm_paper.data import demo

    pairs = [pair for pair in demo.generate()[0] if len(pair[0]) < 14][:120]
    Path("pairs.tsv").write_text("".join(f"{zh}\t{en}\n" for zh, en in pairs), "utf-8")
    tfm_paper.train(tfm_paper.Config(model_dir="finished", **FINISHED))
    train_until(StopAtValidation(), tfm_paper.Config(model_dir="stopped", **STOPPED))

    fingerprint = json.loads(Path("finished/data/manifest.json").read_text())["fingerprint"]
    for folder in ("finished/data", "finished/checkpoints", "finished/logs", "stopped/logs"):
        shutil.rmtree(folder)
    os.remove("finished/metrics.jsonl")
    pack("finished/export/1")
    return fingerprint


def main(frozen):
    frozen.mkdir()
    os.chdir(frozen)
    expected = {"demo_fingerprint": make_runs()}
    with tempfile.TemporaryDirectory() as folder:
        thaw(frozen, folder)
        os.chdir(folder)
        for run in ("finished", "stopped"):
            expected[f"{run} translations"] = translations(run)
        expected["scores"] = scores("finished")
        expected["explanation"] = explanation("finished")
        expected["signatures"] = signatures("finished/export/1")
        expected["fine-tuning"] = training("adapted", init_from="finished", **FINE_TUNED)
        expected["resuming"] = training("stopped")
    write_expected(expected, frozen)


def write_expected(expected, frozen):
    rows = (f'"{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in expected.items())
    (frozen / "expected.json").write_text("{\n" + ",\n".join(rows) + "\n}\n", "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
