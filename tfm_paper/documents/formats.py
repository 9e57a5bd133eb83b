"""Names the formats of documents, and tells a file's format from its extension."""

import os

from tfm_paper.errors import UserError
from tfm_paper.text.characters import truncate

TEXT = "text"  # Lines, which are not a document.
FORMAT_OF_EXTENSION = {
    ".html": "html",
    ".htm": "html",
    ".xhtml": "html",
    ".md": "markdown",
    ".markdown": "markdown",
    ".po": "po",
    ".pot": "po",
    ".xlf": "xliff",
    ".xliff": "xliff",
    ".json": "json",
    ".srt": "srt",
    ".vtt": "vtt",
}
DOCUMENT_FORMATS = tuple(dict.fromkeys(FORMAT_OF_EXTENSION.values()))

# Read as lines of text, these would be damaged. Any other extension is taken for text, since
# corpora have names such as `newstest2014.en`.
_UNSUPPORTED = {
    "doc", "docx", "epub", "odp", "ods", "odt", "pdf", "ppt", "pptx", "rtf", "xls", "xlsx",
    "adoc", "ipynb", "mdx", "rst", "tex", "ass", "ssa", "ttml", "arb", "mo", "properties", "resx",
    "strings", "tmx", "xcstrings", "csv", "ini", "jsonl", "toml", "xml", "yaml", "yml",
}  # fmt: skip
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


def format_of(path: str) -> str:
    """Returns the format of a file with this name, or raises `UserError` if we do not have it."""
    stem, extension = os.path.splitext(path.lower())
    if extension in _COMPRESSED:
        extension = os.path.splitext(stem)[1]
    if extension[1:] in _UNSUPPORTED:
        raise UserError(
            f"{truncate(path)} is a {extension[1:].upper()} file, which cannot be translated. "
            "Save it as HTML, Markdown, PO, XLIFF, JSON, SRT, WebVTT or plain text."
        )
    return FORMAT_OF_EXTENSION.get(extension, TEXT)
