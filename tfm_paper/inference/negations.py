"""Finds the words that negate a sentence. Losing one reverses its meaning."""

import regex

from tfm_paper.text.languages import language_code

_NEGATIONS = {
    "en": r"\b(?:not?|never|nothing|none|nobody|nowhere|neither|nor|without|cannot|\w+n['’]t)\b",
    "de": r"\b(?:nicht\w*|nie|niemals|niemand\w*|nirgend\w+|kein\w*|weder|ohne|nein)\b",
    "fr": r"\b(?:pas|non|jamais|rien|aucune?|ni|sans|nulle?)\b",
    "es": r"\b(?:no|nunca|jamás|nada|nadie|ning[uú]n\w*|ni|sin|tampoco)\b",
    "it": r"\b(?:non|no|mai|niente|nulla|nessun\w*|né|senza)\b",
    "pt": r"\b(?:não|nunca|jamais|nada|ninguém|nenhum\w*|nem|sem)\b",
    "ro": r"\b(?:nu|nici\w*|nimic|nimeni|fără)\b",
    "ru": r"\b(?:не|нет|ни|никогда|ничего|никто|без|нельзя)\b",
    "zh": "[不没沒未无無勿]",
}


def find_negations(text: str, language: str) -> list[tuple[int, int]]:
    """Returns where each negation starts and ends. A language that is not listed here has none."""
    pattern = _NEGATIONS.get(language_code(language))
    return [found.span() for found in regex.finditer(f"(?i){pattern}", text)] if pattern else []
