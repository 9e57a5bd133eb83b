"""Converts and fine-tunes a Marian model, and compares it with transformers on real text.

    pip install -e '.[huggingface]' torch transformers
    python -m benchmarks.pretrained --pretrained=Helsinki-NLP/opus-mt-en-de \\
        --source=newstest2019-src.eng.txt --reference=newstest2019-ref.deu.txt
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers

from benchmarks.peers.marian_transformers import Marian
from tfm_paper import Translator, metrics
from tfm_paper.config.flags import Settings, setting
from tfm_paper.data.pairs import Reading
from tfm_paper.data.readers.aligned import open_aligned
from tfm_paper.errors import UserError
from tfm_paper.text.tokenizer import Tokenizer
from trainers import command

_COMPARED = 500  # The pairs whose log-probabilities and greedy translations are compared.
_BARE: dict[str, Any] = {"protect": False, "stop_loops": False}  # transformers does neither.
_FINE_TUNING_STEPS = 30


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    """Benchmark."""

    pretrained: str = setting("", "A Hugging Face name, or a folder.")
    source: str = setting("", "Text in the model's source language, a sentence a line.")
    reference: str = setting("", "Its translation, line for line.")
    random_weights: bool = setting(False, "For a folder without weights. Only costs are measured.")


def benchmark(given: command.Given) -> None:
    """Prints what `convert` and fine-tuning cost, and how well we agree with transformers."""
    options = Options(**given)
    if not (options.pretrained and options.source and options.reference):
        raise UserError("Give --pretrained, --source and --reference.")
    pairs = [pair[:2] for pair in open_aligned(options.source, options.reference, Reading()).pairs]
    with tempfile.TemporaryDirectory() as folder:
        name, run = options.pretrained, f"{folder}/run"
        if options.random_weights:
            name = _with_random_weights(name, Path(folder, "random"))
        print("convert:", _cost("convert", f"--pretrained={name}", f"--model_dir={run}"))
        flags = [f"--model_dir={folder}/tuned", f"--init_from={run}"]
        flags += [f"--train_source={options.source}", f"--train_target={options.reference}"]
        flags += [f"--train_steps={_FINE_TUNING_STEPS}"]
        print(f"Fine-tuning for {_FINE_TUNING_STEPS} updates:", _cost("train", *flags), flush=True)
        if not options.random_weights:
            _compare(Marian(name), run, pairs)


def _compare(theirs: Marian, run: str, pairs: list[tuple[str, str]]) -> None:
    from tfm_paper.inference.engines.saved_model import SavedModelEngine

    sources, references = (list(side) for side in zip(*pairs, strict=True))
    tokenizer = Tokenizer.load(run)
    for target, texts in ((False, sources), (True, references)):
        ours = map(tokenizer.to_pieces, tokenizer.encode_batch(texts, target))
        same = sum(own == theirs.pieces(t, target) for own, t in zip(ours, texts, strict=True))
        print(f"The same pieces, {'target' if target else 'source'}: {same:,} of {len(texts):,}")

    _cost("export", f"--model_dir={run}", "--format=ctranslate2")
    _cost("export", f"--model_dir={run}", "--beam_size=1", "--nostop_loops")
    few = sources[:_COMPARED]
    totals = [sum(theirs.log_probabilities(*pair)) for pair in pairs[:_COMPARED]]
    greedy = {}
    for engine in ("tensorflow", "ctranslate2"):
        translator = Translator.load(run, engine=engine, beam_size=1, **_BARE)
        scores = zip(translator.score(few, references[:_COMPARED]), totals, strict=True)
        gap = max(abs(own.log_probability - total) / own.pieces for own, total in scores)
        print(f"The widest gap in log-probability a piece, {engine}: {gap:.1e}")
        greedy[engine] = translator.translate(few, split_sentences=False)
    saved_model = SavedModelEngine(f"{run}/export/2", translator.config.d_model)
    greedy["SavedModel"] = [best.text for (best,) in saved_model(few)]
    expected = theirs.greedy(few)
    for engine, found in greedy.items():
        same = sum(map(str.__eq__, found, expected))
        print(f"The same greedy translation, {engine}: {same} of {len(few)}", flush=True)

    ours_in_full = Translator.load(run, **_BARE).translate(sources, split_sentences=False)
    for name, found in (("ours", ours_in_full), ("transformers", theirs.translate(sources))):
        print(
            f"Beam search, {name}:", metrics.score(found, references, translator.config.target_lang)
        )


def _cost(name: str, *flags: str) -> str:
    """Runs a command as a user does."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", f"trainers.{name}", *flags], stdout=sys.stderr
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise UserError(f"`{name}` failed.")
    return f"{time.perf_counter() - start:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def _with_random_weights(name: str, folder: Path) -> str:
    shutil.copytree(name, folder, copy_function=shutil.copyfile)
    folder.chmod(0o700)
    config = transformers.MarianConfig.from_pretrained(folder)
    transformers.MarianMTModel(config).save_pretrained(folder)
    return str(folder)


if __name__ == "__main__":
    command.run(benchmark, Options)
