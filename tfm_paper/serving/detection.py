"""Detects the language of a request's text, for `source=auto` and `/detect`.

The detector knows 140 languages, and cannot tell them apart from only a word or two. Clients mostly
send text in a language that the server translates, so such languages get a higher prior
probability.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tfm_paper.text.language_id import language_probabilities
from tfm_paper.text.languages import language_code

# A language that the server lacks has odds of 1. Higher odds would keep more short strings in a
# served language, but would also take more foreign sentences for it.
_ODDS_OF_A_SOURCE = 30
_ODDS_OF_ANOTHER_SERVED_LANGUAGE = 10


class Detection(NamedTuple):
    """A language that a text may be in, with its probability."""

    language: str  # The server's own tag, if it serves this language.
    probability: float


def detect(text: str, sources: Sequence[str], served: Sequence[str]) -> list[Detection]:
    """Returns the languages that a text may be in with their probabilities, the likeliest first.

    Args:
        sources: The languages, such as `de`, that the server can translate into the requested
            target language. These are favoured the most.
        served: The source and target languages of all the server's models. These are favoured over
            languages that the server does not have.
    """
    likelihoods = language_probabilities(text)
    served_codes = set(map(language_code, served))
    foreign = {code: value for code, value in likelihoods.items() if code not in served_codes}
    weights = {}
    for tag in dict.fromkeys([*sources, *served]):  # The first wins a tie, as for `42`.
        odds = _ODDS_OF_A_SOURCE if tag in sources else _ODDS_OF_ANOTHER_SERVED_LANGUAGE
        if language_code(tag) in likelihoods:
            weights[tag] = odds * likelihoods[language_code(tag)]
        elif tag in sources:  # The identifier lacks this language, and takes it for some other.
            weights[tag] = sum(foreign.values())
    weights |= foreign
    total = sum(weights.values())
    found = [Detection(tag, weight / total) for tag, weight in weights.items()]
    return sorted(found, key=lambda detection: detection.probability, reverse=True)
