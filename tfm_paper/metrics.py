"""BLEU and chrF by sacreBLEU, with their bootstrap intervals and its paired test."""

import dataclasses
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tfm_paper.errors import UserError
from tfm_paper.languages import CHINESE, UNSPACED_WORDS, language_code

if TYPE_CHECKING:  # It loads at its first use: whoever opens a run needs `Scores`, and no more.
    from sacrebleu.metrics import BLEU

_TOKENIZERS = dict.fromkeys(UNSPACED_WORDS, "char") | dict.fromkeys(CHINESE, "zh")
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


def bleu_metric(references: Sequence[str], target_lang: str = "", tokenize: str = "") -> "BLEU":
    """Returns the metric for these references. With no language given, their script decides."""
    from sacrebleu.metrics import BLEU

    if not target_lang:
        sample = "".join("".join(references[:1000]).split())
        if len(re.findall("[\u3040-\u30ff\u4e00-\u9fff]", sample)) > len(sample) / 3:
            target_lang = "ja" if re.search("[\u3040-\u30ff]", sample) else "zh"
    tokenize = tokenize or _TOKENIZERS.get(language_code(target_lang), "13a")
    # `force` silences a warning about text that is already tokenised, as some corpora are.
    return BLEU(tokenize=tokenize, force=True, references=[references])


def score(
    hypotheses: Sequence[str], references: Sequence[str], target_lang: str = "", tokenize: str = ""
) -> Scores:
    from sacrebleu.metrics import CHRF

    if len(hypotheses) != len(references) or not references:
        raise UserError(
            f"Cannot score {len(hypotheses)} translations by {len(references)} references."
        )
    bleu = bleu_metric(references, target_lang, tokenize)
    return Scores(
        bleu=bleu.corpus_score(hypotheses, None).score,
        chrf=CHRF().corpus_score(hypotheses, [references]).score,
        signature=bleu.get_signature().format(),
        sentences=len(references),
    )


def estimate(
    hypotheses: Sequence[str],
    references: Sequence[str],
    baseline: Sequence[str] | None = None,
    target_lang: str = "",
    tokenize: str = "",
) -> Estimate:
    """Scores translations, and returns a `Comparison` if there are a baseline's too."""
    from sacrebleu.metrics import CHRF
    from sacrebleu.significance import PairedTest

    bleu = bleu_metric(references, target_lang, tokenize)
    metrics = {"bleu": bleu, "chrf": CHRF(references=[references])}
    resamples = max(
        min(_RESAMPLES, _SENTENCES_IN_ALL_RESAMPLES // len(references)), _FEWEST_RESAMPLES
    )
    systems = [("", lines) for lines in (baseline, hypotheses) if lines]
    _, table = PairedTest(systems, metrics, None, "bs", resamples)()
    rows: list[tuple[Any, Any]] = list(zip(table["BLEU"], table["chrF2"], strict=True))
    about = bleu.get_signature().format(), len(references)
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
