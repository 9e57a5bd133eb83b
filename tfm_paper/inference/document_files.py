"""Translates a file that is a document, such as a web page, into a file of the same format."""

from typing import TYPE_CHECKING

from tfm_paper.documents.document import MAX_CHARACTERS, Document
from tfm_paper.inference.output_file import OutputFile
from tfm_paper.inference.review_file import open_review
from tfm_paper.progress_bar import progress_bar
from tfm_paper.text.reading import name_of, read_text

if TYPE_CHECKING:
    from tfm_paper.inference.glossary import Terms
    from tfm_paper.inference.translator import Translator

_CHUNK = 256  # Segments that are translated between two reports of progress.


def read_document(path: str, format: str, languages: tuple[str, str], encoding: str) -> Document:
    """Reads and parses a file. The path "-" means standard input."""
    text = ""
    for block in read_text(path, encoding):
        text += block
        if len(text) > MAX_CHARACTERS:
            break  # `Document` refuses it.
    return Document(text, format, languages, name_of(path))


def write_translation(
    document: Document,
    translator: "Translator",
    output: OutputFile,
    review_output: OutputFile | None,
    split: bool,
    glossary: "Terms | None",
) -> None:
    """Translates a document. Nothing is written until all of it is translated."""
    line_of = document.texts
    texts = sorted(line_of, key=len)  # So that each batch needs little padding.
    reviewer = translator.reviewer(glossary, align=bool(review_output))
    translations: dict[str, str] = {}
    reasons: dict[str, list[str]] = {}
    with progress_bar("Translating", "segments", len(texts)) as bar:
        for start in range(0, len(texts), _CHUNK):
            chunk = texts[start : start + _CHUNK]
            numbers = [line_of[text] for text in chunk]
            results = translator.results(chunk, 1, split, glossary, numbers, protect=True)
            best = [result.best() for result in results]
            translations |= {line.source: line.target for line in best}
            reasons |= zip(chunk, reviewer(best), strict=True)
            bar.update(len(chunk))

    translated = document.translated(translations)
    with open_review(review_output) as review, output.open() as file:
        file.write(translated.encode())
        file.flush()
        for segment in document.segments:
            source, translation = map(segment.readable, (segment.text, translations[segment.text]))
            line = document.line_at(segment.position)
            review.add(line, source, translation, reasons[segment.text])
