"""Makes runs of format 2, and records what the first release of that format does with them.

They are a converted T5 model, a finished `tuned` run with both exports, and a fine-tuning of that
run which is stopped half-way. It must never be run again once that release is out:

    python -m tests.promises.freeze_format_2 tests/promises/format_2

`test_format_2.py` asks today's code the same questions, through the functions here.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import tfm_paper
from tests.pretrained import t5_in_numpy
from tests.promises import freeze
from tests.promises.freeze_fbee9af import (
    MORE_WORDS,
    SENTENCES,
    WORDS,
    random_pairs,
    translations,
    write_table,
)
from tfm_paper.pretrained.convert import convert
from trainers.export import export

RUNS = ("converted", "tuned", "adapted")
TUNED = freeze.SMALL | {"preset": "tuned", "train_file": "general.tsv", "decoder_layers": 1}
TUNED |= {"d_model": 16, "vocab_size": 300, "batch_tokens": 256}
TUNED |= {"train_steps": 600, "checkpoint_every": 600, "log_every": 100}
ADAPTED = {"init_from": "tuned", "train_file": "clinic.tsv", "cpu_replicas": 1}
ADAPTED |= {"batch_tokens": 256, "train_steps": 80, "checkpoint_every": 40, "log_every": 4}


class StopAtStep40(freeze.StopAtValidation):
    def emit(self, record):
        if record.getMessage().startswith("Step 40:"):  # Fine-tuning also validates at step 0.
            super().emit(record)


def answers(run):
    """Returns a run's translations, and its log-probabilities for some given ones."""
    targets = ["der Hund", "der Arzt ruft der Patient", "ein klein alt Hund"]
    scores = tfm_paper.Translator.load(run, engine="tensorflow").score(SENTENCES, targets)
    return {
        "translations": translations(run, SENTENCES, engine="tensorflow", stop_loops=False),
        "log-probabilities": [list(score) for score in scores],
    }


def make_runs():
    """Makes the three runs in the current folder, and removes what is not worth its bytes."""
    general = random_pairs(WORDS, 300, seed=3)  # Some are duplicates, which cleaning drops.
    Path("t5").mkdir()
    t5_in_numpy.write_model(Path("t5"), general, normalization="identity")
    convert("t5", "converted", "de")

    write_table("general.tsv", general)
    tfm_paper.train(tfm_paper.Config.for_run("tuned", **TUNED))
    export({"model_dir": "tuned", "format": "ctranslate2"})

    write_table("clinic.tsv", random_pairs(MORE_WORDS, 80, seed=4))
    freeze.train_until(StopAtStep40(), tfm_paper.Config.for_run("adapted", **ADAPTED))

    for folder in ("t5", "tuned/checkpoints", "tuned/logs", "adapted/logs"):
        shutil.rmtree(folder)
    freeze.pack("tuned/export/1")


def main(frozen):
    frozen.mkdir()
    os.chdir(frozen)
    make_runs()
    with tempfile.TemporaryDirectory() as folder:
        freeze.thaw(frozen, folder)
        os.chdir(folder)
        expected = {run: answers(run) for run in RUNS}
        expected["signatures"] = freeze.signatures("tuned/export/1", SENTENCES)
        expected["resuming"] = freeze.training("adapted")
    freeze.write_expected(expected, frozen)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
