"""One plain hop to a server on this machine."""

from __future__ import annotations

import contextlib
from urllib.parse import urlsplit

import h11

from ...server.wire import NotConnectedError, Wire
from ..request import Request
from ..response import Response
from . import incoming, outgoing
from .outgoing import Headers


def can_send(url: str, request: Request) -> bool:
    parts = urlsplit(url)
    plain = parts.scheme == "http" and parts.netloc.isascii() and not request.follow
    return plain and outgoing.is_loopback(parts.hostname or "")


def send(url: str, request: Request, timeout: float, extra: Headers) -> Response:
    parts = urlsplit(url)
    authority = parts.netloc.lower().removesuffix(":80")
    origin, target = f"http://{authority}", outgoing.target(parts.path, request)
    headers = outgoing.headers(request, authority, target, extra)
    try:
        with contextlib.closing(Wire(url, timeout)) as wire:
            status, answered = wire.ask(request.method, target, headers, request.body or b"")
            body = incoming.read(wire.body())
    except h11.LocalProtocolError as error:
        raise outgoing.malformed(error) from None
    except TimeoutError:
        raise incoming.too_slow(origin, timeout) from None
    except OSError as error:
        connecting = isinstance(error, NotConnectedError)
        raise incoming.no_answer(origin, error, connecting=connecting) from None
    return incoming.response(status, answered, body, authority)
