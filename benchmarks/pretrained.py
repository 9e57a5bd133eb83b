"""Converts a T5 or Marian model, and compares it with transformers on real text.

    pip install -e '.[huggingface]' torch transformers
    python -m benchmarks.pretrained --pretrained=google-t5/t5-small --target_lang=de \\
        --source=newstest2013.en --reference=newstest2013.de
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from typing import Any

from benchmarks.peers.transformers_model import TransformersModel
from tfm_paper import Translator, metrics
from tfm_paper.config.flags import Settings, setting
from tfm_paper.data.pairs import Reading
from tfm_paper.data.readers.aligned import open_aligned
from tfm_paper.errors import UserError
from tfm_paper.text.tokenizer import Tokenizer
from trainers import command

_COMPARED = 500  # Pairs, from the start of the files.
_BARE: dict[str, Any] = {"protect": False, "stop_loops": False}  # transformers does neither.


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    """Benchmark."""

    pretrained: str = setting("", "A Hugging Face name, or a folder.")
    source: str = setting("", "Text in the model's source language, a sentence a line.")
    reference: str = setting("", "Its translation, line for line.")
    target_lang: str = setting("", "For T5, the code of the language to translate into.")


def benchmark(given: command.Given) -> None:
    """Prints what `convert` costs, and how we compare with transformers."""
    options = Options(**given)
    if not (options.pretrained and options.source and options.reference):
        raise UserError("Give --pretrained, --source and --reference.")
    pairs = [pair[:2] for pair in open_aligned(options.source, options.reference, Reading()).pairs]
    with tempfile.TemporaryDirectory() as folder:
        run = f"{folder}/run"
        flags = [f"--pretrained={options.pretrained}", f"--target_lang={options.target_lang}"]
        print("convert:", _cost("convert", *flags, f"--model_dir={run}"), flush=True)
        theirs = TransformersModel(options.pretrained, options.target_lang)
        sources, references = (list(side) for side in zip(*pairs[:_COMPARED], strict=True))
        _compare_beam_search(theirs, run, sources, references)
        _compare_exactly(theirs, run, sources, references)


def _compare_beam_search(
    theirs: TransformersModel, run: str, sources: list[str], references: list[str]
) -> None:
    """Prints each side's speed and scores with its default search, not counting its start-up."""
    ours = Translator.load(run)
    for name, translate in (("ours", ours.translate), ("transformers", theirs.translate)):
        start = time.perf_counter()
        found = translate(sources)
        speed = len(sources) / (time.perf_counter() - start)
        scores = metrics.score(found, references, ours.config.target_lang)
        print(f"Beam search, {name}: {speed:.1f} lines a second. {scores}", flush=True)


def _compare_exactly(
    theirs: TransformersModel, run: str, sources: list[str], references: list[str]
) -> None:
    """Prints how well the pieces, the log-probabilities and the greedy translations agree."""
    from tfm_paper.inference.engines.saved_model import SavedModelEngine

    tokenizer = Tokenizer.load(run)
    for target, texts in ((False, sources), (True, references)):
        ours = map(tokenizer.to_pieces, tokenizer.encode_batch(texts, target))
        same = sum(own == theirs.pieces(t, target) for own, t in zip(ours, texts, strict=True))
        print(f"The same pieces, {'target' if target else 'source'}: {same:,} of {len(texts):,}")

    totals = list(map(sum, map(theirs.log_probabilities, sources, references)))
    greedy = {}
    for engine in ("tensorflow", "ctranslate2"):
        translator = Translator.load(run, engine=engine, beam_size=1, **_BARE)
        scores = zip(translator.score(sources, references), totals, strict=True)
        gap = max(abs(own.log_probability - total) / own.pieces for own, total in scores)
        print(f"The widest gap in log-probability a piece, {engine}: {gap:.1e}")
        greedy[engine] = translator.translate(sources, split_sentences=False)
    _cost("export", f"--model_dir={run}", "--beam_size=1", "--nostop_loops")
    saved_model = SavedModelEngine(f"{run}/export/2", translator.config.d_model)
    greedy["SavedModel"] = [best.text for (best,) in saved_model.translate_sentences(sources)]
    expected = theirs.greedy(sources)
    for engine, found in greedy.items():
        same = sum(map(str.__eq__, found, expected))
        print(f"The same greedy translation, {engine}: {same} of {len(sources)}", flush=True)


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


if __name__ == "__main__":
    command.run(benchmark, Options)
