"""Checks that a translation's numbers have the values of its source's, and mends near misses.

A right translation may change how a number is written: `1,299.99` becomes `1.299,99`, and `5:30 pm`
becomes `17:30`. It may also convert the unit, as from `183 pounds` to `83 kg`.
"""

import collections
import re
from typing import NamedTuple

from tfm_paper.inference.alignment import Alignment
from tfm_paper.text.languages import language_code
from tfm_paper.text.spans import Span, SpanKind, replace
from tfm_paper.text.units import MAGNITUDES, unit_of

_NUMBER = re.compile(
    r"[1-9][0-9]{0,2}(?:[ \xa0\u202f'][0-9]{3})+(?:[.,][0-9]+)?(?![0-9])"  # 1 299,99
    r"|[0-9]+\./[0-9]+\./[0-9]+"  # A date that has gained a German model's ordinal dots.
    r"|[0-9]+(?:[-.,:/][0-9]+)*"
)
_SEPARATOR = re.compile("[^0-9]")
_IN_THOUSANDS = re.compile(
    r"(?P<whole>[1-9][0-9]{0,2}(?P<mark>[^-:/0-9])[0-9]{3}(?:(?P=mark)[0-9]{3}){0,4})"
    r"(?:(?!(?P=mark))[.,](?P<fraction>[0-9]+))?"
)
_DECIMAL = re.compile("[0-9]+[.,][0-9]+")
_TIME = re.compile("([012]?[0-9]):([0-5][0-9])")
_MONTHS = {str(month) for month in range(1, 13)}
_WITH_DECIMAL_POINT = ("en", "zh", "ja", "ko", "he", "hi", "ms", "th")  # The others have a comma.
_DIGITS_A_SLIP = 3  # A near miss has at most one lost or added digit for so many right ones.
_NEAR = 2  # Words. Attention is often on a number's neighbour, such as its unit.

Reading = tuple[str, ...]  # The groups of digits that make a value: `1,299.99` is ("1299", "99").


class Number(NamedTuple):
    """A number in a text, with its separators. It may be a date, a time or a range."""

    start: int
    end: int
    text: str
    unit: str  # "" if it has none, or one that we do not know.

    @property
    def digits(self) -> str:
        return _SEPARATOR.sub("", self.text)

    @property
    def groups(self) -> list[str]:
        """The number's runs of digits, without leading zeros."""
        return [group.lstrip("0") or "0" for group in _SEPARATOR.split(self.text)]

    def readings(self) -> set[Reading]:
        """Returns each value that the number could have. Equal numbers share one."""
        whole, *rest = _SEPARATOR.split(self.text)
        readings = {(self.groups[0], *rest)}
        if found := _IN_THOUSANDS.fullmatch(self.text):
            readings.add(_decimal(_SEPARATOR.sub("", found["whole"]), found["fraction"] or ""))
        elif _DECIMAL.fullmatch(self.text):
            readings.add(_decimal(whole, rest[0]))
        elif found := _TIME.fullmatch(self.text):
            hours = {str(hour % 24) for hour in (int(whole), int(whole) + 12)}
            readings |= {(hour, found[2]) for hour in hours}
            readings |= {(hour,) for hour in hours if found[2] == "00"}
        elif len(rest) > 1:  # A date's parts come in another order in each language.
            readings.add(("date", *sorted(self.groups)))
        return readings


class Comparison(NamedTuple):
    """How the numbers of a translation differ from those of its source."""

    lost: list[Number]  # The source's numbers whose values the translation lacks.
    new: list[Number]  # The translation's numbers whose values the source lacks.
    repeated: int  # How many further copies of the source's numbers the translation has.


