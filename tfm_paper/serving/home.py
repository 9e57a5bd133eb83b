"""The translator page, with what it says of each model."""

import asyncio
import html
import json
import string
from importlib import resources

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from tfm_paper.data import demo, splits
from tfm_paper.errors import Damaged
from tfm_paper.run_dir import RunDir
from tfm_paper.serving.models import Model, Models
from tfm_paper.serving.options import ServerOptions
from tfm_paper.serving.origins import check_reader
from tfm_paper.serving.protocol import Json, Refusal
from tfm_paper.serving.reports import Reports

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
        about = await asyncio.to_thread(lambda: [_about(*each, trusted) for each in named])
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


def _about(name: str, model: Model, with_data: bool) -> Json:
    version = model.watcher.current
    card = version.card if with_data else {}
    stages = card.get("history") or [card] * (not card.get("origin"))
    corpora = [*dict.fromkeys(filter(None, (stage.get("data") for stage in stages)))]
    pretrained = (card.get("origin") or {}).get("name")
    return {
        "name": name,
        "source": model.source,
        "target": model.target,
        "languages": [version.source_lang, version.target_lang],  # As the run names them.
        "pretrained": pretrained,
        "corpora": corpora,
        "is_demo": corpora == [demo.DESCRIPTION] and not pretrained,
        "examples": _examples(model.folder) if with_data else [],
        "has_weights": model.has_weights(),
    }


def _examples(folder: str) -> list[str]:
    """Returns sources of the validation set, from a short one to a long one."""
    try:
        pairs = splits.read_stored(RunDir(folder).data, "validation")
    except Damaged:  # A run can be served without its data.
        return []
    short = sorted((source for source, _ in pairs if len(source) <= _LONGEST_EXAMPLE), key=len)
    places = (len(short) * (2 * k + 1) // (2 * _EXAMPLES) for k in range(_EXAMPLES))
    return [*dict.fromkeys(short[place] for place in places)] if short else []
