"""Detects and repairs numbers that a model has copied wrongly into a translation.

A translation is not forced to contain every number of its source, because a correct translation may
change a number: "5 pm" becomes "17 Uhr".
"""

import difflib
import re
from collections import Counter

NUMBER = re.compile("[0-9]+")
# A number from 1 to 12 may rightly be translated as a word, or as the name of a month.
_SMALL_NUMBER = re.compile(r"(?<![\w-])(?:1[0-2]|[1-9])(?![\w-])", re.ASCII)
# This allows one lost or added digit in a number of three or more, or one wrong digit in five.
_MIN_SIMILARITY = 0.8


def keeps_numbers(translation: str, source: str) -> bool:
    """Returns whether a translation has neither dropped nor repeated a number of its source.

    A translation that has a new number always passes, since it may have converted a time or a unit.
    The numbers from 1 to 12 may be missing, since they are often written out.
    """
    if not NUMBER.search(source):
        return True
    in_source = Counter(NUMBER.findall(source))
    in_translation = Counter(NUMBER.findall(translation))
    required = in_source - Counter(_SMALL_NUMBER.findall(source))
    has_new_number = any(number not in in_source for number in in_translation)
    return has_new_number or required <= in_translation <= in_source


def repair_numbers(translation: str, source: str) -> str:
    """Corrects numbers that a translation copied almost right, such as `411` for `4711`."""
    source_numbers = NUMBER.findall(source)
    if not source_numbers:
        return translation
    # Separators and trailing zeros are ignored, as they differ by language: 1500万 is 15 million.
    digits = "".join(NUMBER.findall(translation))
    missing = [number for number in source_numbers if number.rstrip("0") not in digits]

    def repair(match: re.Match[str]) -> str:
        number = match[0]
        similar = difflib.get_close_matches(number, missing, n=1, cutoff=_MIN_SIMILARITY)
        if similar and number not in source_numbers and len(similar[0]) > 2:
            return similar[0]
        return number

    return NUMBER.sub(repair, translation)
