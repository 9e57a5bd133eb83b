"""Limits the server's open connections, and closes idle ones to make room for new clients."""

import asyncio
import contextlib
import resource
import time

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from tfm_paper.serving.options import MAX_CONNECTIONS


def reserve_connections() -> int:
    """Raises the process's limit on open files, and returns how many connections it can then hold.

    The result is `MAX_CONNECTIONS`, unless the system's hard limit is too low for that. Connections
    get half of the file descriptors. The rest are for the model's files, and for new connections
    that arrive before old ones have closed.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = 2 * MAX_CONNECTIONS
    allowed = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed // 2


class Connection(H11Protocol):
    """An HTTP connection to one client, which makes room for itself if the server is full.

    When it opens at the connection limit, it closes the connection that has been idle the longest.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.last_active = time.monotonic()
        if self.limit_concurrency and len(self.connections) + 1 >= self.limit_concurrency:
            idle = [c for c in self.connections if isinstance(c, Connection) and c.is_idle()]
            if idle:
                oldest = min(idle, key=lambda connection: connection.last_active)
                self.connections.discard(oldest)
                oldest.transport.abort()
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self.last_active = time.monotonic()
        super().data_received(data)

    def send_400_response(self, msg: str) -> None:
        """Answers malformed HTTP with status 400 and closes the connection.

        A body can turn out to be malformed after the response has begun. It is then too late to
        send a status, so the connection is only closed.
        """
        if self.cycle:
            self.cycle.disconnected = True
        if self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            with contextlib.suppress(h11.LocalProtocolError):  # The answer to HEAD has no body.
                super().send_400_response(msg)
        self.transport.close()

    def is_idle(self) -> bool:
        """Returns whether the server is waiting for the client, and not working on a request.

        The client may have yet to send a request, to finish its body, or to read the response.
        """
        return not self.cycle or self.cycle.more_body or self.cycle.response_complete
