"""The text of a TMX or XLIFF segment, whose inline codes hold the markup of another document.

Formatting goes, a placeholder such as `%s` stays, and a code that parted two words leaves a space.
"""

import html
from collections.abc import Iterator, Mapping
from xml.etree.ElementTree import Element

import regex

from tfm_paper.text.languages import UNSPACED_SCRIPTS

_PAIRED = {"bpt", "ept", "it", "bx", "ex", "sc", "ec"}  # Each opens or closes some formatting.
_ALONE = {"ph", "ut", "x"}
_GAP = "\0"  # XML cannot hold it.
_MARKUP = regex.compile(r"<[^<>]*>|\{\\[^{}]*\}?|\\[a-z]+\d* ?|^\}$|[\r\n]")  # Of HTML or RTF.
_FORMATTING = regex.compile(r"</?(a|b|i|u|s|em|strong|span|font|cf|su[bp])\b[^<>]*>", regex.I)
_BLOCK = regex.compile(r"</?(br|hr|p|div|li|t[dhr]|h\d)\b|\\(par|line|tab)\b", regex.I)
_MEMOQ = regex.compile(r'<mq:\w+ [^<>]*?\bval="([^"]*)"')
_BETWEEN_WORDS = regex.compile(
    rf"(?<=[^\s\0(\[\p{{Pi}}-])(?<!{UNSPACED_SCRIPTS}|[，。！？])\0++(?=[\w%{{$])"
)


def text_of(segment: Element | None, originals: Mapping[str, str] = {}) -> str:
    """`originals` are the codes that XLIFF 2 keeps apart from the segment, by id."""
    text = "" if segment is None else "".join(_parts(segment, originals))
    return _BETWEEN_WORDS.sub(" ", text).replace(_GAP, "") if _GAP in text else text


def _parts(element: Element, originals: Mapping[str, str]) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if child.tag in _PAIRED | _ALONE:
            yield _code(child, originals)
            for inner in child.iterfind("sub"):  # Words inside a code, as a picture's caption.
                yield from (_GAP, *_parts(inner, originals), _GAP)
        else:  # It encloses words, or it is one of XLIFF's marks for a sentence or a character.
            yield _GAP * (child.get("mtype") == "seg" or child.tag == "cp")
            yield from _parts(child, originals)
        yield child.tail or ""


def _code(code: Element, originals: Mapping[str, str]) -> str:
    native = "".join([code.text or "", *(inner.tail or "" for inner in code)])
    native = native or originals.get(code.get("dataRef", ""), "")
    plain = code.get("equiv-text") or code.get("equiv") or ""
    # Angular has only a name as the plain form, and memoQ wraps a placeholder in a tag of its own.
    native = native or (plain if not plain.isupper() else "") or code.get("disp") or plain
    native = html.unescape(found[1]) if (found := _MEMOQ.match(native)) else native
    if code.tag in _PAIRED:
        return _GAP * bool(_BLOCK.search(native))
    return html.unescape(_MARKUP.sub(_GAP, _FORMATTING.sub("", native))) if native else _GAP
