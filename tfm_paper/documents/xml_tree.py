"""Parses XML with expat into a tree whose nodes know where they stand in the source."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from xml.parsers import expat
from xml.sax.saxutils import quoteattr

from tfm_paper.documents.edits import (
    DocumentError,
    Edit,
    character_positions,
    check_depth,
    line_starts,
)
from tfm_paper.text.characters import truncate

_OTHER_ENCODING = re.compile(r"""<\?xml[^>]*?encoding=["']((?i:(?!utf-8))[^"']*)""")


@dataclasses.dataclass
class Element:
    """An XML element. Its children are elements and unescaped text, without comments."""

    tag: str  # With any namespace prefix.
    attributes: dict[str, str]
    start: int
    content_start: int
    content_end: int = 0
    end: int = 0
    children: list["Element | str"] = dataclasses.field(default_factory=list)

    @property
    def name(self) -> str:
        return self.tag.rpartition(":")[2]

    @property
    def text(self) -> str:
        return "".join(child if isinstance(child, str) else child.text for child in self.children)

    def elements(self, name: str = "") -> Iterator["Element"]:
        """Yields the child elements, or those with a given name."""
        for child in self.children:
            if isinstance(child, Element) and name in ("", child.name):
                yield child

    def find(self, name: str) -> "Element | None":
        return next(self.elements(name), None)


def start_tag(tag: str, attributes: Mapping[str, str]) -> str:
    return "".join([f"<{tag}", *(f" {k}={quoteattr(v)}" for k, v in attributes.items()), ">"])


def declare_utf_8(source: str) -> Iterator[Edit]:
    """Yields the edit that corrects an XML declaration, if it names another encoding."""
    if declared := _OTHER_ENCODING.match(source):
        yield Edit(declared.start(1), declared.end(1), ["UTF-8"])


def parse(source: str) -> Element:
    """Returns an XML document's root. No DTD is fetched, and a declared entity is refused."""
    events = _events(source)
    positions = character_positions(source, (offset for offset, _, _ in events))
    open_elements = [Element("", {}, 0, 0)]
    # An event ends where the next starts. The end of `<x/>` is an event without any length.
    for (offset, kind, detail), (next_offset, _, _) in itertools.pairwise(events):
        start, end = positions[offset], positions[next_offset]
        if kind == "start":
            check_depth(len(open_elements), start)
            tag, attributes = detail
            element = Element(tag, attributes, start, end)
            open_elements[-1].children.append(element)
            open_elements.append(element)
        elif kind == "end":
            element = open_elements.pop()
            element.content_end, element.end = start, end
        elif kind == "text":
            open_elements[-1].children += detail
    return next(open_elements[0].elements())


def _events(source: str) -> list[tuple[int, str, tuple]]:
    """Returns the byte offset, the kind and the arguments of each of expat's events."""
    parser = expat.ParserCreate("utf-8")
    events: list[tuple[int, str, tuple]] = []

    def recorder(kind: str) -> Callable[..., None]:
        return lambda *detail: events.append((parser.CurrentByteIndex, kind, detail))

    def refuse_entity(name: str, *_: object) -> None:
        position = line_starts(source)[parser.CurrentLineNumber - 1]
        raise DocumentError(position, f"has the entity &{truncate(name)};. Write out its text.")

    parser.StartElementHandler = recorder("start")
    parser.EndElementHandler = recorder("end")
    parser.CharacterDataHandler = recorder("text")
    parser.DefaultHandlerExpand = recorder("other")
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    encoded = source.encode()
    try:
        parser.Parse(encoded, True)
    except expat.ExpatError as error:
        position = line_starts(source)[error.lineno - 1]
        cause = expat.ErrorString(error.code)
        raise DocumentError(position, f"is not well-formed XML: {cause}.") from None
    return [*events, (len(encoded), "other", ())]
