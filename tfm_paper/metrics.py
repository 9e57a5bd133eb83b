"""BLEU and chrF by sacreBLEU, with their bootstrap intervals and its paired test."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any
from unicodedata import is_normalized

from tfm_paper.errors import UserError
from tfm_paper.languages import CHINESE, UNSPACED_SCRIPTS, UNSPACED_WORDS, language_code
from tfm_paper.text import INVISIBLE

if TYPE_CHECKING:  # It loads at its first use: whoever opens a run needs `Scores`, and no more.
    from sacrebleu.metrics import BLEU

log = logging.getLogger(__name__)

References = Sequence[Sequence[str]]  # One or more whole translations of the test set.

_TOKENIZERS = dict.fromkeys(UNSPACED_WORDS, "char") | dict.fromkeys(CHINESE, "zh")
_INVISIBLE = re.compile(
    f"{INVISIBLE}|[\u200e\u200f\u202a-\u202e\u2066-\u2069]"
)  # And direction marks.
LEVEL = 0.05
_RESAMPLES, _FEWEST_RESAMPLES = 1_000, 40  # Under 40, no resample lies outside a 95% interval.
_SENTENCES_IN_ALL_RESAMPLES = 10_000_000  # sacreBLEU holds them at once, in about 800 MB.


@dataclasses.dataclass(frozen=True)
class Scores:
    bleu: float
    chrf: float
    signature: str  # How BLEU was computed. Scores compare only where it is the same.
    sentences: int

    def __str__(self) -> str:
        return f"{self._figures()} on {self.sentences:,} sentences ({self.signature})"

    def _figures(self) -> str:
        return f"BLEU {self.bleu:.2f}, chrF {self.chrf:.2f}"


@dataclasses.dataclass(frozen=True)
class Estimate(Scores):
    """Scores with the half-widths of their 95% intervals."""

    bleu_interval: float
    chrf_interval: float
    resamples: int

    def _figures(self) -> str:
        return (
            f"BLEU {self.bleu:.2f} ± {self.bleu_interval:.2f}, "
            f"chrF {self.chrf:.2f} ± {self.chrf_interval:.2f}"
        )


@dataclasses.dataclass(frozen=True)
class Comparison(Estimate):
    """Beside a baseline. A p-value is the chance of so large a gap between equal systems."""

    baseline: Estimate
    bleu_p_value: float
    chrf_p_value: float

    def __str__(self) -> str:
        lines = [super().__str__(), f"Baseline: {self.baseline._figures()}"]
        for name, gain, p in (
            ("BLEU", self.bleu - self.baseline.bleu, self.bleu_p_value),
            ("chrF", self.chrf - self.baseline.chrf, self.chrf_p_value),
        ):
            verdict = "significant" if p < LEVEL else "not significant"
            lines.append(f"{name} {gain:+.2f}, p = {p:.3f}: {verdict} at the {LEVEL:.0%} level")
        return "\n".join(lines)


def bleu_metric(references: References, target_lang: str = "", tokenize: str = "") -> "BLEU":
    """Returns the metric for these references. With no language given, their script decides."""
    from sacrebleu.metrics import BLEU

    language = language_code(target_lang) or _by_script(references[0])
    tokenize = tokenize or _TOKENIZERS.get(language, "13a")
    # `force` silences a warning about text that is already tokenised, as some corpora are.
    return BLEU(tokenize=tokenize, force=True, references=references)


def score(
    hypotheses: Sequence[str], references: Sequence[str], target_lang: str = "", tokenize: str = ""
) -> Scores:
    from sacrebleu.metrics import CHRF

    if len(hypotheses) != len(references) or not references:
        raise UserError(
            f"Cannot score {len(hypotheses)} translations by {len(references)} references."
        )
    bleu = bleu_metric([references], target_lang, tokenize)
    return Scores(
        bleu=bleu.corpus_score(hypotheses, None).score,
        chrf=CHRF().corpus_score(hypotheses, [references]).score,
        signature=bleu.get_signature().format(),
        sentences=len(references),
    )


def estimate(
    hypotheses: Sequence[str],
    references: References,
    baseline: Sequence[str] | None = None,
    target_lang: str = "",
    tokenize: str = "",
) -> Estimate:
    """Scores translations, and returns a `Comparison` if there are a baseline's too."""
    from sacrebleu.metrics import CHRF
    from sacrebleu.significance import PairedTest

    bleu = bleu_metric(references, target_lang, tokenize)
    metrics = {"bleu": bleu, "chrf": CHRF(references=references)}
    for doubt in _doubts(hypotheses, references, bleu):
        log.warning("%s", doubt)
    resamples = max(
        min(_RESAMPLES, _SENTENCES_IN_ALL_RESAMPLES // len(hypotheses)), _FEWEST_RESAMPLES
    )
    systems = [("", lines) for lines in (baseline, hypotheses) if lines]
    _, table = PairedTest(systems, metrics, None, "bs", resamples)()
    rows: list[tuple[Any, Any]] = list(zip(table["BLEU"], table["chrF2"], strict=True))
    about = bleu.get_signature().format(), len(hypotheses)
    *others, ours = (
        Estimate(float(b.score), float(c.score), *about, float(b.ci), float(c.ci), resamples)
        for b, c in rows
    )
    if not others:
        return ours
    # sacreBLEU counts the resamples that pass the gap, and so finds a gap of 0 significant.
    bleu_p, chrf_p = (
        new.p_value if new.score != old.score else 1.0 for old, new in zip(*rows, strict=True)
    )
    return Comparison(**vars(ours), baseline=others[0], bleu_p_value=bleu_p, chrf_p_value=chrf_p)


def _by_script(texts: Sequence[str]) -> str:
    """Returns a language that is written as the texts are, if that is without spaces."""
    import regex

    sample = "".join("".join(texts[:1000]).split())
    if len(unspaced := "".join(regex.findall(UNSPACED_SCRIPTS, sample))) <= len(sample) / 3:
        return ""
    return "zh" if len(regex.findall(r"\P{Han}", unspaced)) < len(unspaced) / 20 else "ja"


def _doubts(hypotheses: Sequence[str], references: References, bleu: "BLEU") -> Iterator[str]:
    """Yields warnings of what would mislead in a score. The score itself stays sacreBLEU's."""
    sides = {"translations": hypotheses, "references": [*itertools.chain(*references)]}
    apart = {name: _count(lambda t: not is_normalized("NFC", t), sides[name]) for name in sides}
    effect = "so words that look alike differ."
    for name, other in itertools.permutations(sides):
        if (count := apart[name]) > 2 * apart[other]:
            yield f"{count:,} of the {name} have decomposed accents (Unicode NFD), {effect}"
        if count := _count(_INVISIBLE.search, sides[name]):
            yield f"{count:,} of the {name} have invisible characters (zero-width), {effect}"
    for name, lines in [("translations", hypotheses), *(("references", own) for own in references)]:
        if 2 * _count(lambda text: "\t" in text.strip(), lines) > len(lines):
            yield (
                f"Most of the {name} hold tabs, and each line is scored as one sentence. Give each "
                "column a file of its own, and repeat --reference for several references."
            )
    if all(len(bleu.tokenizer(text).split()) < 4 for text in hypotheses):
        yield "No translation has four words, so BLEU is 0 however good they are. Go by chrF."


def _count(test: Callable[[str], object], texts: Sequence[str]) -> int:
    return sum(map(bool, map(test, texts)))
