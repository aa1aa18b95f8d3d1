"""Starts viser where it was asked to listen, and nowhere else."""

from __future__ import annotations

import contextlib
import errno
import io
import operator
import socket
from typing import Any

import viser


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


def start(host: str, port: int, label: str) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):  # It prints a banner.
        server = _Unshared(host, port, label, verbose=False)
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
