"""`Document`, which gives a file's segments of text and takes their translations back."""

import bisect
import collections
import functools
import io
from collections.abc import Callable, Iterator, Mapping

from tfm_paper.documents.edits import DocumentError, Edit, EditedText, Job, Segment, line_starts
from tfm_paper.documents.formats import DOCUMENT_FORMATS
from tfm_paper.documents.inline import CODE
from tfm_paper.errors import UserError, require_extra
from tfm_paper.text.characters import SURROGATES

MAX_CHARACTERS = 20_000_000  # A long novel has a twentieth of it.


class Document:
    """A parsed document. The constructor raises `UserError` if it is not valid in its format.

    Args:
        text: The whole document.
        format: One of `DOCUMENT_FORMATS`.
        languages: Those of the source and of the translation. "" is unknown.
        name: What an error calls the document.

    Attributes:
        source: The document with LF for each line end. Segments' positions count in it.
        segments: The texts to translate, in the document's order.
    """

    def __init__(
        self, text: str, format: str, languages: tuple[str, str], name: str = "The document"
    ) -> None:
        if len(text) > MAX_CHARACTERS:
            raise UserError(f"{name} has more than {MAX_CHARACTERS:,} characters. Split it.")
        reader = io.StringIO(SURROGATES.sub("\ufffd", text.removeprefix("\ufeff")), newline=None)
        self.source = reader.read()
        self._newline = reader.newlines if isinstance(reader.newlines, str) else "\n"
        self._line_starts = line_starts(self.source)
        self._edits = _edits_function(format)
        self._languages = languages
        found: dict[tuple[int, str], Segment] = {}  # Several plural forms ask for one text.

        def collect(segment: Segment) -> str:
            found[segment.position, segment.text] = segment
            return segment.text

        try:
            self._edited(collect)
        except DocumentError as error:
            raise UserError(f"{name}, line {self.line_at(error.position)} {error}") from None
        self.segments = sorted(found.values(), key=lambda segment: segment.position)

    @property
    def texts(self) -> dict[str, int]:
        """The segments' texts, each once, with the number of the line where it first occurs."""
        lines: dict[str, int] = {}
        for segment in self.segments:
            lines.setdefault(segment.text, self.line_at(segment.position))
        return lines

    def line_at(self, position: int) -> int:
        """Returns the number of the line, from 1, that holds a position."""
        return bisect.bisect(self._line_starts, position)

    def translated(self, translations: Mapping[str, str]) -> str:
        """Returns the document in the target language, given a translation of each of `texts`."""
        return str(self.edited(translations)).replace("\n", self._newline)

    def edited(self, translations: Mapping[str, str]) -> EditedText:
        """Returns the translated document in a form that can be taken apart again."""

        def look_up(segment: Segment) -> str:
            translation = translations[segment.text]
            return translation if _codes(translation) == _codes(segment.text) else segment.text

        return self._edited(look_up)

    def _edited(self, translate: Callable[[Segment], str]) -> EditedText:
        is_empty = not self.source.strip()
        edits = () if is_empty else self._edits(self.source, Job(translate, *self._languages))
        return EditedText(self.source, edits)


def _codes(text: str) -> collections.Counter[str]:
    return collections.Counter(CODE.findall(text))


def _edits_function(format: str) -> Callable[[str, Job], Iterator[Edit]]:
    """Imports a format's module, with its parser, only when it is needed."""
    match format:
        case "html":
            from tfm_paper.documents.html import edits
        case "markdown":
            require_extra("formats", "pyromark")
            from tfm_paper.documents.markdown import edits
        case "po":
            require_extra("formats", "babel")
            from tfm_paper.documents.po import edits
        case "xliff":
            from tfm_paper.documents.xliff import edits
        case "json":
            from tfm_paper.documents.json import edits
        case "srt" | "vtt":
            require_extra("formats", "webvtt")
            from tfm_paper.documents import subtitles

            return functools.partial(subtitles.edits, is_vtt=format == "vtt")
        case _:
            raise UserError(f"{format!r} is none of the formats {', '.join(DOCUMENT_FORMATS)}.")
    return edits
