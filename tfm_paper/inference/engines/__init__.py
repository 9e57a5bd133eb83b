"""What every engine agrees on: texts in, ranked hypotheses out."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from tfm_paper.errors import UserError
from tfm_paper.flags import setting

ENGINES = ("tensorflow", "ctranslate2")
BATCH_SIZE = 64  # Sentences searched together, unless the user says otherwise.
TOKENS_A_SENTENCE = 64  # A batch of longer sentences holds fewer, to bound the memory.
LONGEST_WORD = 4  # A long text is cut between words, and a longer word counts as several.
SCORED_TOKENS = 1_024  # In a batch of given translations, whose logits are all held at once.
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


def batch_tokens(batch_size: int, beam_size: int) -> int:
    """Returns the source pieces that are searched together: fewer as the beam grows."""
    return min(batch_size, 1 << 20) * TOKENS_A_SENTENCE * min(beam_size, _FULL_BEAM) // beam_size


def check_n_best(n_best: int, beam_size: int) -> None:
    if not 1 <= n_best <= beam_size:
        raise UserError(f"--n_best={n_best} must lie between 1 and --beam_size={beam_size}.")
