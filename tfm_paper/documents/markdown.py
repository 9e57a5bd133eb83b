"""Translates Markdown: CommonMark, with GitHub's tables, footnotes and formulas, and front matter.

pyromark, a binding of pulldown-cmark, parses it and tells where each element stands in the source.
"""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyromark
import regex
from pyromark import Options

from tfm_paper.documents import html
from tfm_paper.documents.edits import Edit, Job, character_positions, check_depth
from tfm_paper.documents.inline import Kind, Token, pair_tokens
from tfm_paper.documents.prose import Passage, translate_prose

_OPTIONS = (
    Options.ENABLE_TABLES
    | Options.ENABLE_FOOTNOTES
    | Options.ENABLE_STRIKETHROUGH
    | Options.ENABLE_TASKLISTS
    | Options.ENABLE_HEADING_ATTRIBUTES
    | Options.ENABLE_YAML_STYLE_METADATA_BLOCKS
    | Options.ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS
    | Options.ENABLE_MATH
    | Options.ENABLE_GFM
)
_EMPHASES = {"Emphasis": "em", "Strong": "strong", "Strikethrough": "del"}  # With their HTML tags.
_LEAVES = {
    "Text": Kind.TEXT,
    "SoftBreak": Kind.TEXT,
    "Code": Kind.WORD,
    "InlineMath": Kind.WORD,
    "FootnoteReference": Kind.MARK,
}
_DIRECTIVES = (":::", "!!!", "???")  # Documentation tools start a box with such a line.
# At a line's end: a final mark, but not that of `Mr.` or `e.g.`, and no lower case after it.
_SENTENCE_END = regex.compile(r"(?<=[.!?。！？])(?<!\b\p{Lu}\p{Ll}{0,3}\.|\.\w\.)[\s>]*+(?!\p{Ll})")
_INLINE_SYNTAX = re.compile(r"[\\`*\[\]|~{]|(?<![^\W_])_|_(?![^\W_])|\$(?=\S)|&(?=#?\w+;)|#$")
_BLOCK_START = re.compile(r"^[0-9]+(?=[.)](?:\s|$))|^(?=[-+>=#:])")


class _Node(NamedTuple):
    """An element of a Markdown document, and where it stands in the source."""

    name: str
    start: int
    end: int
    detail: Any  # A leaf's text, or a link's type and target.
    children: list["_Node"]


def edits(source: str, job: Job) -> Iterator[Edit]:
    """Yields the edits that translate a document's text, its images' `alt` and the HTML in it."""
    root = _parse(source)
    nodes = list(_descendants(root))
    page = html.Page(_only_html(source, nodes), job)
    yield from page.attribute_edits()

    in_blocks, inline_html = _split_html(page, [n for n in nodes if n.name == "HtmlBlock"])
    yield from (passage.edit() for passage in translate_prose(source, in_blocks, job, html.escape))

    runs = [_merged(list(_tokens(source, root)), inline_html)]
    for image in (node for node in nodes if node.name == "Image" and not _is_own_label(node)):
        runs.append([token for child in image.children for token in _tokens(source, child)])
    anchors = _linked_headings(nodes)
    for tokens in runs:
        for passage in translate_prose(source, tokens, job, _escape):
            edit = _with_working_emphasis(source, _escape_in_context(source, passage)).edit()
            if edit.start in anchors and edit.parts != [slice(edit.start, edit.end)]:
                yield Edit(edit.start, edit.start, [f'<a id="{anchors[edit.start]}"></a>'])
            yield edit


def _parse(source: str) -> _Node:
    events = list(pyromark.events_with_range(source, options=_OPTIONS))
    offsets = (offset for _, place in events for offset in (place["start"], place["end"]))
    positions = character_positions(source, offsets)
    open_nodes = [_Node("Document", 0, len(source), None, [])]
    for event, place in events:
        name, detail = _unpack(event)
        if name == "End":
            open_nodes.pop()
            continue
        is_container = name == "Start"
        if is_container:
            name, detail = _unpack(detail)
        node = _Node(name, positions[place["start"]], positions[place["end"]], detail, [])
        open_nodes[-1].children.append(node)
        if is_container:
            check_depth(len(open_nodes), node.start)
            open_nodes.append(node)
    return open_nodes[0]


