"""Parses the requests of TensorFlow Serving's REST API, and formats its responses.

It also defines `HTTPError`, and the checks on JSON and text that the server's other routes share.
"""

import base64
import contextlib
import json
import reprlib
from typing import Any, NamedTuple

from tfm_paper.inference.engines import Hypothesis
from tfm_paper.serving.options import Limits

Json = dict[str, Any]

SIGNATURES = ("serving_default", "n_best")
_EXAMPLE = '{"instances": ["A text to translate."]}'
_JSON_TYPES = {
    dict: "an object",
    list: "a list",
    str: "a string",
    bool: "a boolean",
    type(None): "null",
}


class HTTPError(Exception):
    """An error that the server sends to the client, as an HTTP status with a message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.headers = {"Retry-After": "1"} if status == 429 else {}


class PredictRequest(NamedTuple):
    """A validated request to TensorFlow Serving's `:predict` route."""

    texts: list[str]
    alternatives: bool  # Whether the signature is `n_best`.
    by_rows: bool  # Whether the texts came as `instances`, and not as `inputs`.

    def format_response(self, hypotheses: list[list[Hypothesis]]) -> Json:
        """Returns the JSON body that answers a `:predict` request with the given translations.

        A request that sent `instances` gets `predictions`, with an object for each text. One that
        sent `inputs` gets `outputs`, with a list of translations and a list of scores.
        """
        translations: list[Any] = [[h.text for h in row] for row in hypotheses]
        scores: list[Any] = [[h.score for h in row] for row in hypotheses]
        if not self.alternatives:
            translations = [row[0] for row in translations]
            scores = [row[0] for row in scores]
        if self.by_rows:
            rows = zip(translations, scores, strict=True)
            return {"predictions": [{"translation": t, "score": s} for t, s in rows]}
        return {"outputs": {"translation": translations, "score": scores}}


def parse_predict(body: bytes, limits: Limits) -> PredictRequest:
    """Parses and validates the body of a `:predict` request.

    Raises:
        HTTPError: With status 400 if the body is malformed, or 413 if it has too much text.
    """
    request = parse_object(body)
    signature = request.get("signature_name", "")
    if signature not in ("", *SIGNATURES):
        known = " and ".join(SIGNATURES)
        raise HTTPError(400, f"There is no signature {reprlib.repr(signature)}, only {known}.")
    if ("instances" in request) == ("inputs" in request):
        raise HTTPError(400, f'Give exactly one of "instances" and "inputs", as in {_EXAMPLE}')

    key = "instances" if "instances" in request else "inputs"
    values = request[key] if key == "instances" else _unwrap_input(request[key], key)
    if not isinstance(values, list):
        raise HTTPError(400, f'"{key}" must be a list of texts, and is {_json_type(values)}.')
    if not values:
        raise HTTPError(400, f'"{key}" is empty. Give at least one text.')
    if len(values) > limits.max_texts:
        raise HTTPError(
            413, f"{len(values):,} texts are too many. Send at most {limits.max_texts:,} at once."
        )
    if key == "instances":
        values = [_unwrap_input(value, f"{key}[{i}]") for i, value in enumerate(values)]
    texts = [parse_text(value, f"{key}[{i}]", limits) for i, value in enumerate(values)]
    return PredictRequest(texts, alternatives=signature == "n_best", by_rows=key == "instances")


def parse_object(body: bytes) -> Json:
    """Parses a request's body as a JSON object, or raises HTTP 400 saying what is wrong with it."""
    try:
        request = json.loads(body.decode("utf-8-sig"), object_pairs_hook=_reject_duplicate_fields)
    except UnicodeDecodeError as error:
        raise HTTPError(400, f"The body is not UTF-8: {error.reason} at {error.start}.") from None
    except RecursionError:
        raise HTTPError(400, "The body's JSON is nested too deeply.") from None
    except ValueError as error:
        raise HTTPError(400, f"The body is not valid JSON: {error}.") from None
    if not isinstance(request, dict):
        raise HTTPError(400, f"The body must be a JSON object, and is {_json_type(request)}.")
    return request


