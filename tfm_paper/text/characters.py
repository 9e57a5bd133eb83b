"""White space and invisible characters: how they are cleaned up, and shown in a message."""

import re

# White space and control characters, in a form that Python's `re` and TensorFlow's RE2 both read.
BLANKS = "[\\x00-\\x20\\x7f\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"
LINE_BREAKS = "[\\x00-\\x1f\\x7f\x85\u2028\u2029]+"
ODD_SPACES = "[\xa0\u2000-\u200a\u202f\u205f]"  # No-break, and of other widths.
_ZERO_WIDTH = "\xad\u200b\u2060\ufeff"  # Not the joiners, which change how a word or emoji looks.
_DIRECTION_MARKS = "\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"
DIRECTION_MARK = f"[{_DIRECTION_MARKS}]"
INVISIBLE = f"[{_ZERO_WIDTH}{_DIRECTION_MARKS}]"
SURROGATES = re.compile("[\ud800-\udfff]")  # A Python string can hold them, and UTF-8 cannot.


def one_line(text: str) -> str:
    """Strips `text`, and puts a space for each run of line breaks and control characters."""
    return re.sub(LINE_BREAKS, " ", text).strip()


def plainly_spaced(text: str) -> str:
    """Removes soft hyphens and zero-width spaces, and makes unusual spaces plain."""
    return re.sub(ODD_SPACES, " ", re.sub(f"[{_ZERO_WIDTH}]", "", text))


def escaped(text: str) -> str:
    """Replaces unprintable characters, such as a terminal's escape, with their backslash codes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def as_text_cell(text: str) -> str:
    """Puts an apostrophe before a text that a spreadsheet would run as a formula, such as `=A1`."""
    return "'" + text if re.match(r"\s*[-=+@－＝＋＠]", text) else text


def truncate(text: str, width: int = 100) -> str:
    """Shortens a user's text and escapes its control characters, to make it safe in a message."""
    return escaped(text if len(text) <= width else text[: width - 1] + "…")
