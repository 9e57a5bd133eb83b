"""Parses the requests of LibreTranslate's API and formats its responses, as of version 1.9.6."""

import contextlib
import email
import email.policy
import re
import urllib.parse
from collections.abc import Sequence
from typing import Any, NamedTuple

from starlette.requests import Request

from tfm_paper.inference.engines import Hypothesis
from tfm_paper.serving import protocol
from tfm_paper.serving.detection import Detection
from tfm_paper.serving.models import client_code
from tfm_paper.serving.options import Limits
from tfm_paper.serving.protocol import HTTPError, Json
from tfm_paper.text.spans import between, find_spans

AUTO = "auto"  # As the source language, it asks the server to detect the language.
_LINE_END = re.compile("(\r\n|[\n\r\x85\u2028\u2029])")


class Upload(NamedTuple):
    """A file in a multipart form."""

    name: str
    content: bytes


class TranslateRequest(NamedTuple):
    """A validated request to LibreTranslate's `/translate` route."""

    texts: list[str]
    as_list: bool  # Whether `q` was a list. The response then holds lists too.
    source: str
    target: str
    format: str  # "text", or that of a document.
    alternatives: int  # How many translations are wanted besides the best.

    def format_response(
        self, translations: Sequence[list[Hypothesis]], detected: Sequence[Detection]
    ) -> Json:
        """Returns the JSON body that answers a LibreTranslate request.

        Args:
            translations: The translations of each text, best first. If two translations of a text
                are identical, the response has only the first.
            detected: The detected language of each text. It is reported only for `source=auto`.
        """
        distinct = [
            list(dict.fromkeys(hypothesis.text for hypothesis in hypotheses))
            for hypotheses in translations
        ]
        response: dict[str, list[Any]] = {"translatedText": [texts[0] for texts in distinct]}
        if self.source == AUTO:
            response["detectedLanguage"] = format_detections(detected)
        if self.alternatives:
            response["alternatives"] = [texts[1:] for texts in distinct]
        if self.as_list:
            return response
        return {key: values[0] for key, values in response.items()}


def read_fields(request: Request, body: bytes) -> Json:
    """Returns a dict of a request's fields, from its query string and its JSON or form body.

    Raises HTTP 400 if `q`, the text to translate, is given twice, or if any other field is given
    two different values.
    """
    in_query = _parse_form(request.scope["query_string"])
    in_body = _parse_body(body, request.headers.get("content-type", ""))
    fields: Json = {}
    for name, value in [*in_query, *in_body]:
        if name in fields and (name == "q" or value != fields[name]):
            raise protocol.duplicate_field_error(name)
        fields[name] = value
    return fields


def parse_translate(fields: Json, limits: Limits) -> TranslateRequest:
    """Validates the fields of a LibreTranslate `/translate` request. Any mistake gets HTTP 400."""
    q = fields["q"]
    as_list = isinstance(q, list) and len(q) > 0
    if as_list:
        if len(q) > limits.max_texts:
            raise HTTPError(
                400, f"{len(q):,} texts are too many. Send at most {limits.max_texts:,}."
            )
        texts = [_parse_string(text, "q", limits) for text in q]
    else:
        texts = [required_field(fields, "q", limits)]
    source = required_field(fields, "source", limits)
    target = required_field(fields, "target", limits)

    text_format = fields.get("format") or "text"
    if text_format not in ("text", "html"):
        raise HTTPError(400, '"format" must be text or html.')
    alternatives = str(fields.get("alternatives") or 0)
    if not re.fullmatch("-?[0-9]{1,9}", alternatives):
        raise HTTPError(400, '"alternatives" must be a whole number.')

    return TranslateRequest(
        texts=texts,
        as_list=as_list,
        source=source.lower(),
        target=target,
        format=text_format,
        alternatives=max(int(alternatives), 0),
    )


def required_field(fields: Json, name: str, limits: Limits) -> str:
    """Returns a text field of a request, or raises HTTP 400 if it is missing, empty or invalid."""
    if fields.get(name) in (None, "", []):
        raise HTTPError(400, f'"{name}" is missing or empty.')
    return _parse_string(fields[name], name, limits)


def split_lines(text: str) -> tuple[list[str], list[str]]:
    """Splits a text into lines, and returns the lines and the separators between them.

    A separator is normally a line break. An HTML tag with a line break inside it counts as one
    separator as a whole, so that the tag is never cut in two.
    """
    tags = [span for span in find_spans(text) if _LINE_END.search(span.text)]
    following_tags = [tag.text for tag in tags] + [""]
    parts: list[str] = []  # Lines and separators in turn.
    for stretch, tag in zip(between(text, tags), following_tags, strict=True):
        parts += _LINE_END.split(stretch)
        parts.append(tag)
    return parts[0::2], parts[1:-1:2]


def format_detections(detected: Sequence[Detection]) -> list[Json]:
    """Returns detected languages as LibreTranslate reports them, with confidences in percent."""
    return [
        {"confidence": round(100 * probability, 1), "language": client_code(language)}
        for language, probability in detected
    ]


def _parse_string(value: Any, name: str, limits: Limits) -> str:
    try:
        return protocol.parse_text(value, f'"{name}"', limits)
    except HTTPError as error:  # LibreTranslate answers too long a text with 400, and not 413.
        raise HTTPError(400, str(error)) from None


def _parse_body(body: bytes, content_type: str) -> list[tuple[str, Any]]:
    """Returns the fields in a request's body. JSON is tried first, whatever the Content-Type."""
    with contextlib.suppress(HTTPError):
        return list(protocol.parse_object(body).items())
    if content_type.lower().startswith("multipart/"):
        return _parse_multipart_form(body, content_type)
    return [] if "json" in content_type.lower() else _parse_form(body)


def _parse_form(encoded: bytes) -> list[tuple[str, str]]:
    """Returns the names and values in a query string or a URL-encoded form."""
    # Bytes that are not UTF-8 become lone surrogates, which `parse_text` rejects later.
    text = encoded.decode(errors="surrogateescape")
    return urllib.parse.parse_qsl(text, keep_blank_values=True, errors="surrogateescape")


def _parse_multipart_form(body: bytes, content_type: str) -> list[tuple[str, Any]]:
    header = f"Content-Type: {content_type}\r\n\r\n".encode("latin-1")
    message = email.message_from_bytes(header + body, policy=email.policy.HTTP)
    fields: list[tuple[str, str | Upload]] = []
    for part in message.iter_parts():
        name = str(part.get_param("name", "", "content-disposition"))
        content = part.get_payload(decode=True)
        if not isinstance(content, bytes):
            continue
        if name == "file":
            fields.append((name, Upload(part.get_filename(""), content)))
        else:
            fields.append((name, content.decode(errors="surrogateescape")))
    return fields
