"""The server's life: take the port, load and warm up, serve, follow new exports, drain."""

import contextlib
import dataclasses
import gc
import logging
import signal
import socket
import threading
from collections.abc import Iterator

import uvicorn
from starlette.types import ASGIApp

from tfm_paper.errors import UserError
from tfm_paper.serving.connections import Connection, most_connections
from tfm_paper.serving.models import Models
from tfm_paper.serving.options import ServerOptions
from tfm_paper.serving.routes import create_app
from tfm_paper.serving.versions import Watcher, find_exports
from tfm_paper.text.reading import read_text

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_SECONDS_TO_EXIT = 1.0  # Of --drain_seconds: to notice the signal, and to give the memory back.


def serve(options: ServerOptions) -> None:
    """Serves until SIGTERM or Ctrl-C, and then answers the requests that it has taken.

    A search or a load that outlasts `drain_seconds` cannot be stopped, and is left running.
    """
    search = options.engine, options.batch_size, options.stop_loops
    exports = [find_exports(folder, *search) for folder in options.model_dir or [""]]
    if options.glossary:
        next(
            read_text(options.glossary, options.encoding), ""
        )  # A wrong path shows before the models load.
    with _address_errors(options):
        listener = _bind(options.host, options.port)
    with listener:
        log.info("Loading the model in %s", " and ".join(own.folder for own in exports))
        watchers = [Watcher(own) for own in exports]
        models = Models(watchers, options)
        host, port = listener.getsockname()[:2]
        allowed = f"{options.allowed_hosts},{options.host}"  # It may be a name for loopback.
        options = dataclasses.replace(options, host=host, allowed_hosts=allowed)
        server = http_server(create_app(models, options), options.drain_seconds)
        # uvicorn raises a signal again once it has drained, which would make the exit a failure.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, server.handle_exit)
        # Until now connections were refused, so an open port means a warm model.
        with _address_errors(options):
            listener.listen(server.config.backlog)
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        log.info("Serving version %d at %s", watchers[0].current.number, url)
        with contextlib.ExitStack() as threads:
            for watcher in watchers:
                threads.enter_context(_following(watcher))
            server.run([listener])


def http_server(app: ASGIApp, drain_seconds: float = ServerOptions.drain_seconds) -> uvicorn.Server:
    most = most_connections()
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        http=Connection,
        backlog=most // 2,
        limit_concurrency=most + 1,
        timeout_graceful_shutdown=max(drain_seconds - _SECONDS_TO_EXIT, 0),  # type: ignore[arg-type]
    )
    return uvicorn.Server(config)


def _bind(host: str, port: int) -> socket.socket:
    family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    # asyncio turns Nagle's algorithm off, and its 40 ms with it, only if the protocol is named.
    listener = socket.socket(family, kind, protocol)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError:
        listener.close()
        raise
    return listener


@contextlib.contextmanager
def _address_errors(options: ServerOptions) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise UserError(
            f"Cannot listen on --host={options.host} --port={options.port}: {error}. "
            "Choose another, or stop the program that has the port."
        ) from error


@contextlib.contextmanager
def _following(watcher: Watcher) -> Iterator[None]:
    """Loads new exports in a thread, while the old one goes on answering."""
    stop = threading.Event()

    def follow() -> None:
        while not stop.wait(_POLL_SECONDS):
            try:
                if watcher.refresh():
                    log.info("Serving version %d", watcher.current.number)
                    stop.wait(_POLL_SECONDS)  # For the old version's last requests.
                    gc.collect()  # A SavedModel is full of reference cycles.
            except OSError as error:
                log.warning("Cannot look for new exports: %s", error)

    threading.Thread(target=follow, name="exports", daemon=True).start()
    try:
        yield
    finally:
        stop.set()
