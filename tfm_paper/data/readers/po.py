"""Reads gettext's PO catalogues, in which programs keep their translations."""

import gettext
import re
from collections.abc import Iterator

import polib

from tfm_paper.data.pairs import PairFile, Reading
from tfm_paper.data.readers import records
from tfm_paper.errors import UserError
from tfm_paper.text.characters import one_line, truncate
from tfm_paper.text.languages import language_code
from tfm_paper.text.reading import read_lines


def read(path: str, reading: Reading) -> PairFile:
    """Returns a PO file's sentence pairs, leaving out fuzzy and untranslated entries."""
    return records.to_pairs(records.translated(_records(path, reading), path), path, reading)


def _records(path: str, reading: Reading) -> Iterator[records.Record]:
    text = "".join(f"{one_line(line)}\n" for line in read_lines(path, reading.encoding))
    try:
        catalogue = polib.pofile(text, encoding="utf-8")
        rule = re.search(
            r"plural\s*=([^;]*\bn\b[^;]*|\s*0)", catalogue.metadata.get("Plural-Forms", "")
        )
        form_for = gettext.c2py(rule[1] if rule else "n != 1")
        singular_form = form_for(1)
        plural_form = form_for(5)
    except (OSError, ValueError, ArithmeticError) as error:
        raise UserError(f"{path} is not a valid PO file: {truncate(str(error))}.") from error
    target_lang = catalogue.metadata.get("Language", "")
    # A catalogue seldom names its source. By gettext's convention it is English.
    others = [
        n for n in (*reading.languages, "en") if language_code(n) != language_code(target_lang)
    ]
    source_lang = catalogue.metadata.get("X-Source-Language") or next(filter(None, others), "")
    labels = f"source {source_lang}", f"target {target_lang}"
    for entry in catalogue:
        pairs = [(entry.msgid, entry.msgstr)]
        if entry.msgid_plural:
            pairs = [
                (entry.msgid, entry.msgstr_plural.get(singular_form, "")),
                (entry.msgid_plural, entry.msgstr_plural.get(plural_form, "")),
            ]
        if not entry.obsolete and not entry.msgid.startswith("translator-credits"):
            for source, target in pairs:
                yield entry.linenum, {labels[0]: source, labels[1]: "" if entry.fuzzy else target}
