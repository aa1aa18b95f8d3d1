"""Starts viser where it was asked to listen, and lets only its own page connect."""

from __future__ import annotations

import contextlib
import errno
import io
import ipaddress
import operator
import socket
import threading
from functools import partial
from http import HTTPStatus
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import viser
import websockets.asyncio.server

_STARTING = threading.Lock()
#: viser rewrites a typed "-0" as "0", which turns -0.5 into 0.5. Hide such a prefix from it.
_KEEP_MINUS = rb"""<script>addEventListener("input", event => {
    if (event.target.inputMode && /^-(0|0?\.0*)$/.test(event.target.value)) event.stopPropagation();
}, true)</script>"""


class _Unshared(viser.ViserServer):  # type: ignore[misc]
    def request_share_url(self, verbose: bool = True) -> None:
        """Any page that connects could otherwise have viser open a tunnel to the internet."""


def require_free(host: str, port: int) -> None:
    """viser would quietly try the next port, and wait for ever on a wrong host."""
    if not isinstance(host, str) or not host:
        raise ValueError(f'host must be an address such as "127.0.0.1", not {host!r}')
    if not 0 <= operator.index(port) < 2**16:
        raise ValueError(f"port must be from 0 to 65535, not {port}")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise _taken(host, port) from None
        raise OSError(f"cannot listen on {host}, port {port}: {error.strerror}") from None


def refusal(headers: Any, host: str) -> str | None:
    """Why a request to a viewer that listens on `host` is refused, or None.

    A browser lets any page open a WebSocket, and names that page in Origin. It is the viewer's own
    if Origin equals Host, the address that the browser used, which holds through a forwarded port
    too. But a site can point its own name at this computer (DNS rebinding), so Host must also be
    an IP address or a name that no site controls.
    """
    authority = ",".join(headers.get_all("Host")).lower()
    try:
        name = (urlsplit(f"//{authority}").hostname or "").removesuffix(".")
    except ValueError:
        name = ""
    if not _is_own_name(name, host):
        return "The viewer does not answer to this name. Use its IP address, or pass it as host=."
    origins = [origin.lower() for origin in headers.get_all("Origin")]
    if "Upgrade" in headers and origins not in ([f"http://{authority}"], [f"https://{authority}"]):
        return "Only the viewer's own page may connect."
    return None


def _is_own_name(name: str, host: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    machine = socket.gethostname().lower()
    short = machine.partition(".")[0]
    known = {"localhost", host.lower().removesuffix("."), machine, short, f"{short}.local"}
    if host in ("0.0.0.0", "::") and name not in known:
        known.add(socket.getfqdn().lower())
    return name in known or name.endswith(".localhost")


def _answer(visers_answer: Any, host: str, connection: Any, request: Any) -> Any:
    if reason := refusal(request.headers, host):
        return connection.respond(HTTPStatus.FORBIDDEN, f"{reason}\n")
    request.headers.pop("Accept-Encoding", None)
    response = visers_answer(connection, request)
    if response and response.headers.get("Content-Type", "").startswith("text/html"):
        response.body += _KEEP_MINUS
        del response.headers["Content-Length"]
        response.headers["Content-Length"] = str(len(response.body))
    return response


def start(host: str, port: int, label: str) -> Any:
    """viser has no hook for requests, so one is passed to the WebSocket server that it starts."""

    def guarded(*arguments: Any, process_request: Any, **options: Any) -> Any:
        return serve(*arguments, process_request=partial(_answer, process_request, host), **options)

    with _STARTING, contextlib.redirect_stdout(io.StringIO()):  # It prints a banner.
        serve = websockets.asyncio.server.serve
        with mock.patch.object(websockets.asyncio.server, "serve", wraps=guarded) as patched:
            server = _Unshared(host, port, label, verbose=False)
    if not patched.called:
        stop(server)
        raise ImportError(f"viser {viser.__version__} would let any page connect. Install 1.1.1")
    if port and server.get_port() != port:
        stop(server)
        raise _taken(host, port)
    server.gui.configure_theme(show_logo=False, show_share_button=False)
    server.gui.main_panel.dock_right()
    # In the full light, a white robot is lost on the white page.
    server.scene.configure_environment_map("city", environment_intensity=0.5)
    return server


def stop(server: Any) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        server.stop()


def _taken(host: str, port: int) -> OSError:
    return OSError(
        f"port {port} on {host} is taken. Choose another with port= (--port), or 0 for a free one"
    )
