"""Reads XLIFF 1.2 and 2, in which texts go to translators and come back."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from tfm_paper.data.pairs import PairFile, Reading
from tfm_paper.data.readers import inline, records
from tfm_paper.data.readers.elements import read_units

_UNFINISHED_STATES = ("new", "needs-translation", "needs-l10n")
_APPROVED_STATES = ("signed-off", "final")
# A tool filled the target in, from a similar sentence or by machine.
_SUGGESTIONS = ("fuzzy-match", "tm-suggestion", "mt-suggestion", "leveraged-mt")


def read(path: str, reading: Reading) -> PairFile:
    """Returns an XLIFF file's sentence pairs, leaving out unfinished translations."""
    return records.to_pairs(records.translated(_records(path, reading), path), path, reading)


def _records(path: str, reading: Reading) -> Iterator[records.Record]:
    for line, unit, headers, ancestors in read_units(path, reading.encoding, "trans-unit", "unit"):
        if not _is_to_be_translated([*ancestors, unit.attrib]):
            continue
        about = headers.get("xliff", {}) | headers.get("file", {})
        source_lang = about.get("source-language") or about.get("srcLang", "")
        target_lang = about.get("target-language") or about.get("trgLang", "")
        originals = {data.get("id", ""): data.text or "" for data in unit.iter("data")}
        for segment in unit.findall("segment") or [unit]:  # Version 1.2 has no segments.
            source, target = segment.find("source"), segment.find("target")
            tagged_lang = "" if target is None else target.get("xml:lang", "")
            labels = f"source {source_lang}", f"target {target_lang or tagged_lang}"
            texts = [inline.text_of(side, originals) for side in (source, target)]
            if target is not None and _is_unfinished(unit, segment, target, texts[0] == texts[1]):
                texts[1] = ""
            yield line, dict(zip(labels, texts, strict=True))


def _is_to_be_translated(nested: list[dict[str, str]]) -> bool:
    """Tells whether a unit is to be translated. The innermost `translate` attribute decides."""
    choices = [attributes["translate"] for attributes in nested if "translate" in attributes]
    return choices[-1:] != ["no"]


def _is_unfinished(unit: Element, segment: Element, target: Element, is_a_copy: bool) -> bool:
    """Tells whether an XLIFF translation is unfinished, and so should not be trained on.

    That is so if it is marked as still to be translated, if one of its sentences is empty, or if it
    is a tool's suggestion that nobody has approved.
    """
    sentences = [mark for mark in target.iter("mrk") if mark.get("mtype") == "seg"]
    is_approved = unit.get("approved") == "yes" or target.get("state") in _APPROVED_STATES
    return (
        target.get("state") in _UNFINISHED_STATES
        or (target.get("state-qualifier") in _SUGGESTIONS and not is_approved)
        or (segment.get("state") == "initial" and is_a_copy)  # Some tools never change this state.
        or not all(inline.text_of(sentence).strip() for sentence in sentences)
    )
