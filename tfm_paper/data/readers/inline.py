"""Extracts the plain text of a sentence in a TMX or XLIFF file.

Elements within the sentence, such as `<ph>` and `<bpt>`, hold the markup of the document that it
came from. Formatting is removed, and a placeholder such as `%s` is kept. Markup that separated two
words, such as a line break, becomes a space.
"""

import html
from collections.abc import Iterator, Mapping
from xml.etree.ElementTree import Element

import regex

from tfm_paper.text.languages import UNSPACED_SCRIPTS

_PAIRED = {"bpt", "ept", "it", "bx", "ex", "sc", "ec"}  # Each opens or closes some formatting.
_STANDALONE = {"ph", "ut", "x"}
_GAP = "\0"  # Marks where a space may be needed. XML text never has this character.
_MARKUP = regex.compile(r"<[^<>]*>|\{\\[^{}]*\}?|\\[a-z]+\d* ?|^\}$|[\r\n]")  # Of HTML or RTF.
_FORMATTING = regex.compile(r"</?(a|b|i|u|s|em|strong|span|font|cf|su[bp])\b[^<>]*>", regex.I)
_BLOCK = regex.compile(r"</?(br|hr|p|div|li|t[dhr]|h\d)\b|\\(par|line|tab)\b", regex.I)
_MEMOQ = regex.compile(r'<mq:\w+ [^<>]*?\bval="([^"]*)"')
_BETWEEN_WORDS = regex.compile(
    rf"(?<=[^\s\0(\[\p{{Pi}}-])(?<!{UNSPACED_SCRIPTS}|[，。！？])\0++(?=[\w%{{$])"
)


def text_of(segment: Element | None, originals: Mapping[str, str] = {}) -> str:
    """Returns the plain text of a TMX or XLIFF segment.

    `originals` maps ids to the original markup, which XLIFF 2 stores outside the segment.
    """
    text = "" if segment is None else "".join(_parts(segment, originals))
    return _BETWEEN_WORDS.sub(" ", text).replace(_GAP, "") if _GAP in text else text


def _parts(element: Element, originals: Mapping[str, str]) -> Iterator[str]:
    """Yields an XML element's text in order, with formatting dropped and placeholders kept."""
    yield element.text or ""
    for child in element:
        if child.tag in _PAIRED | _STANDALONE:
            yield _code(child, originals)
            for inner in child.iterfind("sub"):  # Words inside a code, as a picture's caption.
                yield from (_GAP, *_parts(inner, originals), _GAP)
        else:  # It encloses words, or it is one of XLIFF's marks for a sentence or a character.
            if child.get("mtype") == "seg" or child.tag == "cp":
                yield _GAP
            yield from _parts(child, originals)
        yield child.tail or ""


def _code(code: Element, originals: Mapping[str, str]) -> str:
    """Returns the text that replaces a formatting element, such as `<ph>`, in a TMX or XLIFF unit.

    That is a placeholder such as `%s`, a mark that separates two words, or nothing.
    """
    native = "".join([code.text or "", *(inner.tail or "" for inner in code)])
    native = native or originals.get(code.get("dataRef", ""), "")
    plain = code.get("equiv-text") or code.get("equiv") or ""
    # Angular has only a name as the plain form, and memoQ wraps a placeholder in a tag of its own.
    native = native or (plain if not plain.isupper() else "") or code.get("disp") or plain
    if memoq := _MEMOQ.match(native):
        native = html.unescape(memoq[1])
    if code.tag in _PAIRED:
        return _GAP if _BLOCK.search(native) else ""
    return html.unescape(_MARKUP.sub(_GAP, _FORMATTING.sub("", native))) if native else _GAP
