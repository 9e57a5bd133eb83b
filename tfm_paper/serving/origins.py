"""Keeps other web sites from using a server on loopback behind its user's back.

A browser lets any page post to 127.0.0.1, and says in `Origin` whose page it is. That it matches
`Host` proves nothing, since a site can point its own name at 127.0.0.1.
"""

import contextlib
import ipaddress
import urllib.parse
from collections.abc import Mapping

from tfm_paper.serving.options import ServerOptions
from tfm_paper.serving.protocol import Refusal
from tfm_paper.text import shown


def check_origin(origin: str | None, options: ServerOptions) -> None:
    """Programs send no `Origin`, and a browser's add-ons one that is not a web site's."""
    if origin is None or not _is_loopback(options.host):
        return
    scheme, separator, _ = origin.lower().partition("://")
    if separator and scheme not in ("http", "https"):
        return
    # A page can hide its site, which then reads `null`.
    host, allowed = _host(origin), {_host(name) for name in options.allowed_hosts.split(",")}
    if not (_is_loopback(host) or {"*", host} & (allowed - {""})):
        raise Refusal(
            403,
            f"A page of {shown(origin)} may not use this server. "
            f"To let it, start the server with --allowed_hosts={shown(host)}",
        )


def check_reader(headers: Mapping[str, str], options: ServerOptions) -> None:
    """For a GET, which has no `Origin`. Another site may link to it, but not read or embed it."""
    check_origin(f"http://{headers.get('host', 'localhost')}", options)
    if (
        headers.get("sec-fetch-site") == "cross-site"
        and headers.get("sec-fetch-dest") != "document"
    ):
        check_origin(headers.get("referer", "null"), options)


def _host(address: str) -> str:
    """Returns `example.org` for itself, for `example.org:8080` and for `https://Example.org/`."""
    with contextlib.suppress(ValueError):
        return urllib.parse.urlsplit(f"//{address.strip().split('://', 1)[-1]}").hostname or ""
    return ""


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost" or host.endswith(".localhost")