def _unpack(event: Any) -> tuple[str, Any]:
    """Returns the name and the content of what pyromark writes as "Rule" or `{"Text": "Hi"}`."""
    return (event, None) if isinstance(event, str) else next(iter(event.items()))


def _descendants(node: _Node) -> Iterator[_Node]:
    for child in node.children:
        yield child
        yield from _descendants(child)


def _linked_headings(nodes: Sequence[_Node]) -> dict[int, str]:
    """Maps where a heading's text starts to its id, if the document has a link such as `#usage`.

    GitHub and others make that id from the text, so a translated heading needs it as an anchor.
    """
    targets = {unquote(node.detail["dest_url"]) for node in nodes if node.name == "Link"}
    ids = {}
    for node in nodes:
        if node.name == "Heading" and node.children and not node.detail["id"]:
            text = "".join(n.detail for n in _descendants(node) if n.name in ("Text", "Code"))
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            if f"#{slug}" in targets:
                ids[node.children[0].start] = slug
    return ids


def _tokens(source: str, node: _Node) -> Iterator[Token]:
    """Yields a node's tokens, but for inline HTML."""
    name, start, end, detail, children = node
    if name == "Text":
        is_escaped = source.endswith("\\", 0, start) and not source.endswith("\\\\", 0, start)
        yield Token(Kind.TEXT, start - is_escaped, end, detail)
    elif name in _LEAVES:
        yield Token(_LEAVES[name], start, end, detail or " ")
    elif name == "Link" and detail["link_type"] in ("Autolink", "Email"):
        yield Token(Kind.WORD, start, end, detail["dest_url"])
    elif name == "Image" or (name == "Link" and not children):
        yield Token(Kind.MARK, start, _end_of_link(node))
    elif name == "Link" or name in _EMPHASES:
        inner = list(_inner_tokens(source, node))
        tag = _EMPHASES.get(name, "a")
        yield Token(Kind.OPEN, start, inner[0].start if inner else children[0].start, tag)
        yield from inner
        if name == "Link":
            # The text of `[manual]` also names its target. The translation is `[Handbuch][manual]`.
            closing = f"][{detail['id']}]" if _is_own_label(node) else None
            yield Token(Kind.CLOSE, _end_of_link(children[-1]), _end_of_link(node), tag, closing)
        else:
            yield Token(Kind.CLOSE, _end_of_link(children[-1]), end, tag)
    elif name != "InlineHtml":
        yield Token(Kind.BREAK, start, start)
        if name not in ("CodeBlock", "HtmlBlock", "MetadataBlock"):
            yield from _inner_tokens(source, node)
        yield Token(Kind.BREAK, end, end)


def _inner_tokens(source: str, node: _Node) -> Iterator[Token]:
    """Yields the tokens of a node's children.

    A line such as `::: warning` is only a break. So is the end of a line that ends a sentence,
    since some authors give each sentence a line.
    """
    directive_end = 0
    starts_line = True
    is_inline = node.name == "Link" or node.name in _EMPHASES
    for child in node.children:
        if child.name == "SoftBreak" and not is_inline and _SENTENCE_END.match(source, child.start):
            yield Token(Kind.BREAK, child.start, child.start)
        if starts_line and child.name == "Text" and source.startswith(_DIRECTIVES, child.start):
            directive_end = source.find("\n", child.start) + 1 or len(source)
            yield Token(Kind.BREAK, child.start, child.start)
        if child.start >= directive_end:
            yield from _tokens(source, child)
        starts_line = child.name == "SoftBreak"


