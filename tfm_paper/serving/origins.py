"""Keeps other web sites from using a server on loopback behind its user's back.

A browser lets any page post to 127.0.0.1, and says in `Origin` whose page it is. That it matches
`Host` proves nothing, since a site can point its own name at 127.0.0.1.
"""

import contextlib
import ipaddress
import urllib.parse
from collections.abc import Mapping

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from tfm_paper.serving.options import ServerOptions
from tfm_paper.serving.protocol import Refusal
from tfm_paper.text.characters import truncate


class CrossOriginReading(CORSMiddleware):
    """Tells browsers that a page of an allowed origin may read the answers (CORS).

    No other page may, even where the server is not on loopback and so takes its request.
    """

    def __init__(self, app: ASGIApp, options: ServerOptions) -> None:
        super().__init__(
            app,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            allow_private_network=True,
            expose_headers=["Retry-After"],
        )
        self._options = options

    def is_allowed_origin(self, origin: str) -> bool:
        return _is_allowed(origin, self._options)


def check_origin(origin: str | None, options: ServerOptions) -> None:
    """Refuses another web site's page, on loopback. Programs send no `Origin`."""
    if origin is not None and _is_loopback(options.host) and not _is_allowed(origin, options):
        raise Refusal(
            403,
            f"A page of {truncate(origin)} may not use this server. "
            f"To let it, start the server with --allowed_hosts={truncate(_host(origin))}",
        )


def check_reader(headers: Mapping[str, str], options: ServerOptions) -> None:
    """For a GET, which has no `Origin`. Another site may link to it, but not read or embed it."""
    check_origin(f"http://{headers.get('host', 'localhost')}", options)
    if (
        headers.get("sec-fetch-site") == "cross-site"
        and headers.get("sec-fetch-dest") != "document"
    ):
        check_origin(headers.get("referer", "null"), options)


def _is_allowed(origin: str, options: ServerOptions) -> bool:
    scheme, separator, _ = origin.lower().partition("://")
    if separator and scheme not in ("http", "https"):  # A browser's add-on.
        return True
    # A page can hide its site, which then reads `null`.
    host, allowed = _host(origin), {_host(name) for name in options.allowed_hosts.split(",")}
    return _is_loopback(host) or bool({"*", host} & (allowed - {""}))


def _host(address: str) -> str:
    """Returns `example.org` for itself, for `example.org:8080` and for `https://Example.org/`."""
    with contextlib.suppress(ValueError):
        return urllib.parse.urlsplit(f"//{address.strip().split('://', 1)[-1]}").hostname or ""
    return ""


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost" or host.endswith(".localhost")
