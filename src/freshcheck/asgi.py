"""ASGI middleware that stamps each response."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, MutableMapping
from typing import TYPE_CHECKING, Any

from .runtime import stamper
from .runtime.canary import tracing
from .runtime.stamper import Headers, Stamper
from .runtime.work import Work
from .stamp import PREFIX, Stamp, State

if TYPE_CHECKING:
    from .runtime.banner import Banner

__all__ = ["FreshcheckMiddleware"]

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
ASGIApp = Callable[[Scope, Receive, Send], Awaitable[None]]

_PREFIX = PREFIX.encode()
_PROBE = b"freshcheck-probe"
_DENIAL = "websocket.http.response"
_FILE_SENDS = ("http.response.pathsend", "http.response.zerocopysend")
_OPEN_ENDED = ("websocket.accept", "websocket.send")
_STARTS = frozenset({"http.response.start", "websocket.accept", f"{_DENIAL}.start"})

stamper.begin_early()


class FreshcheckMiddleware:
    """Adds the `Freshcheck-*` headers.

    With `refuse`, a stale process answers 503 instead. With `banner`, its HTML pages say so.
    """

    def __init__(
        self, app: ASGIApp, *, enabled: bool = True, refuse: bool = False, banner: bool = False
    ) -> None:
        self.app = app
        self._stamper = stamper.create(enabled=enabled, refuse=refuse, banner=banner)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._stamper is None or scope["type"] not in ("http", "websocket"):
            await self.app(scope, receive, send)
            return
        token = _header(scope, _PROBE)
        if token:
            # The app sees the request that any other client would have sent.
            scope["headers"] = [pair for pair in scope["headers"] if pair[0] != _PROBE]
        work = self._stamper.arrive(token, scope)
        response = _Response(self._stamper, work, scope, send)
        reset = tracing.current.set(work.trace) if work else None
        try:
            if self._stamper.has_banner and scope["type"] == "http":
                response.offer_banner()
            shortcut = self._stamper.shortcut(work, response.is_local)
            if shortcut is None:
                await self.app(scope, receive, response.send)
            elif scope["type"] == "http":
                await response.send_text("http.response", *shortcut)
            elif (await receive())["type"] == "websocket.connect":
                await response.deny(*shortcut)
        except Exception as error:
            response.crashed(error)
            raise
        finally:
            if work and reset:
                tracing.current.reset(reset)
                work.close()
            if response.held:
                await response.release()


class _Response:
    __slots__ = (
        "_answers",
        "_banner",
        "_client_left",
        "_scope",
        "_send",
        "_stamper",
        "_work",
        "held",
    )

    def __init__(self, stamper: Stamper, work: Work | None, scope: Scope, send: Send) -> None:
        self._stamper, self._work, self._scope, self._send = stamper, work, scope, send
        self.held: Message | None = None
        self._banner: Banner | None = None
        self._answers: BaseException | None = None  # the exception that it reports
        self._client_left = False

    def offer_banner(self) -> None:
        scope = self._scope
        self._banner = self._stamper.banner(
            self._work, scope["method"], lambda name: _header(scope, name.encode())
        )
        if self._banner:
            changes = {k.encode(): v for k, v in self._banner.request_changes.items()}
            kept = [pair for pair in scope["headers"] if pair[0] not in changes]
            scope["headers"] = kept + [(k, v.encode()) for k, v in changes.items() if v]
            # A file that the server sends by itself would pass the banner by.
            offered = (scope.get("extensions") or {}).items()
            scope["extensions"] = {k: v for k, v in offered if k not in _FILE_SENDS}

    def is_local(self) -> bool:
        client = self._scope.get("client")
        return stamper.is_local(
            client and client[0], lambda name: _header(self._scope, name.encode())
        )

    async def send(self, message: Message) -> None:
        if message["type"] in _STARTS:
            message = {**message, "headers": list(message.get("headers") or ())}
            stamp = self._stamper.stamp(self._work)
            if self._work:
                # Starlette sends its error page from an `except` block, and then raises again.
                self._answers = sys.exc_info()[1]
                self._work.status_sent()
                self._client_left = self._scope["type"] == "websocket"  # after the handshake
            # A file response starts before it opens its file, and that read may clear the doubt.
            if stamp.state is State.UNKNOWN and _header(message, b"last-modified"):
                self.held = message
                return
            message = self._stamped(message, stamp)
        elif self.held:
            await self.release()
        if self._banner and self._banner.rewrites and message["type"] == "http.response.body":
            body = self._banner.body(message.get("body", b""), last=not message.get("more_body"))
            message = {**message, "body": body}
        if self._work and (message["type"] in _OPEN_ENDED or message.get("more_body")):
            self._work.streaming()
        try:
            await self._send(message)
        except OSError:
            self._client_left = True
            raise
        if self._work and message["type"] == "http.response.body" and not message.get("more_body"):
            self._work.answered()

    def crashed(self, error: Exception) -> None:
        """What an app raises once the probe has hung up is no fault of the app's."""
        if self._work and not (self._client_left and _is_about_a_disconnect(error)):
            self._work.crashed(error, caused_status=error is self._answers)

    async def release(self) -> None:
        message, self.held = self.held, None
        if message:
            await self._send(self._stamped(message, self._stamper.stamp(self._work)))

    async def send_text(self, kind: str, status: int, text: bytes) -> None:
        headers = [(b"content-type", b"text/plain"), (b"content-length", b"%d" % len(text))]
        await self.send({"type": f"{kind}.start", "status": status, "headers": headers})
        await self.send({"type": f"{kind}.body", "body": text})

    async def deny(self, status: int, text: bytes) -> None:
        """Turn a WebSocket away. A server without the extension makes it a bare 403."""
        if _DENIAL in (self._scope.get("extensions") or ()):
            await self.send_text(_DENIAL, status, text)
        else:
            await self.send({"type": "websocket.close"})

    def _stamped(self, message: Message, stamp: Stamp) -> Message:
        headers, ours = message["headers"], self._stamper.headers(stamp, self._work, self.is_local)
        if banner := self._banner:
            text = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]
            text = banner.headers(stamp, message["status"], text, local=self.is_local())
            headers = [(k.lower().encode("latin-1"), v.encode("latin-1")) for k, v in text]
            ours = [*ours, banner.mark] if banner.rewrites else ours
        kept = []
        for pair in headers:
            if pair[0][:11].lower() != _PREFIX:  # an inner middleware may have stamped it too
                kept.append(pair)
        message["headers"] = kept + _encode(ours)
        return message


def _is_about_a_disconnect(error: BaseException) -> bool:
    name = type(error).__name__
    if isinstance(error, OSError) or "Disconnect" in name or "ConnectionClosed" in name:
        return True
    return any(map(_is_about_a_disconnect, getattr(error, "exceptions", ())))


_encoded: tuple[Headers, list[tuple[bytes, bytes]]] = ([], [])


def _encode(headers: Headers) -> list[tuple[bytes, bytes]]:
    global _encoded
    last, encoded = _encoded
    if headers is not last:
        encoded = [(name.lower().encode(), value.encode()) for name, value in headers]
        _encoded = headers, encoded
    return encoded


def _header(scope: Scope, name: bytes) -> str | None:
    """The header's values, joined by commas."""
    found = None
    for key, value in scope.get("headers", ()):
        if key == name:
            found = value if found is None else found + b"," + value
    return None if found is None else str(found, "latin-1")
