"""Runs the HTTP server from start to finish.

It binds the port, loads and warms up the models, serves requests while it watches for new exports,
and finishes the accepted requests before it exits.
"""

import contextlib
import dataclasses
import gc
import logging
import pathlib
import signal
import socket
import threading
from collections.abc import Iterator

import uvicorn
from starlette.types import ASGIApp

from tfm_paper.errors import UserError
from tfm_paper.serving.connections import Connection, reserve_connections
from tfm_paper.serving.models import Models
from tfm_paper.serving.options import ServerOptions
from tfm_paper.serving.routes import create_app
from tfm_paper.serving.versions import Watcher, find_exports

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
# The part of --drain_seconds that is kept for noticing the signal and releasing the memory.
_SECONDS_TO_EXIT = 1.0


def serve(options: ServerOptions) -> None:
    """Serves the models over HTTP until SIGTERM or Ctrl-C, and then finishes the accepted requests.

    A translation or a model load that outlasts `--drain_seconds` cannot be interrupted. Its thread
    is still running when this function returns.
    """
    all_exports = [
        find_exports(folder, options.engine, options.batch_size, options.stop_loops)
        for folder in options.model_dir or [""]
    ]
    if options.glossary:
        # Opening the file reports a wrong path before the models take time to load.
        pathlib.Path(options.glossary).expanduser().open("rb").close()
    with _address_errors(options):
        listener = _bind(options.host, options.port)
    with listener:
        folders = [exports.folder for exports in all_exports]
        log.info("Loading the model in %s", " and ".join(folders))
        watchers = [Watcher(exports) for exports in all_exports]
        models = Models(watchers, options)
        host, port = listener.getsockname()[:2]
        # --host may be another name for loopback, and the server's own pages then come from it.
        allowed = f"{options.allowed_hosts},{options.host}"
        options = dataclasses.replace(options, host=host, allowed_hosts=allowed)
        server = http_server(create_app(models, options), options.drain_seconds)
        # uvicorn raises a signal again once it has drained, which would make the exit a failure.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, server.handle_exit)
        # Listening starts last, so that an open port means that the models are ready.
        with _address_errors(options):
            listener.listen(server.config.backlog)
        url_host = f"[{host}]" if ":" in host else host  # An IPv6 address needs brackets.
        url = f"http://{url_host}:{port}"
        log.info("Serving version %d at %s", watchers[0].current.number, url)
        with contextlib.ExitStack() as threads:
            for watcher in watchers:
                threads.enter_context(_poll_for_exports(watcher))
            server.run([listener])


def http_server(app: ASGIApp, drain_seconds: float = ServerOptions.drain_seconds) -> uvicorn.Server:
    """Returns a uvicorn server for an application, with a limit on its open connections."""
    max_connections = reserve_connections()
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        http=Connection,
        backlog=max_connections // 2,
        limit_concurrency=max_connections + 1,
        timeout_graceful_shutdown=max(drain_seconds - _SECONDS_TO_EXIT, 0),  # type: ignore[arg-type]
    )
    return uvicorn.Server(config)


def _bind(host: str, port: int) -> socket.socket:
    """Returns a TCP socket that is bound to a host and port, but does not listen yet."""
    family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    # Nagle's algorithm delays responses by 40 ms. asyncio disables it only if `protocol` is given.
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
    """Turns a failure to bind or listen into a `UserError` that names `--host` and `--port`."""
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise UserError(
            f"Cannot listen on --host={options.host} --port={options.port}: {error}. "
            "Choose another, or stop the program that has the port."
        ) from error


@contextlib.contextmanager
def _poll_for_exports(watcher: Watcher) -> Iterator[None]:
    """Checks for new exports of a model in a background thread, until the `with` block ends.

    The old version goes on answering requests while a new one loads.
    """
    stop = threading.Event()

    def poll() -> None:
        while not stop.wait(_POLL_SECONDS):
            try:
                if watcher.refresh():
                    log.info("Serving version %d", watcher.current.number)
                    stop.wait(_POLL_SECONDS)  # Lets the old version's last requests finish.
                    gc.collect()  # Reference cycles keep the old SavedModel in memory.
            except OSError as error:
                log.warning("Cannot look for new exports: %s", error)

    threading.Thread(target=poll, name="exports", daemon=True).start()
    try:
        yield
    finally:
        stop.set()
