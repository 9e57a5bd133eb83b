"""Stops other web sites from using a local server through the user's browser.

A browser lets any web page send requests to 127.0.0.1, and names the page's site in the `Origin`
header. That site is checked against a list of allowed sites. Checking only that `Origin` matches
the `Host` header would not be safe: a hostile site can make its own domain name resolve to
127.0.0.1 (DNS rebinding), and the two headers then agree.
"""

import contextlib
import ipaddress
import urllib.parse
from collections.abc import Mapping

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from tfm_paper.serving.options import ServerOptions
from tfm_paper.serving.protocol import HTTPError
from tfm_paper.text.characters import truncate


class AllowedOriginsMiddleware(CORSMiddleware):
    """Adds the CORS headers that let pages from allowed web sites read the server's responses.

    It does so whether the server listens only on 127.0.0.1 or is open to other machines.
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
    """Raises HTTP 403 if a request's `Origin` header names a web site that is not allowed.

    The check applies only if the server listens on a loopback address such as 127.0.0.1. A request
    without the header passes, since programs other than browsers do not send it.
    """
    if origin is not None and _is_loopback(options.host) and not _is_allowed(origin, options):
        raise HTTPError(
            403,
            f"A page of {truncate(origin)} may not use this server. "
            f"To let it, start the server with --allowed_hosts={truncate(_host(origin))}",
        )


def check_get_request(headers: Mapping[str, str], options: ServerOptions) -> None:
    """Raises HTTP 403 if a web site that is not allowed tries to read or embed a server's page.

    The check applies only if the server listens on a loopback address such as 127.0.0.1. A user may
    still follow a link to the page from any site. Browsers usually send no `Origin` header with a
    GET request, so the check uses the `Host`, `Referer` and `Sec-Fetch-*` headers.
    """
    check_origin(f"http://{headers.get('host', 'localhost')}", options)
    is_cross_site = headers.get("sec-fetch-site") == "cross-site"
    is_navigation = headers.get("sec-fetch-dest") == "document"
    if is_cross_site and not is_navigation:
        check_origin(headers.get("referer", "null"), options)


def _is_allowed(origin: str, options: ServerOptions) -> bool:
    """Returns whether the web site in a request's `Origin` header may use the server.

    Browser add-ons, pages served from this machine, and the sites in `--allowed_hosts` may.
    """
    scheme, separator, _ = origin.lower().partition("://")
    if separator and scheme not in ("http", "https"):  # A browser's add-on.
        return True
    host = _host(origin)  # A page that hides its site sends `null`, which counts as a host name.
    allowed = {_host(name) for name in options.allowed_hosts.split(",")} - {""}
    return _is_loopback(host) or host in allowed or "*" in allowed


def _host(address: str) -> str:
    """Returns the host name in an address, such as `example.org` for `https://Example.org:80/`."""
    without_scheme = address.strip().split("://", 1)[-1]
    with contextlib.suppress(ValueError):
        return urllib.parse.urlsplit(f"//{without_scheme}").hostname or ""
    return ""


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost" or host.endswith(".localhost")
