"""What every reader is told, and what it gives: sentence pairs with the places they came from."""

import os
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from tfm_paper.text.characters import plainly_spaced

Languages = tuple[str, str]  # Of the source and the target. One that is not known is "".

_BREAK = "\x00-\x08\n-\x1f\x7f\x85\u2028\u2029"  # Any control character but the tab.
# Only the start of a run of blanks is tried, or a long run would take quadratic time.
_GAP = re.compile(f"(?<![ \t])[ \t]*+[{_BREAK}][ \t{_BREAK}]*| {{2,}}")
# What databases and spreadsheets write for no text. The second kind can also be a word.
_NOTHING = {"_ _ NULL _ _", "\\N", "#N/A", "#ERROR!", "#NAME?", "#REF!", "#VALUE!"}
_NOTHING_OR_A_WORD = {"NULL", "null", "None", "NaN", "nan", "NA", "N/A", "n/a", "<NA>", "(null)"}


class Reading(NamedTuple):
    """What the flags say of a file."""

    source_lang: str = ""
    target_lang: str = ""
    columns: str = ""
    encoding: str = ""

    @property
    def languages(self) -> Languages:
        return self.source_lang, self.target_lang

    def or_in(self, languages: Languages) -> "Reading":
        """Takes these for the languages that the flags leave open."""
        source, target = self.source_lang or languages[0], self.target_lang or languages[1]
        return self._replace(source_lang=source, target_lang=target)


class Pair(NamedTuple):
    source: str
    target: str
    file: str
    line: int

    @property
    def is_whole(self) -> bool:
        return bool(self.source and self.target)

    @property
    def place(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


class PairFile(NamedTuple):
    pairs: Iterator[Pair]  # Those with an empty side too.
    languages: Languages = ("", "")  # By the file's own labels.


def make_pair(source: str, target: str, file: str, line: int) -> Pair:
    """Returns a pair that is the same whichever format held it, and whichever program saved it."""
    source, target = _clean(source), _clean(target)
    if len(source) < 13 or len(target) < 13:
        source, target = _or_nothing(source, target), _or_nothing(target, source)
    return Pair(source, target, file, line)


def _clean(text: str) -> str:
    """Returns one line, in the one spelling that `Tokenizer.normalize` gives input too."""
    if "__NULL__" in text:  # In the TED talks, it also stands for a missing part of a sentence.
        return ""
    if "  " in text or not text.isprintable():
        text = _GAP.sub(" ", plainly_spaced(text))
    return unicodedata.normalize("NFC", text.strip())


def _or_nothing(text: str, other_side: str) -> str:
    beside_a_sentence = " " in other_side and other_side[-1] in ".!?"
    beside_a_sentence |= other_side.count(" ") > 1 or other_side.endswith(tuple("。！？"))
    return "" if text in _NOTHING or (text in _NOTHING_OR_A_WORD and beside_a_sentence) else text
