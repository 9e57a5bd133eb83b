"""WMT's test sets: in SGML until 2020, a file for each side, and since then in one XML file."""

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

SGML_ROOTS = ("srcset", "refset", "tstset", "mteval")  # IWSLT's have the last round the others.
# Their text may hold a bare & or <, so no parser reads them. sacreBLEU too takes a pattern.
SEGMENT = re.compile(r"<seg\b[^<>]*?(?:/>|>((?:(?!</?seg\b).)*+)(</seg>)?)", re.I | re.DOTALL)
_LANGUAGE = re.compile(
    r'<(?:srcset\b[^<>]*src|(?:ref|tst)set\b[^<>]*trg)lang="(?!any)([\w-]+)', re.I
)


class Side(NamedTuple):
    """Text in one language. Only SGML says more of it than its sentences."""

    sentences: Iterable[str]
    language: str = ""
    documents: Sequence[str] = ()  # Their ids.


class Segment(NamedTuple):
    line: int  # Of its document.
    source_lang: str
    source: str
    references: dict[tuple[str, str], str]  # By language and translator.


def read(path: str, reading: Reading) -> PairFile:
    """Pairs each source with its first reference."""
    return records.to_pairs(map(_record, segments(path, reading.encoding)), path, reading)


def segments(path: str, encoding: str) -> Iterator[Segment]:
    """Leaves out test suites, and sources that have no reference, as sacreBLEU does."""
    for line, document, *_ in read_units(path, encoding, "doc"):
        references = {
            (ref.get("lang", ""), ref.get("translator", "")): {
                seg.get("id"): "".join(seg.itertext()) for seg in ref.iter("seg")
            }
            for ref in document.iter("ref")
        }
        for source in () if "testsuite" in document.attrib else document.iter("src"):
            for seg in source.iter("seg"):
                own = {
                    by: text for by, ref in references.items() if (text := ref.get(seg.get("id")))
                }
                if own:
                    yield Segment(line, source.get("lang", ""), "".join(seg.itertext()), own)


def is_xml(path: str) -> bool:
    """A pipe is taken for lines, since it cannot be read twice."""
    is_file = os.path.isfile(os.path.expanduser(path))
    return is_file and root_of(next(read_text(path, errors="replace"))) == "dataset"


def references(path: str, encoding: str, language: str) -> list[list[str]]:
    """Returns each translator's lines: in `language` if the file has it, or else in its first."""
    found = list(segments(path, encoding))
    makers = list(dict.fromkeys(by for segment in found for by in segment.references))
    chosen = [by for by in makers if language_code(by[0]) == language_code(language)]
    chosen = chosen or [by for by in makers if by[0] == makers[0][0]]
    return [[segment.references.get(by, "") for segment in found] for by in chosen]


def from_sgml(text: str, path: str) -> Side:
    sentences = []
    for found in SEGMENT.finditer(text):
        if found[1] is not None and not found[2]:
            line = text.count("\n", 0, found.start()) + 1
            raise UserError(f"{path}, line {line} has a <seg> that is not closed. Add its </seg>.")
        plain = re.sub(r"&#?\w{1,8};", lambda entity: html.unescape(entity[0]), found[1] or "")
        sentences.append(plain.replace("\n", " ").strip())
    language = named[1] if (named := _LANGUAGE.search(text)) else ""
    return Side(sentences, language, re.findall(r'\bdocid="([^"]*)"', text))


def _record(segment: Segment) -> records.Record:
    texts = {f"source {segment.source_lang}": segment.source}
    for (language, _), text in segment.references.items():
        texts.setdefault(f"target {language}", text)
    return segment.line, texts
