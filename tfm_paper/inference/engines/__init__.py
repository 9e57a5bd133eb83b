"""What every engine agrees on: texts in, ranked hypotheses out."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

from tfm_paper.config import Config
from tfm_paper.config.flags import setting
from tfm_paper.errors import UserError

ENGINES = ("tensorflow", "ctranslate2")
GPU_FACTOR = 4  # By default, a GPU's batches are so many times a CPU's.
LONGEST_WORD = 4  # A long text is cut between words, and a longer word counts as several.
SCORED_TOKENS = 1_024  # In a batch of given translations, whose logits are all held at once.
WARM_UP_TEXTS = ["A first text.", "你好。"]
_PIECES = 4_096  # In a CPU's batch, by default.
_SHORT = 32  # A shorter source counts as this, since its translation may grow to any length.
_SENTENCE = 64  # Pieces. `--batch_size` counts sentences of up to this length.
_FULL_BEAM = 8  # The widest beam for which a batch is full.

Ids = Sequence[int]  # A text's, with EOS.


class Hypothesis(NamedTuple):
    text: str
    score: float  # Log-probability / length penalty: 0 at best.


class Engine(Protocol):
    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        """Returns `n_best` translations of each text, best first. A blank text gives empty ones."""


class ScoringEngine(Engine, Protocol):
    def log_probabilities(self, sources: Sequence[Ids], targets: Sequence[Ids]) -> list[float]:
        """Returns that of each target, given its source."""


def engine_setting() -> Any:
    """Declares `--engine`, for each command that has it."""
    hint = "ctranslate2 starts sooner, and needs: export --format=ctranslate2."
    return setting(ENGINES[0], hint, choices=ENGINES)


class Budget(NamedTuple):
    """Sources are searched together while their number x the longest stays within `pieces`."""

    pieces: int
    shortest: int  # The least that a source counts for.

    @classmethod
    def of(cls, batch_size: int | None, beam_size: int, on_gpu: bool) -> Self:
        """A wide beam gets fewer pieces, to bound the memory."""
        pieces, shortest = _PIECES * (GPU_FACTOR if on_gpu else 1), _SHORT
        if batch_size:
            pieces, shortest = min(batch_size, 1 << 20) * _SENTENCE, _SENTENCE
        return cls(pieces * min(beam_size, _FULL_BEAM) // beam_size, shortest)


def ensemble_config(members: Sequence[Config]) -> Config:
    """The first member's settings hold, but a source must fit them all."""
    return dataclasses.replace(members[0], max_length=min(own.max_length for own in members))


def check_n_best(n_best: int, beam_size: int) -> None:
    if not 1 <= n_best <= beam_size:
        raise UserError(f"--n_best={n_best} must lie between 1 and --beam_size={beam_size}.")
