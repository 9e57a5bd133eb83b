"""The HTTP side of a request: reading its body within limits, and seeing its client leave."""

import asyncio
import contextlib
import zlib
from collections.abc import Awaitable
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from tfm_paper.serving.options import BODY_SECONDS
from tfm_paper.serving.protocol import Refusal

Result = TypeVar("Result")


class BodyTooLarge(Refusal):
    """A refusal that is made before the whole body has been read."""

    def __init__(self, limit: int) -> None:
        super().__init__(413, f"The body is larger than {limit:,} bytes. Send fewer texts at once.")


async def read_body(request: Request, limit: int) -> bytes:
    """Returns a body of at most `limit` bytes. Like TensorFlow Serving, it ignores Content-Type."""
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
        raise Refusal(408, f"The body did not arrive within {BODY_SECONDS} seconds.") from None
    if request.headers.get("content-encoding", "").lower() != "gzip":
        return bytes(body)
    try:
        plain = zlib.decompressobj(wbits=31).decompress(body, limit + 1)
    except zlib.error as error:
        raise Refusal(400, f"The body is not valid gzip: {error}.") from None
    if len(plain) > limit:
        raise BodyTooLarge(limit)
    return plain


async def while_connected(request: Request, work: Awaitable[Result]) -> Result:
    """Returns the result of `work`, or drops it if the client leaves. The body must be read."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


class Refused(JSONResponse):
    """A refusal as TensorFlow Serving writes one."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__({"error": str(refusal)}, refusal.status, refusal.headers)
        self._unread = isinstance(refusal, BodyTooLarge)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send(
            {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
        )
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        # Most clients read nothing until they have sent everything. Closing the connection on
        # them would show a broken pipe, and not this answer.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(BODY_SECONDS):
                while self._unread and (await asyncio.wait_for(receive(), 1)).get("more_body"):
                    pass
        await send({"type": "http.response.body"})
