"""Translates HTML: a whole page, or a fragment of one.

turbohtml parses it as a browser does, and tells where each tag stands in the source.
"""

import html
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import turbohtml
from turbohtml import Element, SourceLocation, TokenType

from tfm_paper.documents import xml_tree
from tfm_paper.documents.edits import Edit, Job, check_depth, line_starts
from tfm_paper.documents.inline import Kind, Token
from tfm_paper.documents.messages import translate_message
from tfm_paper.documents.prose import translate_prose
from tfm_paper.text.languages import language_code, script
from tfm_paper.text.span_patterns import BLOCK_TAG_NAMES

_BLOCKS = BLOCK_TAG_NAMES | {
    "address", "aside", "center", "details", "dialog", "fieldset", "figure", "footer", "form",
    "header", "hgroup", "iframe", "legend", "link", "main", "menu", "meta", "nav", "noscript",
    "optgroup", "search", "select", "summary", "tbody", "template", "textarea", "tfoot", "thead",
}  # fmt: skip
_VOID = {
    "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source",
    "track", "wbr",
}  # fmt: skip
_NOT_PROSE = {
    "code", "kbd", "samp", "tt", "var", "pre", "listing", "xmp", "plaintext", "math", "svg",
    "script", "style", "textarea", "iframe", "noembed", "noframes",
}  # fmt: skip
_TEXT_ATTRIBUTES = ("alt", "title", "placeholder", "label", "aria-label", "aria-description")
_TEXT_METADATA = (
    "description",
    "keywords",
    "og:title",
    "og:description",
    "twitter:title",
    "twitter:description",
)
_TAG_START = re.compile("</?[A-Za-z]")
_RIGHT_TO_LEFT = ("Arab", "Hebr", "Thaa")


class _Tagged(NamedTuple):
    """An element that has a start tag in the source, and what of it is to stay untranslated."""

    element: Element
    location: SourceLocation
    is_excluded: bool  # By `translate="no"` or the like, on it or on an ancestor.
    is_protected: bool  # Its content is excluded, or is code.
    parent_is_protected: bool


def edits(source: str, job: Job) -> Iterator[Edit]:
    """Yields the edits that translate a page's text and attributes, and declare its language."""
    page = Page(source, job)
    changes = [passage.edit() for passage in translate_prose(source, page.tokens(), job, escape)]
    changes += page.attribute_edits()
    yield from changes
    yield from page.declare_utf_8(changes)
    yield from xml_tree.declare_utf_8(source)  # For XHTML.


def escape(text: str) -> str:
    return html.escape(text, quote=False)


