"""What every format works with: the job that it is given, and the edits that it returns."""

import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tfm_paper.documents.inline import CODE
from tfm_paper.text.languages import language, language_code

MAX_DEPTH = 200  # Of elements, lists or objects inside one another. Real documents stay below 50.


class Segment(NamedTuple):
    """A text that is translated as a whole: a paragraph, a label, or a subtitle's sentence.

    Attributes:
        position: Where it starts in the document.
        text: What is translated. Short codes stand for the markup: `Press <1>[X2X]</1>.`
        codes: What a person would read in place of each code: `{"<1>": "", "[X2X]": "Enter", …}`.
    """

    position: int
    text: str
    codes: Mapping[str, str] = {}

    def readable(self, text: str) -> str:
        """Returns this segment's text, or its translation, without the codes."""
        return " ".join(CODE.sub(lambda code: self.codes.get(code[0], code[0]), text).split())


class Job(NamedTuple):
    """The function that translates a document's segments, and the languages, if they are known."""

    translate: Callable[[Segment], str]
    source_lang: str
    target_lang: str

    @property
    def target_tag(self) -> str:
        """The target language as documents write it, such as `pt-BR`, or "" if it is unknown."""
        return language(self.target_lang).to_tag() if language_code(self.target_lang) else ""

    def check_languages(self, position: int, source_lang: str, target_lang: str) -> None:
        """Raises `DocumentError` if a document names other languages than the model's."""
        sides = ("from", source_lang, self.source_lang), ("into", target_lang, self.target_lang)
        for direction, *names in sides:
            wanted, offered = map(language_code, names)
            if wanted and offered and wanted != offered:
                raise DocumentError(
                    position,
                    f"asks for a translation {direction} {wanted}, and the model translates "
                    f"{direction} {offered}. Use another model, or correct the file's language.",
                )


class Edit(NamedTuple):
    """Overwrites `source[start:end]`. A part that is a slice copies that stretch of the source.

    Other edits apply inside such a copy. So an image can move within its sentence, and have its
    `alt` text translated too.
    """

    start: int
    end: int
    parts: Sequence[str | slice]


class DocumentError(Exception):
    """A fault at a position in a document. The message goes on from "page.html, line 3"."""

    def __init__(self, position: int, message: str) -> None:
        super().__init__(message)
        self.position = position


def check_depth(depth: int, position: int) -> None:
    """Raises `DocumentError` if something at `position` is nested too deeply."""
    if depth > MAX_DEPTH:
        raise DocumentError(position, f"is nested more than {MAX_DEPTH} levels deep.")


def line_starts(source: str) -> list[int]:
    """Returns the position at which each line of a text starts."""
    starts = [0]
    while end := source.find("\n", starts[-1]) + 1:
        starts.append(end)
    return starts


def character_positions(source: str, byte_offsets: Iterable[int]) -> dict[int, int]:
    """Maps offsets in a text's UTF-8, as some parsers report them, to positions in the text."""
    encoded = source.encode()
    positions = {0: 0}
    previous = 0
    for offset in sorted(set(byte_offsets)):
        positions[offset] = positions[previous] + len(encoded[previous:offset].decode())
        previous = offset
    return positions


class EditedText:
    """A source text with edits. Any two of them lie apart, or one inside the other."""

    def __init__(self, source: str, edits: Iterable[Edit]) -> None:
        self._source = source
        # An insertion comes before an edit at the same place, and an edit before those inside it.
        self._edits = sorted(edits, key=lambda edit: (edit.start, edit.end > edit.start, -edit.end))
        self._starts = [edit.start for edit in self._edits]

    def __str__(self) -> str:
        return "".join(text for _, text in self.stretches())

    def stretches(
        self, within: slice = slice(None), inside: Edit | None = None
    ) -> Iterator[tuple[slice, str]]:
        """Yields stretches of the source, copied and edited in turn, and what each has become.

        Args:
            within: The part of the source to go through.
            inside: The edit that copies this part, if any.
        """
        position, end, _ = within.indices(len(self._source))
        first, stop = bisect.bisect_left(self._starts, position), bisect.bisect(self._starts, end)
        for edit in self._edits[first:stop]:
            if edit is not inside and position <= edit.start and edit.end <= end:
                yield slice(position, edit.start), self._source[position : edit.start]
                yield slice(edit.start, edit.end), "".join(self._write(edit))
                position = edit.end
        yield slice(position, end), self._source[position:end]

    def _write(self, edit: Edit) -> Iterator[str]:
        for part in edit.parts:
            if isinstance(part, str):
                yield part
            else:
                yield from (text for _, text in self.stretches(part, edit))
