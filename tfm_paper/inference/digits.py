"""Tells the numbers that a model has got wrong from those that it has translated.

They are not part of the guarantee, since they may rightly change, as "5 pm" does to "17 Uhr".
"""

import difflib
import re
from collections import Counter

NUMBER = re.compile("[0-9]+")
_SMALL = re.compile(r"(?<![\w-])(?:1[0-2]|[1-9])(?![\w-])", re.ASCII)  # May be a word, or a month.
_LEAST_LIKENESS = 0.8  # One digit of three or more is lost or added, or one of five is wrong.


def keeps_numbers(translation: str, source: str) -> bool:
    """False if a number is dropped or doubled, and no new one may stand for it."""
    if not NUMBER.search(source):
        return True
    own, found = (Counter(NUMBER.findall(text)) for text in (source, translation))
    needed = own - Counter(_SMALL.findall(source))
    return needed <= found <= own or not found.keys() <= own.keys()


def with_numbers_mended(translation: str, source: str) -> str:
    """Mends each number that is copied nearly right, as `411` for `4711`."""
    if not (own := NUMBER.findall(source)):
        return translation
    # Separators differ by language, and zeros go with the unit: 1500万 is 15 million.
    digits = "".join(NUMBER.findall(translation))
    lost = [number for number in own if number.rstrip("0") not in digits]

    def mended(number: re.Match[str]) -> str:
        near = difflib.get_close_matches(number[0], lost, 1, _LEAST_LIKENESS)
        return near[0] if near and number[0] not in own and len(near[0]) > 2 else number[0]

    return NUMBER.sub(mended, translation)
