"""Keeps the mark that gives a label its keyboard shortcut: GTK's `C_ut`, or Qt's `E&xit`.

The model sees the label without it. The mark then goes before the same letter, if there is one.
"""

from collections.abc import Callable

import regex

from tfm_paper.text.spans import blank_spans, change_outside_spans

_MARKED_WORD = regex.compile(r"(?P<before>[\p{L}\p{N}]*)(?P<mark>[_&])(?P<after>[\p{L}\p{N}]+)")
_ON_KEYBOARDS = regex.compile(r"[A-Za-z\p{Cyrillic}\p{Greek}]")
_ENDING = regex.compile(r"(?r)[\s.…:：]*$")
_SHORTEST_IN_A_NAME = 3  # Letters. Each part of `file_name` has as many, and `co_lumn` has not.


def keeping_shortcut(label: str, translate: Callable[[str], str]) -> str:
    """Translates a string with `translate`. If it has a shortcut mark, so has the result."""
    position = _find_mark(label)
    if position is None:
        return translate(label)
    mark, key = label[position], label[position + 1]
    plain = label[:position] + label[position + 1 :]
    translation = translate(plain)
    if translation == plain:
        return label
    # Both toolkits show a doubled mark as the character itself.
    translation = change_outside_spans(
        translation, lambda text: regex.sub(f"{mark}+", mark * 2, text)
    )
    return _with_mark(translation, mark, key)


def _find_mark(label: str) -> int | None:
    """Returns the position of a label's shortcut mark. `file_name` and `R&D` have none."""
    text = blank_spans(label, " ").replace("&&", "  ").replace("__", "  ")
    marks = list(regex.finditer(r"[_&](?=[\p{L}\p{N}])", text))
    if len(marks) != 1 or (marks[0][0] == "_" and text.count("_") > 1):
        return None
    word = _MARKED_WORD.search(text)
    before, after = word["before"], word["after"]
    if before and not after.islower():  # MERGE_HEAD, Sao_Paulo, AT&T
        return None
    is_label = text.lstrip()[0].isupper() and not regex.search(r"(?<!\.)\.\s*$|\n", text)
    if before.islower() and word["mark"] == "_":
        has_short_part = min(len(before), len(after)) < _SHORTEST_IN_A_NAME
        if not (is_label and (has_short_part or len(text.split()) <= 4)):
            return None
    return word.start("mark")


def _with_mark(translation: str, mark: str, key: str) -> str:
    text = blank_spans(translation, " ")
    same_letter = regex.escape(key)
    for pattern in (rf"(?i)\b{same_letter}", f"(?i){same_letter}", _ON_KEYBOARDS):
        if found := regex.search(pattern, text):
            return translation[: found.start()] + mark + translation[found.start() :]
    # Chinese and Japanese labels name the key in brackets: 文件(_F)
    ending = _ENDING.search(translation).start()
    return f"{translation[:ending]}({mark}{key.upper()}){translation[ending:]}"
