"""`GET /explain`: the page that `explain` writes, live, and the neighbours that it asks for."""

import asyncio
import contextlib
import functools
import logging
import re
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from tfm_paper.config.settings import SearchConfig
from tfm_paper.errors import UserError
from tfm_paper.explain import page
from tfm_paper.explain.embeddings import Term, checked_text, parse_sum
from tfm_paper.explain.explanation import Explainer, source_ids
from tfm_paper.inference.engines import WARM_UP_TEXTS
from tfm_paper.inference.sentences import sentences_of
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.serving import protocol
from tfm_paper.serving.batching import Batcher, off_the_loop
from tfm_paper.serving.libretranslate import fields_of
from tfm_paper.serving.models import Model, Models
from tfm_paper.serving.options import MOST_EXPLAINED, REPORT_WEIGHT, ServerOptions
from tfm_paper.serving.origins import check_reader
from tfm_paper.serving.protocol import Json, Refusal
from tfm_paper.serving.transport import read_body, while_connected
from tfm_paper.serving.versions import Version
from tfm_paper.text.spans import find_spans

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

_NO_WEIGHTS = (
    "This model's folder has no weights to explain, only an export that translates. "
    "Start the server with --model_dir set to the run's own folder, which holds final/."
)


class Reports:
    """A report takes far longer than a translation, so reports have lanes of their own."""

    def __init__(self, models: Models, options: ServerOptions) -> None:
        self._models, self._options = models, options
        self._reports = Batcher(1, options.max_queue // REPORT_WEIGHT)
        self._words = Batcher(1, options.max_queue)
        self._loader = ThreadPoolExecutor(1)
        self._explainers = weakref.WeakKeyDictionary[Version, Future[Explainer]]()

    async def explain(self, request: Request) -> Response:
        """A browser gets its refusal as a page, from which the reader can go on."""
        check_reader(request.headers, self._options)
        await read_body(request, self._options.max_body_bytes)
        fields = fields_of(request, b"")
        try:
            return await while_connected(request, self._answer(fields))
        except Refusal as refusal:
            if "text/html" not in request.headers.get("accept", ""):
                raise
            content = page.render_refusal(str(refusal), fields)
            return HTMLResponse(content, refusal.status, refusal.headers)

    def load(self, model: Model, version: Version) -> Future[Explainer]:
        """Begins to load a version's model, once. A server that nobody looks into never does."""
        earlier = self._explainers.get(version)
        if not earlier or (earlier.done() and earlier.exception()):
            self._explainers[version] = self._loader.submit(_explainer, model.folder, version.card)
        return self._explainers[version]

    async def _answer(self, fields: Json) -> Response:
        model = self._models.named_by(fields)
        if not await asyncio.to_thread(model.has_weights):
            raise Refusal(404, _NO_WEIGHTS)
        name = "words" if "words" in fields else "text"
        if name not in fields:
            raise Refusal(400, "Give a sentence to explain, as in /explain?text=…")
        text = protocol.parse_text(fields[name], "The text", self._options)
        with _refusing_mistakes():
            text = checked_text(text, "The text")
        if name == "words":
            return JSONResponse(await self._nearest(model, text))
        return HTMLResponse(await self._report(model, text))

    async def _report(self, model: Model, text: str) -> bytes:
        version = model.watcher.current
        most = min(MOST_EXPLAINED, version.card.get("max_length", MOST_EXPLAINED))
        (source,) = await off_the_loop(
            functools.partial(source_ids, version.tokenizer, version.card.get("recase", False)),
            [text],
        )
        if len(source) > most:
            raise Refusal(
                413,
                f"The text has {len(source):,} pieces, and a report takes at most {most}. "
                "Give one sentence, or a shorter one.",
            )

        def report(explainer: Explainer) -> bytes:
            live = {
                "source": model.source,
                "target": model.target,
                "step": explainer.run.provenance.step,
                "served_step": version.card.get("step"),
                "may_differ": _translator_may_differ(model, text),
            }
            return page.render(explainer.explain(text), live).encode()

        return await self._in_turn(self._reports, model, version, text, report)

    async def _nearest(self, model: Model, text: str) -> Json:
        def nearest(explainer: Explainer) -> Json:
            found, warnings = explainer.embeddings.nearest(_terms(text))
            return {"neighbours": [one._asdict() for one in found], "warnings": warnings}

        return await self._in_turn(self._words, model, model.watcher.current, text, nearest)

    async def _in_turn(
        self,
        lanes: Batcher,
        model: Model,
        version: Version,
        text: str,
        work: Callable[[Explainer], Answer],
    ) -> Answer:
        loading = self.load(model, version)
        answer = _refusing_mistakes()(lambda *_: [work(loading.result())])
        return (await lanes.run(answer, version.tokenizer, [text]))[0]


def _terms(text: str) -> list[Term]:
    """Reads a sum of words, or else one word, such as `well-known` or `C++`."""
    with contextlib.suppress(UserError):
        if not re.fullmatch(r"[\w-]+", text):
            return parse_sum(text)
    return [(1, text)]


def _translator_may_differ(model: Model, text: str) -> bool:
    """Whether `/translate` has something to split or to protect. The page then asks it too."""
    terms = model.glossary.find(text) if model.glossary else []
    several = len(sentences_of(text, model.source)) > 1
    return bool(several or terms or find_spans(text) or any(map(str.isdigit, text)))


@contextlib.contextmanager
def _refusing_mistakes() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise Refusal(400, str(error)) from None


def _explainer(folder: str, card: Json) -> Explainer:
    """It searches as the export does, which may differ from the run's settings."""
    try:
        search: Json = {name: card.get(name) for name in SearchConfig.names()}
        run = TrainedRun.open(folder, **search)
        explainer = Explainer(run)
        run.let_go_of_weights()
        explainer.explain(WARM_UP_TEXTS[0])
    except UserError as error:  # Its paths are not for clients.
        log.warning("No report can be made: %s", error)
        raise Refusal(
            500, "The model's weights cannot be loaded. The server's log says why."
        ) from None
    return explainer
