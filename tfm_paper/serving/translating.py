"""The routes that take whole texts, and protect them: our own `/translate` and LibreTranslate's."""

import asyncio
import collections
import time
from collections.abc import Sequence

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tfm_paper.inference.engines import Hypothesis
from tfm_paper.inference.lines import Line
from tfm_paper.inference.protection import Protected
from tfm_paper.inference.sentences import joined
from tfm_paper.serving import detection, discovery, libretranslate, protocol
from tfm_paper.serving.batching import Batcher, Found, off_the_loop
from tfm_paper.serving.detection import Detection
from tfm_paper.serving.models import Model, Models, is_same_language
from tfm_paper.serving.options import ServerOptions
from tfm_paper.serving.protocol import Json
from tfm_paper.serving.transport import read_body, while_connected
from tfm_paper.serving.versions import Version
from tfm_paper.text.languages import joiner

_LEAST_PROBABILITY_LISTED = 0.01  # By `/detect`, after the likeliest language.


class Translating:
    def __init__(self, models: Models, batcher: Batcher, options: ServerOptions) -> None:
        self._models, self._batcher, self._options = models, batcher, options
        self._loading_identifier = asyncio.Lock()

    async def translate(self, request: Request) -> Response:
        """A body that is a JSON object with `text` is ours. Otherwise `q` means LibreTranslate."""
        body = await read_body(request, self._options.max_body_bytes)
        fields = libretranslate.fields_of(request, body)
        if "q" in fields and not protocol.has_text(body):
            work = self._as_libretranslate(libretranslate.parse_translate(fields, self._options))
        else:
            work = self._by_sentences(fields | {"text": protocol.parse_object(body).get("text")})
        return JSONResponse(await while_connected(request, work))

    async def languages(self, request: Request) -> Response:
        return JSONResponse(discovery.languages(self._models.all))

    async def frontend_settings(self, request: Request) -> Response:
        return JSONResponse(discovery.frontend_settings(self._models.first, self._options))

    async def specification(self, request: Request) -> Response:
        return JSONResponse(discovery.specification())

    async def detect(self, request: Request) -> Response:
        body = await read_body(request, self._options.max_body_bytes)
        text = libretranslate.required(libretranslate.fields_of(request, body), "q", self._options)
        ((best, *others),) = await self._detect([text])
        likely = [other for other in others if other.probability >= _LEAST_PROBABILITY_LISTED]
        return JSONResponse(libretranslate.detections([best, *likely]))

    async def _detect(self, texts: Sequence[str], target: str = "") -> list[list[Detection]]:
        async with self._loading_identifier:
            await asyncio.to_thread(detection.load_identifier)
        sources, served = self._models.sources_for(target), self._models.languages
        return await off_the_loop(lambda text: detection.detect(text, sources, served), texts)

    async def _by_sentences(self, fields: Json) -> Json:
        """Translates paragraphs for the page: each sentence of each line, with its alternatives."""
        start, model = time.perf_counter(), self._models.named_by(fields)
        version, n = model.watcher.current, model.watcher.current.beam_size
        texts = protocol.parse_text(fields["text"], '"text"', self._options).split("\n")

        def rows(line: Line, found: Found) -> list[Json]:
            sentences = zip(line.sentences, line.framed(found), strict=True)
            if not line.sentences and (text := line.gaps[0]):
                sentences = zip([text], [[Hypothesis(text, 0.0)] * n], strict=True)
            return [{"source": s, "translations": [h._asdict() for h in hs]} for s, hs in sentences]

        lines = await self._lines(model, version, texts, n, self._options.protect)
        return {
            "lines": [rows(*line) for line in lines],
            "joiner": joiner(version.target_lang),
            "version": version.number,
            "milliseconds": round(1000 * (time.perf_counter() - start)),
        }

    async def _as_libretranslate(self, asked: libretranslate.Translate) -> Json:
        if asked.source != libretranslate.AUTO:
            model = self._models.choose(asked.source, asked.target)
            return asked.answer(await self._texts(asked, model, asked.texts), [])

        detected = [ranking[0] for ranking in await self._detect(asked.texts, asked.target)]
        rows_by_language = collections.defaultdict(list)
        for row, (language, _) in enumerate(detected):
            if not is_same_language(asked.target, language):
                rows_by_language[language].append(row)
        # A pair that is not served is refused before any text is translated.
        models = [self._models.choose(language, asked.target) for language in rows_by_language]
        found = [[Hypothesis(text, 0.0)] for text in asked.texts]
        for model, rows in zip(models, rows_by_language.values(), strict=True):
            own = await self._texts(asked, model, [asked.texts[row] for row in rows])
            for row, translations in zip(rows, own, strict=True):
                found[row] = translations
        return asked.answer(found, detected)

    async def _texts(
        self, asked: libretranslate.Translate, model: Model, texts: list[str]
    ) -> Found:
        version = model.watcher.current
        n = 1 if asked.is_html else min(1 + asked.alternatives, version.beam_size)
        split = await off_the_loop(libretranslate.lines_of, texts)
        every = [line for lines, _ in split for line in lines]
        found = await self._lines(model, version, every, n, self._options.protect or asked.is_html)
        whole = (line.joined(own, joiner(version.target_lang), n) for line, own in found)
        return [joined([next(whole) for _ in lines], ["", *ends, ""], n) for lines, ends in split]

    async def _lines(
        self, model: Model, version: Version, texts: Sequence[str], n: int, protect: bool
    ) -> list[tuple[Line, Found]]:
        """Returns each line, with `n` translations of each of its sentences."""
        about = version.tokenizer, version.source_lang, True, protect
        lines = await off_the_loop(lambda text: Line.of(text, *about), texts)
        engine = Protected(
            version.engine, version.tokenizer, version.beam_size, protect, model.glossary
        )
        sentences = [sentence for line in lines for sentence in line.sentences]
        found = iter(await self._batcher.run(engine, version.tokenizer, sentences, n))
        return [(line, [next(found) for _ in line.sentences]) for line in lines]
