"""Fills in the missing targets of an XLIFF file, version 1.2 or 2, and marks them for review."""

import re
from collections.abc import Iterator
from xml.sax.saxutils import escape

from tfm_paper.documents import xml_tree
from tfm_paper.documents.edits import DocumentError, Edit, Job
from tfm_paper.documents.inline import CodedText, Kind, Token, as_edit_parts
from tfm_paper.documents.messages import translate_message
from tfm_paper.documents.shortcuts import keeping_shortcut
from tfm_paper.documents.xml_tree import Element, start_tag
from tfm_paper.text.characters import truncate

_UNTRANSLATED = ("new", "needs-translation", "needs-l10n", "initial")
_REVIEW_1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
# Version 2 has no such state. Its next one, "reviewed", is what a person sets.
_REVIEW_2 = {"state": "translated", "subState": "mt:needs-review"}

_ENCLOSING = ("g", "pc", "mrk")
_HALVES = {
    **dict.fromkeys(("bpt", "bx", "sc", "sm"), Kind.OPEN),
    **dict.fromkeys(("ept", "ex", "ec", "em"), Kind.CLOSE),
    "it": Kind.MARK,
}
_ANGULAR_TAG = re.compile(r"(START|CLOSE)_(\w+?)(?:_[0-9]+)?")  # As <x id="START_BOLD_TEXT"/>.


def edits(source: str, job: Job) -> Iterator[Edit]:
    """Yields the edits that add a file's missing targets, and declare their language."""
    root = xml_tree.parse(source)
    if root.name != "xliff":
        raise DocumentError(root.start, f"is not XLIFF: its root is <{truncate(root.tag)}>.")
    yield from xml_tree.declare_utf_8(source)

    is_version_2 = "srcLang" in root.attributes
    names = ("srcLang", "trgLang") if is_version_2 else ("source-language", "target-language")
    for part in [root] if is_version_2 else root.elements("file"):
        source_lang, target_lang = (part.attributes.get(name, "") for name in names)
        job.check_languages(part.start, source_lang, target_lang)
        filled = [edit for unit in _units(part) for edit in _fill(source, unit, job)]
        yield from filled
        if filled and job.target_tag and not target_lang:
            yield _with_attributes(part, {names[1]: job.target_tag})


def _units(element: Element, is_wanted: bool = True) -> Iterator[Element]:
    """Yields the elements that hold a source to translate. The innermost `translate` decides."""
    for child in element.elements():
        wanted = child.attributes.get("translate", "yes" if is_wanted else "no") == "yes"
        if child.name not in ("trans-unit", "segment"):
            yield from _units(child, wanted)
        elif wanted:
            yield child


def _fill(source: str, unit: Element, job: Job) -> Iterator[Edit]:
    """Yields the edits that give a unit its target, unless it has a translation already."""
    # Where a tool has split the source into sentences, it wants the target split alike.
    original = unit.find("seg-source") or unit.find("source")
    target = unit.find("target")
    if not original or not original.text.strip() or not _is_untranslated(unit, original, target):
        return
    coded = CodedText(list(_tokens(original)))
    translation = keeping_shortcut(
        coded.text, lambda text: translate_message(text, original.start, job, coded.readable)
    )
    parts = as_edit_parts(coded.decode(translation, _escape))

    attributes = dict(target.attributes if target else {})
    if "xml:space" in original.attributes:
        attributes["xml:space"] = original.attributes["xml:space"]
    if unit.name == "segment":
        yield _with_attributes(unit, _REVIEW_2)
    else:
        attributes |= _REVIEW_1
    tag = original.tag.removesuffix(original.name) + "target"
    written = [start_tag(tag, attributes), *parts, f"</{tag}>"]
    if target:
        yield Edit(target.start, target.end, written)
    else:
        before = source[unit.content_start : original.start]
        indentation = before[len(before.rstrip()) :]
        yield Edit(original.end, original.end, [indentation, *written])


def _is_untranslated(unit: Element, original: Element, target: Element | None) -> bool:
    """Whether a target is missing, empty, or a copy of the source that waits for a translator."""
    if not target or not target.text.strip():
        return True
    state = target.attributes.get("state") or unit.attributes.get("state")
    return state in _UNTRANSLATED and target.text == original.text


def _tokens(element: Element) -> Iterator[Token]:
    for child in element.children:
        if isinstance(child, str):
            yield Token(Kind.TEXT, element.start, element.end, child)
            continue
        attributes = child.attributes
        is_protected = attributes.get("mtype") == "protected" or attributes.get("translate") == "no"
        if child.name in _ENCLOSING and not is_protected:
            yield Token(Kind.OPEN, child.start, child.content_start, child.name)
            yield from _tokens(child)
            yield Token(Kind.CLOSE, child.content_end, child.end, child.name)
        elif child.name in _HALVES:
            yield Token(_HALVES[child.name], child.start, child.end, "half")
        elif angular := _ANGULAR_TAG.fullmatch(attributes.get("id", "")):
            kind = Kind.OPEN if angular[1] == "START" else Kind.CLOSE
            yield Token(kind, child.start, child.end, angular[2])
        else:
            shown = child.text or attributes.get("equiv-text") or attributes.get("disp") or "…"
            yield Token(Kind.WORD, child.start, child.end, shown)


def _escape(text: str) -> str:
    return escape(text, {"\r": "&#13;"})


def _with_attributes(element: Element, attributes: dict[str, str]) -> Edit:
    written = start_tag(element.tag, element.attributes | attributes)
    return Edit(element.start, element.content_start, [written])
