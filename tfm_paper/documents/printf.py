"""Lets a translation reorder the placeholders of a format string, by numbering them.

Send %d files to %s.   becomes   Sende an %2$s %1$d Dateien.
"""

import re
from collections.abc import Callable

from tfm_paper.text.span_patterns import PRINTF_FORMAT

# `%m` takes no argument.
_PLACEHOLDER = re.compile(rf"%[%m]|%(?P<number>[0-9]+\$)?(?P<format>{PRINTF_FORMAT})")


def numbering_if_reordered(message: str, translate: Callable[[str], str]) -> str:
    """Translates a format string with `translate`, and numbers its placeholders if they move."""
    if "%" not in message:
        return translate(message).replace("%", "%%")
    placeholders = [found for found in _PLACEHOLDER.finditer(message) if found["format"]]
    # The width of `%*d` is an argument too, so its neighbours stay in their order.
    if len(placeholders) < 2 or any(p["number"] or "*" in p["format"] for p in placeholders):
        return translate(message)

    numbers = [f"{number}$" for number in range(1, len(placeholders) + 1)]
    unused = iter(numbers)
    translation = translate(
        _PLACEHOLDER.sub(
            lambda p: f"%{next(unused)}{p['format']}" if p["format"] else p[0], message
        )
    )
    if [p["number"] for p in _PLACEHOLDER.finditer(translation) if p["format"]] != numbers:
        return translation
    return _PLACEHOLDER.sub(lambda p: f"%{p['format']}" if p["format"] else p[0], translation)
