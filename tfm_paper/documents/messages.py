"""Translates one string of a program's interface, as PO, XLIFF and JSON files hold them.

The string's own tags and placeholders go to the translator as they are. Its layout is kept here.
"""

import re
from collections.abc import Iterator, Mapping

import regex

from tfm_paper.documents.edits import Job, Segment
from tfm_paper.documents.inline import is_unchanged
from tfm_paper.text.spans import (
    SpanKind,
    between,
    blank_spans,
    change_outside_spans,
    find_spans,
    has_words,
    interleave,
    is_format_string,
    with_percent_doubled,
)

_LAYOUT = re.compile(r"\s{2,}|\x1b\[[0-9;]*m|[\x00-\x1f]")  # The second is a terminal's colour.
_WRAPPED_LINE = regex.compile(r"(?r)(?:\S+ ){2}\S*[^\s.:!?]$")  # Three words, and no final mark.
_LINE_BREAK = r"\n"  # These two characters are a span, which the translator puts between words.


def translate_message(message: str, position: int, job: Job, codes: Mapping[str, str] = {}) -> str:
    """Translates a string, and keeps its line breaks, its indentation and its columns.

    Args:
        position: Where the string is in its document.
        codes: As in `Segment`.
    """
    written = []
    for text, line_breaks, layout in _split(message):
        translation = text
        spans = find_spans(text)
        if has_words(text, spans) or any(span.kind is SpanKind.CHOICE for span in spans):
            translation = job.translate(Segment(position, text, codes))
        if is_unchanged(text, translation):
            translation = text
        if line_breaks:
            translation = interleave(translation.split(_LINE_BREAK), line_breaks)
        written += [translation, layout]
    return _escaped("".join(written), message, codes)


def _split(message: str) -> Iterator[tuple[str, list[str], str]]:
    r"""Cuts a string at its layout: runs of spaces, and control characters such as line breaks.

    A sentence that goes on in the next line is not cut, but has `\n` for the line break.

    Yields:
        Each text, the white space that each `\n` in it stands for, and the layout that follows it.
    """
    may_join = _LINE_BREAK not in message
    lines: list[str] = []
    line_breaks: list[str] = []
    position = 0
    for layout in _LAYOUT.finditer(blank_spans(message, "X")):
        lines.append(message[position : layout.start()])
        position = layout.end()
        goes_on = layout[0].count("\n") == 1 and message[position : position + 1].islower()
        if may_join and goes_on and _WRAPPED_LINE.match(lines[-1]):
            line_breaks.append(layout[0])
        else:
            yield _LINE_BREAK.join(lines), line_breaks, layout[0]
            lines, line_breaks = [], []
    yield _LINE_BREAK.join([*lines, message[position:]]), line_breaks, ""


def _escaped(translation: str, message: str, codes: Mapping[str, str]) -> str:
    """Escapes the model's `%` in a format string, and its `&` in a string with tags or entities."""
    spans = find_spans(message)
    if is_format_string(message, spans):
        translation = with_percent_doubled(translation)
    is_markup = any(
        (span.is_closing_tag or span.kind is SpanKind.ENTITY) and span.text not in codes
        for span in spans
    )
    if not is_markup or "&" in "".join(between(message, spans)):
        return translation
    return change_outside_spans(translation, lambda text: text.replace("&", "&amp;"))
