"""The interface of an engine, which takes sentences and returns their ranked translations.

There are two engines, TensorFlow and CTranslate2. `choice.py` picks one for a run.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

from tfm_paper.errors import UserError

GPU_FACTOR = 4  # By default, a GPU's batches are so many times as large as a CPU's.
SCORED_TOKENS = 1_024  # In a batch of given translations, whose logits are all held at once.
WARM_UP_TEXTS = ["A first text.", "你好。"]
_PIECES = 4_096  # In a CPU's batch, by default.
_SHORT = 32  # A shorter source counts as this, since its translation may grow to any length.
_SENTENCE = 64  # Pieces. `--batch_size` counts sentences of up to this length.
_FULL_BEAM = 8  # A wider beam gets smaller batches.

Ids = Sequence[int]  # A text's token ids, ending in EOS.


class Hypothesis(NamedTuple):
    """A translation and its score: its log-probability divided by the length penalty."""

    text: str
    score: float


class Engine(Protocol):
    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        """Returns `n_best` translations of each text, best first.

        The translations of a blank text are empty strings.
        """


class ScoringEngine(Engine, Protocol):
    def log_probabilities(self, sources: Sequence[Ids], targets: Sequence[Ids]) -> list[float]:
        """Returns the log-probability of each target, given the source at the same index."""


class Budget(NamedTuple):
    """The size limit of a batch of source sentences, counted in tokens with the padding.

    A batch's size is its number of sentences times the length of its longest sentence.
    """

    pieces: int
    shortest: int  # A shorter source counts as this long.

    @classmethod
    def of(cls, batch_size: int | None, beam_size: int, on_gpu: bool) -> Self:
        """Returns the limit on the source tokens in a batch, given `--batch_size` in sentences.

        Without `batch_size` a default applies, which is larger on a GPU. A beam size above 8 lowers
        the limit in proportion, so that memory use does not grow with the beam.
        """
        if batch_size:
            pieces, shortest = min(batch_size, 1 << 20) * _SENTENCE, _SENTENCE
        else:
            pieces, shortest = _PIECES * (GPU_FACTOR if on_gpu else 1), _SHORT
        return cls(pieces * min(beam_size, _FULL_BEAM) // beam_size, shortest)


def check_n_best(n_best: int, beam_size: int) -> None:
    if not 1 <= n_best <= beam_size:
        raise UserError(f"--n_best={n_best} must lie between 1 and --beam_size={beam_size}.")
