"""What every engine agrees on: texts in, ranked hypotheses out."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from tfm_paper.errors import UserError
from tfm_paper.settings import setting

ENGINES = ("tensorflow", "ctranslate2")
BATCH_SIZE = 64  # Sentences searched together, unless the user says otherwise.
TOKENS_A_SENTENCE = 64  # A batch of longer sentences holds fewer, to bound the memory.
LONGEST_WORD = 4  # A long text is cut between words, and a longer word counts as several.

# White space and control characters, in a form that Python's `re` and TensorFlow's RE2 both read.
BLANKS = "[\\x00-\\x20\\x7f\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"
LINE_BREAKS = "[\\x00-\\x1f\\x7f\x85\u2028\u2029]+"


class Hypothesis(NamedTuple):
    text: str
    score: float  # Log-probability / length penalty: 0 at best.


class Engine(Protocol):
    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        """Returns `n_best` translations of each text, best first. A blank text gives empty ones."""


def engine_setting() -> Any:
    """Declares `--engine`, for each command that has it."""
    hint = "ctranslate2 starts sooner, and needs: export --format=ctranslate2."
    return setting(ENGINES[0], hint, choices=ENGINES)


def length_penalty(length: Any, alpha: float) -> Any:
    """Returns the divisor of section 6.1 for a length with EOS: a number, or a float tensor."""
    return ((5 + length) / 6) ** alpha


def check_n_best(n_best: int, beam_size: int) -> None:
    if not 1 <= n_best <= beam_size:
        raise UserError(f"--n_best={n_best} must lie between 1 and --beam_size={beam_size}.")


def one_line(text: str) -> str:
    """Strips `text`, and puts a space for each run of line breaks and control characters."""
    text = re.sub(LINE_BREAKS, " ", text)
    return re.sub(f"^{BLANKS}+|(?<!{BLANKS}){BLANKS}+$", "", text)


def primary_language(code: str) -> str:
    """Returns `zh` for `zh-CN`, `ZH_tw` or `cmn`, and `en` for `en-US`."""
    language = re.split("[-_]", code.lower())[0]
    return {"cmn": "zh", "zho": "zh", "yue": "zh", "jpn": "ja"}.get(language, language)


def joiner(language: str) -> str:
    """Returns what a language puts between two sentences."""
    return "" if primary_language(language) in ("zh", "ja") else " "
