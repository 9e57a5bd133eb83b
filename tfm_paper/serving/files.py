"""LibreTranslate's routes for documents: `/translate_file` and `/download_file`."""

import webencodings
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tfm_paper.documents import formats
from tfm_paper.errors import UserError
from tfm_paper.serving import libretranslate
from tfm_paper.serving.downloads import Downloads
from tfm_paper.serving.libretranslate import TranslateRequest, Upload
from tfm_paper.serving.options import ServerOptions
from tfm_paper.serving.protocol import HTTPError
from tfm_paper.serving.translating import TranslationRoutes
from tfm_paper.serving.transport import read_body, run_while_connected
from tfm_paper.text.characters import truncate


class FileRoutes:
    """Translates uploaded files. They wait in the same queues as any other text."""

    def __init__(self, translation: TranslationRoutes, options: ServerOptions) -> None:
        self._translation = translation
        self._options = options
        self._downloads = Downloads()

    async def translate_file(self, request: Request) -> Response:
        """Answers `POST /translate_file` with the address of the file's translation."""
        body = await read_body(request, self._options.max_body_bytes)
        fields = libretranslate.read_fields(request, body)
        upload = fields.get("file")
        if not (isinstance(upload, Upload) and upload.name):
            raise HTTPError(400, 'Send a multipart form with a "file", and give the file a name.')
        try:
            format = formats.format_of(upload.name)
        except UserError as error:
            raise HTTPError(400, str(error)) from None
        asked = TranslateRequest(
            texts=[_decode(upload)],
            as_list=False,
            source=libretranslate.required_field(fields, "source", self._options).lower(),
            target=libretranslate.required_field(fields, "target", self._options),
            format=format,
            alternatives=0,
        )
        self._downloads.check_room()
        answer = await run_while_connected(request, self._translation.answer(asked))
        name = self._downloads.add(upload.name, answer["translatedText"].encode())
        return JSONResponse({"translatedFileUrl": f"{request.base_url}download_file/{name}"})

    async def download_file(self, request: Request) -> Response:
        """Answers `GET /download_file/NAME` with a translated file."""
        name = request.path_params["name"]
        content = self._downloads.get(name)
        # It is only ever saved. Shown in a browser, an uploaded page's scripts would run as ours.
        headers = {
            "Content-Disposition": f'attachment; filename="{name.partition(".")[2]}"',
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        return Response(content, headers=headers, media_type="application/octet-stream")


def _decode(upload: Upload) -> str:
    try:
        text, _ = webencodings.decode(upload.content, "utf-8", errors="strict")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise HTTPError(400, f"{truncate(upload.name)} is not UTF-8 text. Save it as UTF-8.")
    return text
