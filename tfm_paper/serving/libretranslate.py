"""The messages of LibreTranslate's API, as of its version 1.9.6."""

import contextlib
import email
import email.policy
import html
import re
import urllib.parse
from collections.abc import Sequence
from typing import Any, NamedTuple

from starlette.requests import Request

from tfm_paper.inference.engines import Hypothesis
from tfm_paper.serving import protocol
from tfm_paper.serving.detection import Detection
from tfm_paper.serving.discovery import client_code
from tfm_paper.serving.options import Limits
from tfm_paper.serving.protocol import Json, Refusal
from tfm_paper.text.spans import between, find_spans, interleave

AUTO = "auto"
_LINE_END = re.compile("(\r\n|[\n\r\x85\u2028\u2029])")


class Translate(NamedTuple):
    texts: list[str]
    as_list: bool
    source: str
    target: str
    is_html: bool
    alternatives: int

    def answer(self, found: Sequence[list[Hypothesis]], detected: Sequence[Detection]) -> Json:
        distinct = [[*dict.fromkeys(h.text for h in own)] for own in found]
        values: dict[str, list[Any]] = {"translatedText": [own[0] for own in distinct]}
        if self.source == AUTO:
            values["detectedLanguage"] = detections(detected)
        if self.alternatives:
            values["alternatives"] = [own[1:] for own in distinct]
        return {key: each if self.as_list else each[0] for key, each in values.items()}


def fields_of(request: Request, body: bytes) -> Json:
    """Returns the fields of a query, and of a body that is JSON or a form, whatever its label."""
    content_type = request.headers.get("content-type", "")
    fields: Json = {}
    for name, value in [*_form(request.scope["query_string"]), *_body_fields(body, content_type)]:
        if name in fields and (name == "q" or value != fields[name]):
            raise protocol.given_twice(name)
        fields[name] = value
    return fields


def _body_fields(body: bytes, content_type: str) -> list[tuple[str, Any]]:
    with contextlib.suppress(Refusal):
        return list(protocol.parse_object(body).items())
    if content_type.lower().startswith("multipart/"):
        return _multipart_form(body, content_type)
    return [] if "json" in content_type.lower() else _form(body)


def parse_translate(fields: Json, limits: Limits) -> Translate:
    q = fields["q"]
    if isinstance(q, list) and len(q) > limits.max_texts:
        raise Refusal(400, f"{len(q):,} texts are too many. Send at most {limits.max_texts:,}.")
    listed = [parse_q(text, limits) for text in q] if isinstance(q, list) and q else []
    texts = listed or [required(fields, "q", limits)]
    source, target = (required(fields, name, limits) for name in ("source", "target"))
    if (kind := fields.get("format") or "text") not in ("text", "html"):
        raise Refusal(400, '"format" must be text or html.')
    if not re.fullmatch("-?[0-9]{1,9}", alternatives := str(fields.get("alternatives") or 0)):
        raise Refusal(400, '"alternatives" must be a whole number.')
    texts = [*map(_with_plain_quotes, texts)] if kind == "html" else texts
    more = max(int(alternatives), 0)
    return Translate(texts, bool(listed), source.lower(), target, kind == "html", more)


def required(fields: Json, name: str, limits: Limits) -> str:
    if fields.get(name) in (None, "", []):
        raise Refusal(400, f'"{name}" is missing or empty.')
    return parse_q(fields[name], limits, name)


def parse_q(value: Any, limits: Limits, name: str = "q") -> str:
    try:
        return protocol.parse_text(value, f'"{name}"', limits)
    except Refusal as refusal:  # Too much text is 400 here.
        raise Refusal(400, str(refusal)) from None


def lines_of(text: str) -> tuple[list[str], list[str]]:
    """Returns the lines, and what stands between them: a line end, or a tag that holds one."""
    tags = [span for span in find_spans(text) if _LINE_END.search(span.text)]
    parts: list[str] = []
    for stretch, tag in zip(between(text, tags), [*(tag.text for tag in tags), ""], strict=True):
        parts += [*_LINE_END.split(stretch), tag]
    return parts[0::2], parts[1:-1:2]


def detections(detected: Sequence[Detection]) -> list[Json]:
    return [
        {"confidence": round(100 * probability, 1), "language": client_code(language)}
        for language, probability in detected
    ]


def _form(encoded: bytes) -> list[tuple[str, str]]:
    """Bytes that are not UTF-8 become halves of pairs, which `parse_text` refuses."""
    text = encoded.decode(errors="surrogateescape")
    return urllib.parse.parse_qsl(text, keep_blank_values=True, errors="surrogateescape")


def _multipart_form(body: bytes, content_type: str) -> list[tuple[str, str]]:
    head = f"Content-Type: {content_type}\r\n\r\n".encode("latin-1")
    fields = []
    for part in email.message_from_bytes(head + body, policy=email.policy.HTTP).iter_parts():
        name = part.get_param("name", "", "content-disposition")
        if isinstance(content := part.get_payload(decode=True), bytes):
            fields.append((str(name), content.decode(errors="surrogateescape")))
    return fields


def _with_plain_quotes(text: str) -> str:
    """Entities for quotes are no spans, and a model knows the quotes better."""
    spans = find_spans(text)
    plain = (re.sub(r"&#?\w+;", lambda e: html.unescape(e[0]), t) for t in between(text, spans))
    return interleave([*plain], (span.text for span in spans))
