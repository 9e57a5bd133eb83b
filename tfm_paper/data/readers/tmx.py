"""Reads TMX, the format in which translation memories are exchanged."""

from collections.abc import Iterator

from tfm_paper.data.pairs import PairFile, Reading
from tfm_paper.data.readers import inline, records
from tfm_paper.data.readers.elements import read_units
from tfm_paper.text.languages import language_code


def read(path: str, reading: Reading) -> PairFile:
    """Returns the sentence pairs of a TMX file, which is a translation memory."""
    return records.to_pairs(_records(path, reading), path, reading)


def _records(path: str, reading: Reading) -> Iterator[records.Record]:
    for line, unit, headers, _ in read_units(path, reading.encoding, "tu"):
        texts: dict[str, str] = {}
        for variant in unit.iter("tuv"):  # A second one in the same language is an alternative.
            label = (variant.get("xml:lang") or variant.get("lang", "")).lower()
            texts.setdefault(label, inline.text_of(variant.find("seg")))
        # The source comes first, unless `--columns` counts the variants as they stand.
        source = unit.get("srclang") or headers.get("header", {}).get("srclang", "")
        if source and not reading.columns:
            order = sorted(texts, key=lambda label: _distance(label, source.lower()))
            texts = {label: texts[label] for label in order}
        yield line, texts


def _distance(label: str, source: str) -> tuple[bool, bool]:
    """Returns a key for sorting a TMX unit's language tags, with the `source` tag first.

    Regional variants of the source language come next, and other languages last.
    """
    return label != source, language_code(label) != language_code(source)
