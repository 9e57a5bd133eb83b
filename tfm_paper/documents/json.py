"""Translates the string values of a JSON file. Keys, numbers and layout are copied."""

import json
from collections.abc import Callable, Iterator
from json.decoder import JSONArray, JSONObject, scanstring  # type: ignore[attr-defined]
from json.scanner import py_make_scanner  # type: ignore[attr-defined]
from typing import Any

from tfm_paper.documents.edits import DocumentError, Edit, Job, check_depth
from tfm_paper.documents.messages import translate_message
from tfm_paper.text.characters import SURROGATES


def edits(source: str, job: Job) -> Iterator[Edit]:
    """Yields an edit for each string value whose translation differs from it."""
    try:
        strings = _StringFinder().find(source)
    except json.JSONDecodeError as error:
        raise DocumentError(error.pos, f"is not valid JSON: {error.msg}.") from None
    for start, end, value in strings:
        translation = translate_message(value, start, job)
        if translation != value:
            # Half of a surrogate pair can be written only as an escape.
            written = json.dumps(translation, ensure_ascii=bool(SURROGATES.search(translation)))
            yield Edit(start, end, [written])


class _StringFinder(json.JSONDecoder):
    """Python's JSON parser, which also notes where each string value is."""

    def __init__(self) -> None:
        super().__init__(parse_int=str)  # Python refuses to convert a very long number.
        self._strings: list[tuple[int, int, str]] = []
        self._depth = 0
        self.parse_string = self._parse_string  # It is not called for keys.
        self.parse_array = self._within_limit(JSONArray)
        self.parse_object = self._within_limit(JSONObject)
        self.scan_once = py_make_scanner(self)  # The scanner in C has no such hooks.

    def find(self, source: str) -> list[tuple[int, int, str]]:
        """Returns the start, the end and the content of each string value in a JSON text."""
        self.decode(source)
        return self._strings

    def _parse_string(self, source: str, after_quote: int, strict: bool) -> tuple[str, int]:
        value, end = scanstring(source, after_quote, strict)
        self._strings.append((after_quote - 1, end, value))
        return value, end

    def _within_limit(self, parse: Callable[..., Any]) -> Callable[..., Any]:
        def parse_nested(source_and_position: tuple[str, int], *arguments: Any) -> Any:
            self._depth += 1
            check_depth(self._depth, source_and_position[1])
            result = parse(source_and_position, *arguments)
            self._depth -= 1
            return result

        return parse_nested
