"""The types that all corpus readers share, and the cleaning that every sentence pair gets."""

import os
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from tfm_paper.text.characters import plainly_spaced

Languages = tuple[str, str]  # The source and target languages. An unknown one is "".

_BREAK = "\x00-\x08\n-\x1f\x7f\x85\u2028\u2029"  # Any control character but the tab.
# Only the start of a run of blanks is tried, or a long run would take quadratic time.
_GAP = re.compile(f"(?<![ \t])[ \t]*+[{_BREAK}][ \t{_BREAK}]*| {{2,}}")
# What databases and spreadsheets write for a missing value. The second kind can also be a word.
_NULL_MARKERS = {"_ _ NULL _ _", "\\N", "#N/A", "#ERROR!", "#NAME?", "#REF!", "#VALUE!"}
_NULL_MARKERS_OR_WORDS = {
    "NULL",
    "null",
    "None",
    "NaN",
    "nan",
    "NA",
    "N/A",
    "n/a",
    "<NA>",
    "(null)",
}


class Reading(NamedTuple):
    """The flags that say how to read a corpus file."""

    source_lang: str = ""
    target_lang: str = ""
    columns: str = ""
    encoding: str = ""

    @property
    def languages(self) -> Languages:
        return self.source_lang, self.target_lang

    def with_default_languages(self, languages: Languages) -> "Reading":
        """Returns a copy in which an empty source or target language is taken from `languages`."""
        source = self.source_lang or languages[0]
        target = self.target_lang or languages[1]
        return self._replace(source_lang=source, target_lang=target)


class Pair(NamedTuple):
    """A sentence and its translation, with the file and line that they came from."""

    source: str
    target: str
    file: str
    line: int

    @property
    def is_whole(self) -> bool:
        """Whether both the source and the target have text."""
        return bool(self.source and self.target)

    @property
    def place(self) -> str:
        """The file and line for a message, as in `train.tsv:12`."""
        return f"{os.path.basename(self.file)}:{self.line}"


class PairFile(NamedTuple):
    """An opened corpus file, whose pairs can be iterated once."""

    pairs: Iterator[Pair]  # This includes the pairs that have an empty side.
    languages: Languages = ("", "")  # The languages that the file's header or tags name.


def make_pair(source: str, target: str, file: str, line: int) -> Pair:
    """Builds a `Pair` from a source and a target text, with their spaces and accents normalized.

    A text that only marks a missing value, such as `#N/A`, becomes "".
    """
    source, target = _clean(source), _clean(target)
    if len(source) < 13 or len(target) < 13:  # No null marker is longer.
        source, target = _unless_null(source, target), _unless_null(target, source)
    return Pair(source, target, file, line)


def _clean(text: str) -> str:
    """Returns the text on one line, with single plain spaces and in Unicode's NFC form.

    Returns "" for a text that contains `__NULL__`, which marks missing words in some corpora.
    """
    if "__NULL__" in text:  # In the TED talks, it also stands for a missing part of a sentence.
        return ""
    if "  " in text or not text.isprintable():
        text = _GAP.sub(" ", plainly_spaced(text))
    return unicodedata.normalize("NFC", text.strip())


def _unless_null(text: str, other_side: str) -> str:
    """Returns "" if `text` marks a missing value, as `#N/A` does, and else `text` itself.

    A word such as `None` or `NULL` counts as such a marker only if its supposed translation,
    `other_side`, is a whole sentence. Otherwise it may really be the word to translate.
    """
    if text not in _NULL_MARKERS_OR_WORDS:
        return "" if text in _NULL_MARKERS else text
    is_beside_a_sentence = (
        other_side.count(" ") > 1
        or (" " in other_side and other_side.endswith((".", "!", "?")))
        or other_side.endswith(("。", "！", "？"))
    )
    return "" if is_beside_a_sentence else text
