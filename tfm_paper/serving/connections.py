"""Bounds the open connections, in such a way that idle ones lock nobody out."""

import asyncio
import contextlib
import resource
import time

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from tfm_paper.serving.options import MAX_CONNECTIONS


def most_connections() -> int:
    """Takes the file descriptors that `MAX_CONNECTIONS` need, or returns how many it has room for.

    Half are kept for the model's files, and for connections that arrive before others are closed.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = 2 * MAX_CONNECTIONS
    allowed = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed // 2


class Connection(H11Protocol):
    """One that finds the server full takes the place of the one that has been idle the longest."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.heard = time.monotonic()
        if self.limit_concurrency and len(self.connections) + 1 >= self.limit_concurrency:
            idle = [c for c in self.connections if isinstance(c, Connection) and c.is_idle()]
            if oldest := min(idle, key=lambda connection: connection.heard, default=None):
                self.connections.discard(oldest)
                oldest.transport.abort()
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self.heard = time.monotonic()
        super().data_received(data)

    def send_400_response(self, msg: str) -> None:
        """A body can turn out malformed while its request is being answered."""
        if self.cycle:
            self.cycle.disconnected = True
        if self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            with contextlib.suppress(h11.LocalProtocolError):  # The answer to HEAD has no body.
                super().send_400_response(msg)
        self.transport.close()

    def is_idle(self) -> bool:
        """Whether it is the client's turn: to send a request or its end, or to read the answer."""
        return not self.cycle or self.cycle.more_body or self.cycle.response_complete
