"""Reads WMT's test sets, which are two SGML files until 2020 and one XML file after that."""

import html
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tfm_paper.data.pairs import PairFile, Reading
from tfm_paper.data.readers import records
from tfm_paper.data.readers.elements import read_units, root_of
from tfm_paper.errors import UserError
from tfm_paper.text.languages import language_code
from tfm_paper.text.reading import read_text

SGML_ROOTS = ("srcset", "refset", "tstset", "mteval")  # IWSLT puts <mteval> round the others.
# SGML files may hold a bare & or <, so they are read with a pattern, as sacreBLEU reads them.
SEGMENT = re.compile(r"<seg\b[^<>]*?(?:/>|>((?:(?!</?seg\b).)*+)(</seg>)?)", re.I | re.DOTALL)
_LANGUAGE = re.compile(
    r'<(?:srcset\b[^<>]*src|(?:ref|tst)set\b[^<>]*trg)lang="(?!any)([\w-]+)', re.I
)


class Side(NamedTuple):
    """The sentences of a one-language file, with its language and document ids if it is SGML."""

    sentences: Iterable[str]
    language: str = ""
    documents: Sequence[str] = ()  # The ids of the documents.


class Segment(NamedTuple):
    """A source sentence of an XML test set, with all its reference translations."""

    line: int  # The line on which its document starts.
    source_lang: str
    source: str
    references: dict[tuple[str, str], str]  # By language and translator.


def read(path: str, reading: Reading) -> PairFile:
    """Returns an XML test set's sentence pairs: each source with its first reference."""
    return records.to_pairs(map(_record, segments(path, reading.encoding)), path, reading)


def segments(path: str, encoding: str) -> Iterator[Segment]:
    """Yields each source sentence of a WMT test set in XML, with its reference translations.

    It skips sentences without a reference, and documents that are marked `testsuite`, which are not
    part of the main test set.
    """
    for line, document, *_ in read_units(path, encoding, "doc"):
        if "testsuite" in document.attrib:
            continue
        references = {
            (ref.get("lang", ""), ref.get("translator", "")): {
                seg.get("id"): "".join(seg.itertext()) for seg in ref.iter("seg")
            }
            for ref in document.iter("ref")
        }
        for source in document.iter("src"):
            for seg in source.iter("seg"):
                seg_id = seg.get("id")
                found = {key: ref[seg_id] for key, ref in references.items() if ref.get(seg_id)}
                if found:
                    yield Segment(line, source.get("lang", ""), "".join(seg.itertext()), found)


def is_xml(path: str) -> bool:
    """Tells whether a file is a WMT test set in XML.

    Returns False for a pipe without reading it, since looking at its start would consume that text.
    """
    is_file = os.path.isfile(os.path.expanduser(path))
    return is_file and root_of(next(read_text(path, errors="replace"))) == "dataset"


def references(path: str, encoding: str, language: str) -> list[list[str]]:
    """Returns the reference translations of an XML test set, as one list for each translator.

    Only translations into `language` are returned. If the file has none, the language of its first
    reference is used instead.
    """
    found = list(segments(path, encoding))
    keys = list(dict.fromkeys(key for segment in found for key in segment.references))
    chosen = [key for key in keys if language_code(key[0]) == language_code(language)]
    chosen = chosen or [key for key in keys if key[0] == keys[0][0]]
    return [[segment.references.get(key, "") for segment in found] for key in chosen]


def from_sgml(text: str, path: str) -> Side:
    """Parses the text of an SGML test set. `path` is only used in messages."""
    sentences = []
    for found in SEGMENT.finditer(text):
        if found[1] is not None and not found[2]:
            line = text.count("\n", 0, found.start()) + 1
            raise UserError(f"{path}, line {line} has a <seg> that is not closed. Add its </seg>.")
        plain = re.sub(r"&#?\w{1,8};", lambda entity: html.unescape(entity[0]), found[1] or "")
        sentences.append(plain.replace("\n", " ").strip())
    named = _LANGUAGE.search(text)
    language = named[1] if named else ""
    return Side(sentences, language, re.findall(r'\bdocid="([^"]*)"', text))


def _record(segment: Segment) -> records.Record:
    texts = {f"source {segment.source_lang}": segment.source}
    for (language, _), text in segment.references.items():
        texts.setdefault(f"target {language}", text)
    return segment.line, texts
