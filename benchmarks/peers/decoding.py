"""What the decoding peers share: text in and text out, as in our `translate`.

Each runs as `python -m benchmarks.peers.NAME MODEL_DIR`, and translates the lines that have
arrived on standard input as one batch.
"""

import os
import sys
from collections.abc import Callable, Iterator

import sentencepiece

from tfm_paper.config import Config
from tfm_paper.storage.run_dir import RunDir

STEPS = 17  # Of every search in the comparison: 16 pieces, and EOS.

Vocabulary = sentencepiece.SentencePieceProcessor
# From the ids of some sources, without EOS, to those of their best translations.
Search = Callable[[list[list[int]]], list[list[int]]]


def translate(build_search: Callable[[Config, Vocabulary], Search]) -> None:
    (model_dir,) = sys.argv[1:]
    vocabulary = Vocabulary(model_file=RunDir(model_dir).vocabulary)
    search = build_search(Config.for_run(model_dir), vocabulary)
    for lines in _arrivals():
        outputs = search(vocabulary.encode(lines))
        if (lengths := {len(ids) for ids in outputs}) != {STEPS - 1}:
            raise SystemExit(f"Wrote {sorted(lengths)} pieces, and not {STEPS - 1}.")
        for text in vocabulary.decode(outputs):
            print(" ".join(text.split()))  # Random weights can spell a line break.
        sys.stdout.flush()


def _arrivals() -> Iterator[list[str]]:
    pending = b""
    while chunk := os.read(sys.stdin.fileno(), 1 << 16):
        *lines, pending = (pending + chunk).split(b"\n")
        if lines:
            yield [line.decode() for line in lines]
