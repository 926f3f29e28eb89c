"""Watches outgoing HTTP. A call counts once it is attempted, since a sandbox refuses it."""

from __future__ import annotations

import contextlib
import weakref
from typing import Any
from urllib.parse import urlsplit

from ..canary.patching import Hook
from .log import EffectLog
from .watching import Watching, watch

#: The options that each of pycurl's handles has been given.
_curl_options: weakref.WeakKeyDictionary[Any, dict[int, Any]] = weakref.WeakKeyDictionary()


def _to_url(log: EffectLog, method: str, url: str) -> None:
    with contextlib.suppress(ValueError):  # no URL, as the app's own call will say
        parts = urlsplit(url)
        log.called(method, parts.hostname or "", parts.port, parts.path)


def _to_host(
    log: EffectLog, connection: Any, /, method: str, url: str, *args: Any, **kwargs: Any
) -> Watching:
    """For a connection or a pool. Through a proxy, `url` or the tunnel names the real host."""
    if not url.startswith("/"):
        _to_url(log, method, url)
    elif tunnel := getattr(connection, "_tunnel_host", None):
        log.called(method, tunnel, getattr(connection, "_tunnel_port", connection.port), url)
    else:
        log.called(method, connection.host, connection.port, url)
    yield


def _http_client(module: Any, undo: contextlib.ExitStack) -> None:
    watch(undo, module.HTTPConnection, "putrequest", _to_host)


def _urllib3(module: Any, undo: contextlib.ExitStack) -> None:
    """For HTTPS it connects before it calls `putrequest`."""
    watch(undo, module.HTTPConnectionPool, "urlopen", _to_host)


def _httpcore(module: Any, undo: contextlib.ExitStack) -> None:
    def handle(log: EffectLog, pool: Any, request: Any) -> Watching:
        url = request.url
        log.called(request.method.decode(), url.host.decode(), url.port, url.target.decode())
        yield

    watch(undo, module.ConnectionPool, "handle_request", handle)
    with contextlib.suppress(AttributeError):  # it has no async pool without anyio
        watch(undo, module.AsyncConnectionPool, "handle_async_request", handle)


def _aiohttp(module: Any, undo: contextlib.ExitStack) -> None:
    def request(log: EffectLog, session: Any, method: str, url: Any, **kwargs: Any) -> Watching:
        _to_url(log, method, str(session._build_url(url)))
        yield

    watch(undo, module.ClientSession, "_request", request)


def _pycurl(module: Any, undo: contextlib.ExitStack) -> None:
    def set_option(log: EffectLog, handle: Any, option: int, value: Any) -> Watching:
        yield
        kept = value if option in (module.URL, module.CUSTOMREQUEST) else bool(value)
        text = kept.decode(errors="replace") if isinstance(kept, bytes) else kept
        _curl_options.setdefault(handle, {})[option] = text

    def perform(log: EffectLog, handle: Any) -> Watching:
        options = _curl_options.get(handle, {})
        has_body = options.get(module.POST) or module.POSTFIELDS in options
        method = options.get(module.CUSTOMREQUEST) or ("POST" if has_body else "GET")
        _to_url(log, method, options.get(module.URL, ""))
        yield

    watch(undo, module.Curl, "setopt", set_option)
    watch(undo, module.Curl, "perform", perform)


PATCHES: dict[str, Hook] = {
    "http.client": _http_client,
    "urllib3.connectionpool": _urllib3,
    "httpcore": _httpcore,
    "httpcore2": _httpcore,
    "aiohttp.client": _aiohttp,
    "pycurl": _pycurl,
}
