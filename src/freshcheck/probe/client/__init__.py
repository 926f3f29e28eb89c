"""Sends a request, within a deadline and a size limit.

There are two back ends, which put the same bytes on the wire. `direct` makes one plain hop to this
machine, which is nearly every probe. `routed` adds TLS, proxies and redirects through httpx, and
is imported only for those.
"""

from __future__ import annotations

from collections.abc import Callable

from ..request import Request
from ..response import Response
from . import direct
from .outgoing import Headers

__all__ = ["Client"]


class Client:
    """Talks to the server at `url`. `timeout` covers a whole `send`, redirects included.

    Every hop has a connection of its own: a kept one would lead back to the old process.
    """

    def __init__(self, url: str, *, timeout: float = 30) -> None:
        self._url, self._timeout = url, timeout

    def send(self, request: Request, *, extra_headers: Callable[[], Headers] = tuple) -> Response:
        """The final answer. `extra_headers` is called for each hop to the server's own origin."""
        if direct.can_send(self._url, request):
            return direct.send(self._url, request, self._timeout, extra_headers())
        from . import routed

        return routed.send(self._url, request, self._timeout, extra_headers)
