"""Makes the kinds of run that `format_1/` lacks, and records what release fbee9af does with them.

They are a converted Marian model, a run fine-tuned from it, and a run on two weighted corpora that
is stopped half-way. It was run once, in that release's checkout, and must never be run again:

    python -m tests.promises.freeze_fbee9af tests/promises/format_1_fbee9af

`test_format_1_fbee9af.py` asks today's code the same questions, through the functions here.
"""

import json
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

import tfm_paper
from tests.pretrained import marian_in_numpy
from tests.promises import freeze
from tfm_paper.pretrained.convert import convert

WORDS = {"the": "der", "dog": "Hund", "sees": "sieht", "a": "ein", "small": "klein", "old": "alt"}
MORE_WORDS = {"the": "der", "doctor": "Arzt", "calls": "ruft", "patient": "Patient", "now": "jetzt"}
TEXTS = [">>deu<< the dog", ">>deu<< a small dog sees the old dog", ">>nld<< old"]
SENTENCES = ["the dog", "the doctor calls the patient", "a small old dog"]

FINE_TUNED = {"train_file": "private-notes.tsv", "valid_file": "private-checks.tsv"}
FINE_TUNED |= {"cpu_replicas": 1, "batch_tokens": 256, "learning_rate_scale": 0.5, "log_every": 50}
FINE_TUNED |= {"train_steps": 400, "checkpoint_every": 400, "keep_checkpoints": 1}
EXTENDED = {"train_steps": 406, "log_every": 1}
MIXED = freeze.SMALL | {"train_file": ["general.tsv", "clinic.tsv"], "corpus_weights": [1, 3]}
MIXED |= {"d_model": 8, "vocab_size": 300, "batch_tokens": 256, "log_every": 4}
MIXED |= {"train_steps": 160, "warmup_steps": 40, "checkpoint_every": 80}


def translations(run, texts, **options):
    found = tfm_paper.Translator.load(run, **options).n_best(texts)
    return [[list(hypothesis) for hypothesis in row] for row in found]


def log_probabilities(run):
    targets = ["der Hund", "ein klein Hund sieht der alt Hund", "alt"]
    return [list(score) for score in tfm_paper.Translator.load(run).score(TEXTS, targets)]


def served(export):
    """Returns each signature's answer in a session, which is how TensorFlow Serving runs one."""
    import tensorflow as tf
    import tensorflow_text  # noqa: F401

    answers = {}
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], export).signature_def
        for name in ("serving_default", "n_best"):
            outputs = {key: tensor.name for key, tensor in signatures[name].outputs.items()}
            answers[name] = session.run(outputs, {signatures[name].inputs["text"].name: TEXTS})
    lists = tf.nest.map_structure(lambda array: array.tolist(), answers)
    return json.loads(json.dumps(lists, default=bytes.decode))


def random_pairs(words, count, seed):
    draw = random.Random(seed)
    rows = [draw.choices(list(words), k=draw.randint(1, 6)) for _ in range(count)]
    return [(" ".join(row), " ".join(words[word] for word in row)) for row in rows]


def write_table(path, pairs, tag=""):
    Path(path).write_text("en\tde\n" + "".join(f"{tag}{en}\t{de}\n" for en, de in pairs))


def write_marian_model(folder):
    """Its weights are random. SentencePiece's usual normalisation table alone would take 240 KB."""
    folder.mkdir()
    pairs, tags = random_pairs(WORDS, 150, seed=0), [">>deu<<", ">>nld<<"]
    table = marian_in_numpy.write_tokenizer(folder, pairs, 40, tags, normalization="identity")
    marian_in_numpy.write_network(folder, len(table), d_model=6, encoder_layers=1)
    (folder / "tokenizer_config.json").write_text('{"source_lang": "eng", "target_lang": "deu"}')
    (folder / "README.md").write_text("---\nlicense: cc-by-4.0\n---\n# A model for tests\n")


def make_runs():
    """Makes the three runs in the current folder, and removes what is not worth its bytes."""
    write_marian_model(Path("marian"))
    convert("marian", "converted")
    write_table("private-notes.tsv", random_pairs(WORDS, 150, seed=1), tag=">>deu<< ")
    write_table("private-checks.tsv", random_pairs(WORDS, 8, seed=2), tag=">>deu<< ")
    tfm_paper.train(tfm_paper.Config.for_run("fine_tuned", init_from="converted", **FINE_TUNED))

    write_table("general.tsv", random_pairs(WORDS, 150, seed=3))
    write_table("clinic.tsv", random_pairs(MORE_WORDS, 50, seed=4))
    freeze.train_until(freeze.StopAtValidation(), tfm_paper.Config.for_run("mixed", **MIXED))

    for folder in ("marian", "fine_tuned/logs", "mixed/logs"):
        shutil.rmtree(folder)
    freeze.pack("fine_tuned/export/1")


def main(frozen):
    frozen.mkdir()
    os.chdir(frozen)
    make_runs()
    expected = {}
    with tempfile.TemporaryDirectory() as folder:
        freeze.thaw(frozen, folder)
        os.chdir(folder)
        for run in ("converted", "fine_tuned"):
            expected[f"{run} translations"] = translations(run, TEXTS, stop_loops=False)
            expected[f"{run} log-probabilities"] = log_probabilities(run)
        expected["mixed translations"] = translations("mixed", SENTENCES, stop_loops=False)
        expected["signatures"] = served("fine_tuned/export/1")
        expected["extending"] = freeze.training("fine_tuned", **EXTENDED)
        expected["resuming"] = freeze.training("mixed")
    freeze.write_expected(expected, frozen)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
