"""Which language a text is in, for `source=auto` and `/detect`.

py3langid knows 140 languages, and among so many it cannot tell from a word or two. But clients
mostly send the languages that the server has, so those start with better odds.
"""

import collections
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from tfm_paper.errors import require_extra
from tfm_paper.text.languages import language_code

# Against 1 for a language that the server lacks. Higher odds would keep more short strings in a
# served language, but also take more foreign sentences for it.
_ODDS_OF_A_SOURCE = 30
_ODDS_OF_ANOTHER_SERVED_LANGUAGE = 10


class Detection(NamedTuple):
    language: str  # As the server tags it, if it has it.
    probability: float


@functools.cache
def load_identifier() -> Any:
    """Takes a second and 100 MB, so a server loads it only once it is asked to detect."""
    require_extra("serve", "py3langid")
    from py3langid import langid

    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)


def detect(text: str, sources: Sequence[str], served: Sequence[str]) -> list[Detection]:
    """Returns the languages that the text may be in, the likeliest first.

    Args:
        sources: The language tags that the request could be translated from.
        served: All the tags of the server's models, on either side.
    """
    likelihoods = collections.defaultdict[str, float](float)
    for label, likelihood in load_identifier().rank(text):
        likelihoods[language_code(label) or label] += likelihood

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