def duplicate_field_error(name: str) -> HTTPError:
    """Returns the HTTP 400 error for a request that gives the same field twice."""
    return HTTPError(
        400, f"The field {reprlib.repr(name)} is given twice. For several texts, send a JSON list."
    )


def _reject_duplicate_fields(members: list[tuple[str, Any]]) -> Json:
    """Builds a dict from the members of a JSON object, and raises HTTP 400 if a name repeats.

    By default, `json.loads` would silently keep only the last value.
    """
    fields: Json = {}
    for name, value in members:
        if name in fields:
            raise duplicate_field_error(name)
        fields[name] = value
    return fields


def has_text_field(body: bytes) -> bool:
    """Returns whether a request's body is a JSON object that has the field `text`."""
    with contextlib.suppress(HTTPError):
        return "text" in parse_object(body)
    return False


def parse_text(value: Any, label: str, limits: Limits) -> str:
    """Returns the text that a JSON value holds, after checking its length and its Unicode.

    Args:
        value: A string, or base64-encoded UTF-8 in the form `{"b64": "…"}`.
        label: What error messages call the value, such as `instances[0]`.
        limits: The server's limits, which give the greatest length of a text.
    """
    if _is_base64(value):
        try:
            value = base64.b64decode(value["b64"], validate=True).decode()
        except (TypeError, ValueError):
            raise HTTPError(400, f"{label} is not UTF-8 text in base64.") from None
    if not isinstance(value, str):
        raise HTTPError(400, f"{label} must be a string, and is {_json_type(value)}.")
    if len(value) > limits.max_characters:
        raise HTTPError(
            413,
            f"{label} has {len(value):,} characters, and the most is {limits.max_characters:,}.",
        )
    try:
        value.encode()
    except UnicodeEncodeError as error:
        half = ascii(value[error.start])
        raise HTTPError(400, f"{label} is not valid Unicode: {half} is half of a pair.") from None
    return value


def _unwrap_input(value: Any, label: str) -> Any:
    """Returns `x` for the JSON value `{"text": x}`, and a value without that wrapper as it is.

    TensorFlow Serving lets a client leave out the input's name when a model has only one input.
    """
    if not isinstance(value, dict) or _is_base64(value):
        return value
    if list(value) != ["text"]:
        raise HTTPError(
            400, f'{label} names {reprlib.repr(list(value))}. The only input is "text".'
        )
    return value["text"]


def _is_base64(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == ["b64"]


def _json_type(value: Any) -> str:
    return _JSON_TYPES.get(type(value), "a number")


def format_status(version: int) -> Json:
    """Returns the JSON with which TensorFlow Serving reports that a model version is available."""
    ok = {"error_code": "OK", "error_message": ""}
    return {"model_version_status": [{"version": str(version), "state": "AVAILABLE", "status": ok}]}


def format_metadata(name: str, version: int, beam_size: int) -> Json:
    """Returns the JSON with which TensorFlow Serving describes a model's inputs and outputs."""

    def tensor(key: str, dtype: str, *shape: int) -> Json:
        dim = [{"size": str(size), "name": ""} for size in shape]
        layout = {"dim": dim, "unknown_rank": False}
        return {key: {"dtype": dtype, "tensor_shape": layout, "name": f"{key}:0"}}

    def signature(*shape: int) -> Json:
        outputs = tensor("translation", "DT_STRING", *shape) | tensor("score", "DT_FLOAT", *shape)
        inputs = tensor("text", "DT_STRING", -1)
        return {"inputs": inputs, "outputs": outputs, "method_name": "tensorflow/serving/predict"}

    signatures = {"serving_default": signature(-1), "n_best": signature(-1, beam_size)}
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }
