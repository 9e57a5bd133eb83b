"""The translator page, with what it says of each model."""

import asyncio
import html
import json
import string
from importlib import resources

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from tfm_paper.data import demo, privacy, splits
from tfm_paper.errors import CorruptFileError
from tfm_paper.serving.models import Model, Models
from tfm_paper.serving.options import ServerOptions
from tfm_paper.serving.origins import check_reader
from tfm_paper.serving.protocol import Json, Refusal
from tfm_paper.serving.reports import Reports
from tfm_paper.storage import checkpoints
from tfm_paper.storage.run_dir import RunDir

_PAGE = resources.files(__package__) / "page"
ASSETS = {
    "/theme.css": resources.files("tfm_paper.explain") / "static/theme.css",
    **{f"/{name}": _PAGE / name for name in ("page.css", "page.js", "view.js", "client.js")},
}
_HEADERS = {
    # The browser itself then holds the page to loading nothing from elsewhere.
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_EXAMPLES = 3
_LONGEST_EXAMPLE = 100  # Characters.


class Home:
    def __init__(self, models: Models, reports: Reports, options: ServerOptions) -> None:
        self._models, self._reports, self._options = models, reports, options

    async def page(self, request: Request) -> Response:
        try:
            check_reader(request.headers, self._options)
            trusted = True
        except Refusal:  # It gets the page, whose first translation will say what is wrong.
            trusted = False
        named = self._models.by_name.items()  # Their folders may be in a bucket, and slow to read.
        disclose = self._options.disclose_data
        about = await asyncio.to_thread(
            lambda: [_about(name, model, trusted, disclose) for name, model in named]
        )
        # A reader may soon want a report. A CTranslate2 server waits to be asked, to stay small.
        if trusted and self._options.engine == "tensorflow" and about[0]["has_weights"]:
            self._reports.load(self._models.first, self._models.first.watcher.current)
        values = {"models": json.dumps(about), "max_characters": str(self._options.max_characters)}
        template = string.Template((_PAGE / "index.html").read_text("utf-8"))
        text = template.substitute({key: html.escape(value) for key, value in values.items()})
        return HTMLResponse(text, headers=_HEADERS)

    async def asset(self, request: Request) -> Response:
        path = request.scope["path"]
        kind = "text/css" if path.endswith(".css") else "text/javascript"
        return Response(ASSETS[path].read_bytes(), headers=_HEADERS, media_type=kind)


def _about(name: str, model: Model, trusted: bool, disclose: bool) -> Json:
    """A reader who is not `trusted` learns nothing of the data, public or not."""
    version, run = model.watcher.current, RunDir(model.folder)
    corpora = _corpora(version.card, run, disclose) if trusted else []
    pretrained = (version.card.get("origin") or {}).get("name") if trusted else None
    with_examples = trusted and (disclose or privacy.has_public_validation_set(run))
    return {
        "name": name,
        "source": model.source,
        "target": model.target,
        "languages": [version.source_lang, version.target_lang],  # As the run names them.
        "pretrained": pretrained,
        "corpora": corpora,
        "is_demo": corpora == [demo.DESCRIPTION] and not pretrained,
        "examples": _examples(run) if with_examples else [],
        "has_weights": model.has_weights(),
    }


def _corpora(card: Json, run: RunDir, disclose: bool) -> list[str]:
    """Describes each corpus that the model was trained on, in order.

    A card may name files, or withhold them, whatever this server was told to do.
    """
    if disclose:  # The run's own state has the same fields as a card, and withholds nothing.
        card = checkpoints.first_state(checkpoints.to_translate_with(run), dict) or card
    stages = card.get("history") or ([] if card.get("origin") else [card])
    descriptions = [stage["data"] for stage in stages if stage.get("data")]
    if not disclose:
        descriptions = [privacy.public_description(text) for text in descriptions]
    return [*dict.fromkeys(descriptions)]


def _examples(run: RunDir) -> list[str]:
    """Returns sources of the validation set, from a short one to a long one."""
    try:
        pairs = splits.read_stored(run.data, "validation")
    except CorruptFileError:  # A run can be served without its data.
        return []
    short = sorted((source for source, _ in pairs if len(source) <= _LONGEST_EXAMPLE), key=len)
    places = (len(short) * (2 * k + 1) // (2 * _EXAMPLES) for k in range(_EXAMPLES))
    return [*dict.fromkeys(short[place] for place in places)] if short else []