def _is_own_label(link: _Node) -> bool:
    return link.detail["link_type"] in ("Shortcut", "Collapsed")


def _end_of_link(node: _Node) -> int:
    """Returns a node's end, with the `[]` of `[manual][]`, which the parser leaves out."""
    is_collapsed = node.name in ("Link", "Image") and node.detail["link_type"] == "Collapsed"
    return node.end + 2 * is_collapsed


def _only_html(source: str, nodes: Sequence[_Node]) -> str:
    """Returns the source with spaces in place of all that is not HTML.

    One parse of that tells which Markdown is inside a `<code>` or a `<div translate="no">`.
    """
    parts = []
    position = 0
    for node in nodes:
        if node.name in ("Html", "InlineHtml"):
            parts += [" " * (node.start - position), source[node.start : node.end]]
            position = node.end
    return "".join(parts).ljust(len(source))


def _split_html(page: html.Page, blocks: Sequence[_Node]) -> tuple[list[Token], list[Token]]:
    """Returns the tokens within HTML blocks, and all the tokens that are not text."""
    starts = [block.start for block in blocks]
    in_blocks, markup = [], []
    for token in page.tokens():
        if token.kind is not Kind.TEXT:
            markup.append(token)
        index = bisect.bisect(starts, token.start) - 1
        if index >= 0 and token.start < (block_end := blocks[index].end):
            in_blocks.append(token._replace(end=min(token.end, block_end)))
            if token.end >= block_end:
                in_blocks.append(Token(Kind.BREAK, block_end, block_end))
    return in_blocks, markup


def _merged(tokens: list[Token], html_tokens: list[Token]) -> list[Token]:
    """Merges Markdown's tokens with HTML's, and drops those inside protected HTML."""
    merged: list[Token] = []
    covered = 0
    for token in sorted(tokens + html_tokens, key=lambda token: (token.start, token.end)):
        if token.start >= covered:
            merged.append(token)
            covered = token.end
        elif token.kind is Kind.BREAK:  # What protects several paragraphs is no word of the first.
            merged[-1] = merged[-1]._replace(kind=Kind.BREAK)
    return merged


def _escape(text: str) -> str:
    return _INLINE_SYNTAX.sub(r"\\\g<0>", text).replace("<", "&lt;")


def _escape_in_context(source: str, passage: Passage) -> Passage:
    """Escapes what is syntax only at the start of a line, as `1.` is, or before a link."""
    parts = list(passage.translation)
    if isinstance(parts[0], str):
        parts[0] = _BLOCK_START.sub(r"\g<0>\\", parts[0], count=1)
    for index, (part, following) in enumerate(itertools.pairwise(parts)):
        starts_link = isinstance(following, Token) and source[following.start] == "["
        if starts_link and isinstance(part, str) and part.endswith("!"):
            parts[index] = part[:-1] + "\\!"
    return passage._replace(translation=parts)


def _with_working_emphasis(source: str, passage: Passage) -> Passage:
    """Writes emphasis as HTML where asterisks would not work, as in `**注意：**这是`."""
    places = [index for index, part in enumerate(passage.translation) if isinstance(part, Token)]
    tokens = [part for part in passage.translation if isinstance(part, Token)]
    pairs = [pair for pair in pair_tokens(tokens).items() if source[tokens[pair[0]].start] in "*_~"]
    if not pairs:
        return passage
    written = "".join(p if isinstance(p, str) else source[p] for p in passage.edit().parts)
    found = [_EMPHASES[n.name] for n in _descendants(_parse(written)) if n.name in _EMPHASES]
    if sorted(found) == sorted(tokens[opening].text for opening, _ in pairs):
        return passage
    parts = list(passage.translation)
    for opening, closing in pairs:
        name = tokens[opening].text
        parts[places[opening]], parts[places[closing]] = f"<{name}>", f"</{name}>"
    return passage._replace(translation=parts)
