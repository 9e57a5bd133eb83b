"""Fills in the untranslated entries of a gettext catalogue, and marks them as fuzzy.

polib parses the catalogue and writes the new `msgstr`. Every other line is copied.
"""

import gettext
import re
from collections.abc import Iterator
from typing import NamedTuple

import polib

from tfm_paper.documents.edits import DocumentError, Edit, Job, line_starts
from tfm_paper.documents.messages import translate_message
from tfm_paper.documents.printf import numbering_if_reordered
from tfm_paper.documents.shortcuts import keeping_shortcut
from tfm_paper.text.characters import truncate
from tfm_paper.text.spans import count_spans, find_spans

_NUMBERED_FORMATS = {"c-format", "objc-format", "php-format", "java-printf-format", "perl-format"}
_NOT_TEXT = ("translator-credits", "translator_credits")  # It asks for the translators' names.
_MAX_PLURAL_FORMS = 6  # As Arabic has.

# These only find the lines to overwrite, within an entry that polib has parsed.
_MSGSTR = re.compile(r'^[ \t]*msgstr.*(?:\n\s*(?:msgstr|").*)*', re.MULTILINE)
_FLAGS_OR_KEYWORD = re.compile(r"^[ \t]*(?:(?P<flags>#,)(?= *\S)|#\||msgctxt|msgid)", re.MULTILINE)
_HEADER = re.compile(r'^msgid ""\s*^(?=msgstr)', re.MULTILINE)
# An escaped backslash is among these so that the `a` of `\\a` is not taken for an escape.
_ESCAPES = re.compile(r"(?:\\(?:[\\a]|[0-3][0-7]{2}|[0-7]{1,2}(?![0-7])|x[0-9A-Fa-f]{2}))+")
# Faults over which polib reads on, and loses text.
_OVERLOOKED = {
    r'^[ \t]*(?:msg\S+[ \t]+)?"(?:[^"\\\n]|\\.)*+\\?$': "a string has no closing quote",
    r'^[ \t]*msgid\s.*+(?:\n\s*(?:"|msgid_plural).*)*+(?!\n\s*msgstr)': "an entry has no msgstr",
}


class _Plurals(NamedTuple):
    """How many forms a message with a number has in a language, and which of them is for 1."""

    forms: int
    form_for_one: int
    is_only_for_one: bool  # In Russian that form also serves 21, and in Chinese every number.


def edits(source: str, job: Job) -> Iterator[Edit]:
    """Yields the edits that fill in a catalogue's empty translations, and complete its header."""
    starts = line_starts(source)
    catalogue = _parse(source, starts)
    header = _HEADER.search(source)
    header_position = header.start() if header else 0
    metadata = catalogue.metadata
    job.check_languages(
        header_position, metadata.get("X-Source-Language", ""), metadata.get("Language", "")
    )
    untranslated = [entry for entry in catalogue if _is_untranslated(entry)]
    additions = _header_fields(metadata, untranslated, job)
    if additions:
        metadata.update(additions)
        yield _header_edit(source, header, catalogue)

    for entry in untranslated:
        position = starts[max(entry.linenum, 1) - 1]
        if entry.msgid_plural:
            forms = _translate_plurals(entry, position, job, _plurals(metadata, header_position))
            filled = polib.POEntry(msgstr_plural=forms)
        else:
            filled = polib.POEntry(msgstr=_translate(entry.msgid, entry, position, job))
        yield _overwrite_msgstr(source, position, filled)
        if not entry.fuzzy:
            place = next(_FLAGS_OR_KEYWORD.finditer(source, position))
            if place["flags"]:
                yield Edit(place.end(), place.end(), [" fuzzy,"])
            else:
                yield Edit(place.start(), place.start(), ["#, fuzzy\n"])


def _parse(source: str, starts: list[int]) -> polib.POFile:
    for pattern, fault in _OVERLOOKED.items():
        if found := re.search(pattern, source, re.MULTILINE):
            raise DocumentError(found.start(), f"is not valid PO: {fault}.")
    text = _ESCAPES.sub(_as_polib_reads_it, source)
    # polib would also end a line at these. And it would open a text that is the name of a file.
    text = re.sub("[\v\f\x1c-\x1e\x85\u2028\u2029]", " ", text) + "\n"
    try:
        return polib.pofile(text, encoding="utf-8")
    except OSError as error:
        line, detail = re.findall(r"\(line (\d+)\)(.*)", str(error))[0]
        raise DocumentError(starts[int(line) - 1], f"is not valid PO{truncate(detail)}.") from None


