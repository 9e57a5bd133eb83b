"""BLEU and chrF by sacreBLEU, with the tokeniser that suits the target language."""

import dataclasses
import re
from collections.abc import Sequence

from sacrebleu.metrics import BLEU, CHRF

from tfm_paper.errors import UserError
from tfm_paper.inference.engine import primary_language

_BY_LANGUAGE = {"zh": "zh"} | dict.fromkeys(("ja", "th", "lo", "km", "my"), "char")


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


def bleu_metric(references: Sequence[str], target_lang: str = "", tokenize: str = "") -> BLEU:
    """Returns the metric for these references. With no language given, their script decides."""
    if not target_lang:
        sample = "".join("".join(references[:1000]).split())
        if len(re.findall("[\u3040-\u30ff\u4e00-\u9fff]", sample)) > len(sample) / 3:
            target_lang = "ja" if re.search("[\u3040-\u30ff]", sample) else "zh"
    tokenize = tokenize or _BY_LANGUAGE.get(primary_language(target_lang), "13a")
    # `force` silences a warning about text that is already tokenised, as some corpora are.
    return BLEU(tokenize=tokenize, force=True, references=[references])


def score(
    hypotheses: Sequence[str], references: Sequence[str], target_lang: str = "", tokenize: str = ""
) -> Scores:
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
