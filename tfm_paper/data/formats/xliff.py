"""XLIFF 1.2 and 2, in which texts go to translators and come back."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from tfm_paper.data.formats import inline, records
from tfm_paper.data.formats.elements import read_units
from tfm_paper.data.pairs import PairFile, Reading


def read(path: str, reading: Reading) -> PairFile:
    return records.to_pairs(records.translated(_records(path, reading), path), path, reading)


def _records(path: str, reading: Reading) -> Iterator[records.Record]:
    for line, unit, around in read_units(path, reading.encoding, "trans-unit", "unit"):
        if unit.get("translate") == "no":
            continue
        about = around.get("xliff", {}) | around.get("file", {})
        source_lang = about.get("source-language") or about.get("srcLang", "")
        target_lang = about.get("target-language") or about.get("trgLang", "")
        originals = {data.get("id", ""): data.text or "" for data in unit.iter("data")}
        for segment in unit.findall("segment") or [unit]:  # Version 1.2 has no segments.
            source, target = segment.find("source"), segment.find("target")
            own = {} if target is None else target.attrib
            labels = f"source {source_lang}", f"target {target_lang or own.get('xml:lang', '')}"
            texts = [inline.text_of(side, originals) for side in (source, target)]
            if target is not None and _is_unfinished(segment, target, texts[0] == texts[1]):
                texts[1] = ""
            yield line, dict(zip(labels, texts, strict=True))


def _is_unfinished(segment: Element, target: Element, is_a_copy: bool) -> bool:
    sentences = [mark for mark in target.iter("mrk") if mark.get("mtype") == "seg"]
    return (
        target.get("state") in ("new", "needs-translation")
        or (segment.get("state") == "initial" and is_a_copy)  # Some tools never change this state.
        or not all(inline.text_of(sentence).strip() for sentence in sentences)
    )