class Page:
    """Parsed HTML."""

    def __init__(self, source: str, job: Job) -> None:
        self._job = job
        self._lexed, self._bounds = _tokenize(source)
        root: turbohtml.Node
        if any(token.tag in ("html", "head", "body") for token in self._lexed):
            root = turbohtml.parse(source, source_locations=True)
        else:  # In a template, a fragment may start with any element, even a table's cell.
            root = turbohtml.parse_fragment(source, "template", source_locations=True)
        self._elements = list(self._walk(root, 0, is_excluded=False, is_code=False))

    def tokens(self) -> Iterator[Token]:
        """Yields the page's tokens. An element that is not to be translated is a single one."""
        for is_protected, group in itertools.groupby(self._tokens(), lambda item: item[1]):
            tokens = [token for token, _ in group]
            if not is_protected:
                yield from tokens
                continue
            text = "".join(token.text for token in tokens if token.kind is Kind.TEXT)
            kind = Kind.WORD if text.strip() else Kind.MARK
            if any(token.kind is Kind.BREAK for token in tokens):
                kind = Kind.BREAK
            yield Token(kind, tokens[0].start, tokens[-1].end, text)

    def attribute_edits(self) -> Iterator[Edit]:
        """Yields the edits that translate attributes such as `alt`, and that set `lang`."""
        for element, location, is_excluded, _, _ in self._elements:
            if is_excluded:
                continue
            for name in _text_attributes(element):
                value = " ".join(_attribute(element, name).split())
                position = location.start_tag.start_offset
                translation = translate_message(value, position, self._job)
                if translation != value:
                    yield from _set(element, location, name, translation)
            yield from self._set_language(element, location)

    def declare_utf_8(self, changes: list[Edit]) -> Iterator[Edit]:
        """Yields the edits that make a browser read the translated page as UTF-8, as it is."""
        declared = False
        for element, location, *_ in self._elements:
            if element.tag == "meta" and (charset := _attribute(element, "charset")):
                declared = True
                if charset.lower() != "utf-8":
                    yield from _set(element, location, "charset", "utf-8")
            elif (
                element.tag == "meta"
                and _attribute(element, "http-equiv").lower() == "content-type"
            ):
                declared = True
                if "utf-8" not in _attribute(element, "content").lower():
                    yield from _set(element, location, "content", "text/html; charset=utf-8")
        texts = (part for edit in changes for part in edit.parts if isinstance(part, str))
        heads = [tagged.location for tagged in self._elements if tagged.element.tag == "head"]
        if heads and not declared and not all(map(str.isascii, texts)):
            position = heads[0].start_tag.end_offset
            yield Edit(position, position, ['<meta charset="utf-8"/>'])

    def _walk(
        self, parent: turbohtml.Node, depth: int, is_excluded: bool, is_code: bool
    ) -> Iterator[_Tagged]:
        for element in parent.children:
            if not isinstance(element, Element):  # Text, or a template's content.
                yield from self._walk(element, depth, is_excluded, is_code)
                continue
            check_depth(depth + 1, self._position_of(element))
            choice = self._is_excluded(element)
            excluded = is_excluded if choice is None else choice
            code = is_code or element.tag in _NOT_PROSE
            if location := element.source_location:
                yield _Tagged(element, location, excluded, excluded or code, is_excluded or is_code)
            yield from self._walk(element, depth + 1, excluded, code)

    def _position_of(self, element: Element) -> int:
        location = element.source_location
        return location.start_tag.start_offset if location else 0

    def _is_excluded(self, element: Element) -> bool | None:
        """Whether an element asks not to be translated. None means that it follows its parent."""
        choice = _attribute(element, "translate").lower()
        if choice in ("yes", "no"):
            return choice == "no"
        own, source = map(language_code, (_attribute(element, "lang"), self._job.source_lang))
        # The whole page's `lang` is often a template's default, so it is not believed.
        is_foreign = own and source and own != source and element.tag not in ("html", "body")
        return True if is_foreign or "notranslate" in _attribute(element, "class").split() else None

    def _tokens(self) -> Iterator[tuple[Token, bool]]:
        """Yields a token for each tag, text and comment, and whether it is protected."""
        starting = {t.location.start_tag.start_offset: t for t in self._elements}
        ending = {t.location.end_tag.start_offset: t for t in self._elements if t.location.end_tag}
        text_is_protected = False
        for lexed, (start, end) in zip(self._lexed, itertools.pairwise(self._bounds), strict=True):
            kind = _kind_of(lexed)
            is_protected = text_is_protected
            if tagged := starting.get(start) or ending.get(start):
                is_protected = tagged.is_protected
                has_content = start in starting and tagged.element.children
                text_is_protected = is_protected if has_content else tagged.parent_is_protected
                if tagged.parent_is_protected and not is_protected:  # `translate="yes"`
                    kind = Kind.BREAK
            yield Token(kind, start, end, lexed.tag or lexed.data or ""), is_protected

    def _set_language(self, element: Element, location: SourceLocation) -> Iterator[Edit]:
        tag = self._job.target_tag
        for name in ("lang", "xml:lang") if tag else ():
            if name in location.attrs or (name, element.tag) == ("lang", "html"):
                yield from _set(element, location, name, tag)
        if tag and element.tag == "html":
            direction = "rtl" if script(tag) in _RIGHT_TO_LEFT else "ltr"
            if direction != (_attribute(element, "dir").lower() or "ltr"):
                yield from _set(element, location, "dir", direction)


def _tokenize(source: str) -> tuple[list[turbohtml.Token], list[int]]:
    """Returns a page's tags, texts and comments, and the positions at which they start and end."""
    # The tokenizer skips over a <noscript>, so it is shown another block, with as long a name.
    shown = re.sub("(?i)(</?)noscript", r"\1fieldset", source)
    tokens = list(turbohtml.tokenize(shown))
    starts = line_starts(source)
    bounds = [starts[token.line - 1] + token.col for token in tokens]
    # A last tag that is cut off makes no token, and must not be overwritten with the one before.
    cut_off = _TAG_START.search(source, bounds[-1] + 1) if tokens else None
    return tokens, [*bounds, cut_off.start() if cut_off else len(source)]


def _kind_of(lexed: turbohtml.Token) -> Kind:
    if lexed.type is TokenType.TEXT:
        return Kind.TEXT
    if lexed.tag in _BLOCKS or lexed.type is TokenType.DOCTYPE:
        return Kind.BREAK
    if lexed.tag is None or lexed.tag in _VOID or lexed.self_closing:
        return Kind.MARK
    return Kind.OPEN if lexed.type is TokenType.START_TAG else Kind.CLOSE


def _attribute(element: Element, name: str) -> str:
    return element.attr(name) or ""


def _text_attributes(element: Element) -> list[str]:
    """Returns the names of an element's attributes that people read."""
    names = [*_TEXT_ATTRIBUTES]
    is_button = _attribute(element, "type").lower() in ("button", "submit", "reset")
    if element.tag == "input" and is_button and not _attribute(element, "name"):
        names.append("value")  # A button with a name sends its value to the server.
    about = _attribute(element, "name") or _attribute(element, "property")
    if element.tag == "meta" and about.lower() in _TEXT_METADATA:
        names.append("content")
    return [name for name in names if _attribute(element, name)]


def _set(element: Element, location: SourceLocation, name: str, value: str) -> Iterator[Edit]:
    """Yields the edit that gives an attribute a value, unless it has that value already."""
    if value == _attribute(element, name):
        return
    written = f'{name}="{html.escape(value)}"'
    if span := location.attrs.get(name):
        yield Edit(span.start_offset, span.end_offset, [written])
    else:
        position = location.start_tag.start_offset + len(f"<{element.tag}")
        yield Edit(position, position, [f" {written}"])
