"""Reads request bodies within limits, notices when a client disconnects, and sends errors."""

import asyncio
import contextlib
import zlib
from collections.abc import Awaitable
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from tfm_paper.serving.options import BODY_SECONDS
from tfm_paper.serving.protocol import HTTPError

Result = TypeVar("Result")


class BodyTooLarge(HTTPError):
    """The HTTP 413 error for a body over the size limit. Part of the body may still be unread."""

    def __init__(self, limit: int) -> None:
        super().__init__(413, f"The body is larger than {limit:,} bytes. Send fewer texts at once.")


async def read_body(request: Request, limit: int) -> bytes:
    """Reads a request's body, and decompresses it if it is gzipped.

    Raises:
        HTTPError: With status 413 if the body has more than `limit` bytes before or after
            decompression, 408 if it arrives too slowly, or 400 if its gzip is invalid.
    """
    if int(request.headers.get("content-length", 0)) > limit:
        raise BodyTooLarge(limit)
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise BodyTooLarge(limit)
    except TimeoutError:
        raise HTTPError(408, f"The body did not arrive within {BODY_SECONDS} seconds.") from None
    if request.headers.get("content-encoding", "").lower() != "gzip":
        return bytes(body)
    try:
        plain = zlib.decompressobj(wbits=31).decompress(body, limit + 1)
    except zlib.error as error:
        raise HTTPError(400, f"The body is not valid gzip: {error}.") from None
    if len(plain) > limit:
        raise BodyTooLarge(limit)
    return plain


async def run_while_connected(request: Request, work: Awaitable[Result]) -> Result:
    """Awaits the work for a request and returns its result, unless the client disconnects first.

    In that case the work is cancelled and `ClientDisconnect` is raised. The request's body must
    have been read already, because any further message from the client counts as a disconnect.
    """
    task = asyncio.ensure_future(work)
    disconnect = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([task, disconnect], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        task.cancel()
        disconnect.cancel()


class ErrorResponse(JSONResponse):
    """An HTTP response that reports an error in TensorFlow Serving's form, `{"error": "…"}`."""

    def __init__(self, error: HTTPError) -> None:
        super().__init__({"error": str(error)}, error.status, error.headers)
        self._has_unread_body = isinstance(error, BodyTooLarge)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send(
            {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
        )
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        if self._has_unread_body:
            await _discard_body(receive)
        await send({"type": "http.response.body"})


async def _discard_body(receive: Receive) -> None:
    """Reads and discards the rest of a request's body, and gives up if it takes too long.

    Most clients read nothing until they have sent everything. If the server closed the connection
    before that, they would report a broken pipe and never see the error response.
    """
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(BODY_SECONDS):
            while True:
                message = await asyncio.wait_for(receive(), timeout=1)
                if not message.get("more_body"):
                    return