def compare_numbers(source: str, translation: str) -> Comparison:
    """Finds the numbers that a translation has lost, made up or repeated.

    A number is not lost if it is written out, as those up to 12 often are, or if the translation
    has a new number in another unit.
    """
    in_source, in_translation = _find_numbers(source), _find_numbers(translation)
    if not in_source:
        return Comparison([], in_translation, 0)
    unmatched = collections.defaultdict[Reading, list[Number]](list)
    for number in reversed(in_source):
        for reading in number.readings():
            unmatched[reading].append(number)
    kept = set()
    new = []
    repeated = 0
    for number in in_translation:
        queues = [unmatched[reading] for reading in sorted(number.readings() & unmatched.keys())]
        for queue in queues:
            while queue and queue[-1] in kept:
                queue.pop()
        if any(queues):
            kept.add(next(filter(None, queues)).pop())
        elif queues:
            repeated += 1
        else:
            new.append(number)

    lone = {number.groups[0] for number in in_translation if len(number.groups) == 1}
    new_units = {number.unit for number in new}
    lost = [
        number
        for number in in_source
        if not (
            number in kept
            or _may_be_written_out(number, source)
            or _is_written_apart(number, lone)
            or any(_is_conversion(number.unit, unit) for unit in new_units)
        )
    ]
    return Comparison(lost, new, repeated)


def mend_numbers(
    translation: str, comparison: Comparison, alignment: Alignment, languages: tuple[str, str]
) -> str:
    """Corrects each number that is a near miss of the source's number that it is aligned with.

    A near miss has the same unit, and differs only by its separators and a few lost or added
    digits, as `1999` does from `19.99` and `411` from `4711`.

    Args:
        languages: Those of the source and of the translation.
    """
    lost_at = {
        word: number
        for number in comparison.lost
        for word in alignment.source.within(number.start, number.end)
    }
    used = set()
    corrections = []
    for wrong in comparison.new:
        linked = alignment.sources_of(alignment.target.within(wrong.start, wrong.end))
        distances = sorted(range(-_NEAR, _NEAR + 1), key=abs)
        near = [lost_at.get(word + distance) for distance in distances for word in linked]
        if len(comparison.lost) == len(comparison.new) == 1:  # Then they can only be each other's.
            near = [*comparison.lost]
        for right in near:
            if right and right not in used and _is_near_miss(wrong, right):
                used.add(right)
                text = localised(right.text, languages)
                corrections.append(Span(wrong.start, wrong.end, SpanKind.LITERAL, text))
                break
    return replace(translation, corrections)


def localised(number: str, languages: tuple[str, str]) -> str:
    """Swaps the commas and points of a number such as `1,500`, if the target language would.

    Copied as it is, that number would mean 1.5 in German. One such as `3.10` is left alone, since
    it cannot be misread, and may be a version.
    """
    source_mark, target_mark = (
        "," if language_code(language) in _WITH_DECIMAL_POINT else "." for language in languages
    )
    found = _IN_THOUSANDS.fullmatch(number)
    is_an_address = number.count(".") == 3
    if all(languages) and found and found["mark"] == source_mark != target_mark:
        return number if is_an_address else number.translate(str.maketrans(".,", ",."))
    return number


def _find_numbers(text: str) -> list[Number]:
    return [
        Number(*found.span(), found[0], unit_of(text, *found.span()))
        for found in _NUMBER.finditer(text)
    ]


def _decimal(whole: str, fraction: str) -> Reading:
    return (whole, fraction.rstrip("0")) if fraction.strip("0") else (whole,)


def _may_be_written_out(number: Number, source: str) -> bool:
    """Whether a number is a small one that stands alone, and not in a name such as `A-2`."""
    neighbours = source[number.start - 1 : number.start] + source[number.end : number.end + 1]
    return number.text in _MONTHS and not re.search("[A-Za-z-]", neighbours)


def _is_written_apart(number: Number, lone_numbers: set[str]) -> bool:
    """Whether a range, time or date is translated in parts, as in `10 to 20` or `3 May 2020`."""
    if number.text.isdecimal() or any(p.fullmatch(number.text) for p in (_DECIMAL, _IN_THOUSANDS)):
        return False
    missing = [group for group in number.groups if group not in lone_numbers]
    return not missing or (len(number.groups) == 3 and len(missing) == 1 and missing[0] in _MONTHS)


def _is_conversion(unit: str, other: str) -> bool:
    return unit != other and (bool(unit and other) or unit in MAGNITUDES or other in MAGNITUDES)


def _is_near_miss(wrong: Number, right: Number) -> bool:
    if wrong.unit != right.unit:
        return False
    shorter, longer = sorted([wrong.digits, right.digits], key=len)
    if shorter == longer:
        return True
    remaining = iter(longer)
    is_subsequence = all(digit in remaining for digit in shorter)
    return is_subsequence and len(longer) - len(shorter) <= len(right.digits) // _DIGITS_A_SLIP
