"""Mends a number that a model has copied nearly right, as `411` for `4711`.

A number may rightly change, as where "5 pm" becomes "17 Uhr", so no other is touched.
"""

import difflib
import re

NUMBER = re.compile("[0-9]+")
_LEAST_LIKENESS = 0.8  # One digit of three or more is lost or added, or one of five is wrong.


def with_numbers_mended(translation: str, source: str) -> str:
    if not (own := NUMBER.findall(source)):
        return translation
    # Separators differ by language, and zeros go with the unit: 1500万 is 15 million.
    digits = "".join(NUMBER.findall(translation))
    lost = [number for number in own if number.rstrip("0") not in digits]

    def mended(number: re.Match[str]) -> str:
        near = difflib.get_close_matches(number[0], lost, 1, _LEAST_LIKENESS)
        return near[0] if near and number[0] not in own and len(near[0]) > 2 else number[0]

    return NUMBER.sub(mended, translation)