def _as_polib_reads_it(escapes: re.Match[str]) -> str:
    r"""Rewrites C's escapes that polib lacks: `\a` becomes the bell itself, and `\303\251` é."""
    utf_8 = escapes[0].encode().decode("unicode_escape").encode("latin-1")
    return polib.escape(utf_8.decode(errors="replace"))


def _is_untranslated(entry: polib.POEntry) -> bool:
    if entry.obsolete or entry.msgid.startswith(_NOT_TEXT):
        return False
    return not all(entry.msgstr_plural.values() if entry.msgid_plural else [entry.msgstr])


def _header_fields(
    metadata: dict[str, str], untranslated: list[polib.POEntry], job: Job
) -> dict[str, str]:
    """Returns the fields that a header lacks, as a template's does, or that would be wrong."""
    fields = {}
    content_type = metadata.get("Content-Type", "")
    if (untranslated or content_type) and "utf-8" not in content_type.lower():
        fields["Content-Type"] = "text/plain; charset=UTF-8"
    if untranslated and job.target_tag:
        locale = job.target_tag.replace("-", "_")
        if not metadata.get("Language"):
            fields["Language"] = locale
        has_plurals = any(entry.msgid_plural for entry in untranslated)
        if has_plurals and not re.search(r"nplurals\s*=\s*\d", metadata.get("Plural-Forms", "")):
            fields["Plural-Forms"] = _usual_plural_forms(locale)
    return fields


def _usual_plural_forms(locale: str) -> str:
    from babel import UnknownLocaleError
    from babel.messages.plurals import get_plural

    try:
        return get_plural(locale).plural_forms
    except UnknownLocaleError:
        return get_plural("en").plural_forms  # As gettext itself assumes.


def _header_edit(source: str, header: re.Match[str] | None, catalogue: polib.POFile) -> Edit:
    entry = polib.POEntry(msgstr=catalogue.metadata_as_entry().msgstr)
    if header:
        return _overwrite_msgstr(source, header.start(), entry)
    return Edit(0, 0, [f"{entry}\n"])


def _overwrite_msgstr(source: str, position: int, filled: polib.POEntry) -> Edit:
    written = str(filled).removeprefix('msgid ""\n').rstrip("\n")
    msgstr = next(_MSGSTR.finditer(source, position))
    return Edit(msgstr.start(), msgstr.end(), [written])


def _plurals(metadata: dict[str, str], position: int) -> _Plurals:
    rule = metadata.get("Plural-Forms", "")
    found = re.search(r"nplurals\s*=\s*(\d{1,9})\s*;\s*plural\s*=([^;]*)", rule)
    count, expression = (int(found[1]), found[2]) if found else (2, "n != 1")
    try:
        if not 0 < count <= _MAX_PLURAL_FORMS:
            raise ValueError(count)
        form_for = gettext.c2py(expression)
        return _Plurals(count, form_for(1), form_for(1) not in map(form_for, (2, 11, 21, 101)))
    except (ValueError, ArithmeticError):
        raise DocumentError(position, f"has invalid Plural-Forms: {truncate(rule)}") from None


def _translate_plurals(
    entry: polib.POEntry, position: int, job: Job, plurals: _Plurals
) -> dict[int, str]:
    """Returns every form of a message with a number. Those that it has already are kept."""
    singular, plural = entry.msgid, entry.msgid_plural
    # "One file" will not do for a form that also serves 21, but "%d file" will.
    shows_number = count_spans(find_spans(singular)) == count_spans(find_spans(plural))
    has_singular = plurals.is_only_for_one or (plurals.forms > 1 and shows_number)
    forms = {}
    for form in range(plurals.forms):
        message = singular if has_singular and form == plurals.form_for_one else plural
        forms[form] = entry.msgstr_plural.get(form) or _translate(message, entry, position, job)
    return forms | {form: text for form, text in entry.msgstr_plural.items() if text}


def _translate(message: str, entry: polib.POEntry, position: int, job: Job) -> str:
    def translate(text: str) -> str:
        return keeping_shortcut(text, lambda label: translate_message(label, position, job))

    if _NUMBERED_FORMATS.isdisjoint(entry.flags):
        return translate(message)
    return numbering_if_reordered(message, translate)
