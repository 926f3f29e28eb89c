"""The HTTP client: sends a request within a deadline and a size limit.

It drives httpx's transport and follows redirects itself. httpx's own client loads certificates
even for plain HTTP, and takes most headers along on a redirect to another origin.
"""

from __future__ import annotations

import contextlib
import functools
import ssl
import urllib.request
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import urlsplit

import httpx

from ..errors import UnreachableError, UsageError
from . import incoming, origins, outgoing, streams
from .cookies import Jar
from .deadline import Deadline
from .outgoing import Headers
from .request import Request, to_bytes
from .response import Progress, Response, Until

REDIRECT_LIMIT = 20

_BODY_HEADERS = {"content-type", "content-length", "content-encoding", "transfer-encoding"}
# Any header can hold a credential, so another origin gets only those that are known not to.
_PUBLIC_HEADERS = {"accept", "accept-encoding", "accept-language", "user-agent", *_BODY_HEADERS}
_REDIRECTS = (301, 302, 303, 307, 308)


class Client:
    """Talks to the server at `url`. `timeout` covers a whole `send`, redirects included.

    Every hop has a connection of its own: a kept one would lead back to the old process. Cookies
    last for one `send`, or for as long as `jar` does. `patience` is a shorter limit for streams.
    """

    def __init__(
        self,
        url: str,
        *,
        timeout: float = 30,
        jar: Jar | None = None,
        patience: float | None = None,
    ) -> None:
        self._url, self._timeout, self._jar = url, timeout, jar
        self._patience = patience

    def send(
        self,
        request: Request,
        *,
        extra_headers: Callable[[], Headers] = tuple,
        read_body: bool = True,
        until: Until | None = None,
    ) -> Response:
        """The final answer. `extra_headers` is called for each hop to the server's own origin.

        With `until`, a stream is read as messages, and only as far as that asks.
        """
        target = outgoing.target(urlsplit(self._url).path, request)
        try:
            url = httpx.URL(self._url).copy_with(raw_path=target)
        except httpx.InvalidURL as error:
            raise UsageError(f"The URL cannot be sent: {error}", next="Fix it.") from None
        home = _origin(url)
        jar = self._jar or Jar()
        request = jar.carry_into(request)
        if request.opens_websocket:
            from . import websocket  # slow to import, and seldom needed

            request = websocket.handshake(request, origins.of(home, request.header("Host")))
        with Deadline(self._timeout, self._patience) as deadline:
            for _ in range(REDIRECT_LIMIT + 1):
                at_home = _origin(url) == home
                hop = request if at_home else _without_credentials(request, url)
                extra = extra_headers() if at_home else ()
                response = _exchange(hop, url, target, extra, jar, deadline, read_body, until)
                deadline.release()
                location = response.header("Location")
                if not (request.follow and location and response.status in _REDIRECTS):
                    return replace(response, left=not at_home)
                url = _resolve(url, location)
                target = url.raw_path
                request = _redirected(request, response.status)
        raise UnreachableError(
            f"{home} redirected more than {REDIRECT_LIMIT} times.",
            next="Probe without -L to see where the first redirect leads.",
        )


def _exchange(
    request: Request,
    url: httpx.URL,
    target: bytes,
    extra: Headers,
    jar: Jar,
    deadline: Deadline,
    read_body: bool,
    until: Until | None,
) -> Response:
    proxy, authority = _proxy_for(url), url.netloc.decode()
    cookies = "" if "cookie" in request.omitted else jar.header(url)
    message = httpx.Request(
        request.method,
        url,
        headers=outgoing.headers(request, authority, target, extra, cookies),
        stream=httpx.ByteStream(request.body or b""),
        # httpx would resolve `..`. Through a proxy, the target has to be the whole URL.
        extensions=deadline.extensions() | ({} if proxy else {"target": target}),
    )
    try:
        tls = _tls_context(verify=url.scheme == "https" and not request.insecure)
        with _transport(url, proxy, tls) as transport:
            answer = transport.handle_request(message)
            jar.take_from(answer, url)
            head = incoming.head(answer, url)
            if request.opens_websocket and head.status == 101:
                from . import websocket

                deadline.stream_began()
                stream = answer.extensions["network_stream"]
                talk = websocket.Conversation(stream, head, until or (lambda _: Progress.SETTLED))
                return talk.hold(request.messages, deadline)
            if until and streams.is_stream(head):
                deadline.stream_began()
                return streams.read(answer, head, until, deadline)
            body = incoming.read(answer) if read_body else b""
    except httpx.LocalProtocolError as error:
        raise outgoing.malformed(error) from None
    except (httpx.TransportError, OSError, UnicodeError) as error:
        if deadline.passed or isinstance(error, httpx.TimeoutException):
            raise incoming.too_slow(_origin(url), deadline.seconds) from None
        raise incoming.no_answer(_origin(url), error) from None
    # A body that ends with the connection looks whole after the deadline has cut it.
    if deadline.passed:
        raise incoming.too_slow(_origin(url), deadline.seconds)
    return replace(head, body=body)


@functools.cache
def _tls_context(*, verify: bool) -> ssl.SSLContext:
    """Cached, because loading the certificates takes longer than a request."""
    return httpx.create_ssl_context(verify=verify)


def _transport(url: httpx.URL, proxy: str | None, tls: ssl.SSLContext) -> httpx.HTTPTransport:
    try:
        return httpx.HTTPTransport(verify=tls, proxy=proxy)
    except (ValueError, ImportError, httpx.InvalidURL):
        raise UsageError(
            f"The proxy that the environment sets for {url.host} cannot be used.",
            next=f"Use an HTTP proxy, or add {url.host} to NO_PROXY.",
        ) from None


def _resolve(url: httpx.URL, location: str) -> httpx.URL:
    with contextlib.suppress(httpx.InvalidURL, ValueError):
        resolved = url.join(location)
        if resolved.scheme in ("http", "https") and resolved.host and (resolved.port or 0) < 65536:
            return resolved
    raise UnreachableError(
        f"{_origin(url)} redirected to something that is not an HTTP URL.",
        next="Probe without -L, and expect `header Location`.",
    )


def _redirected(request: Request, status: int) -> Request:
    """The request for the next hop. As in a browser, a form's POST goes on as a GET."""
    after_post = status in (301, 302) and request.method == "POST"
    if after_post or (status == 303 and request.method != "HEAD"):
        headers = tuple(h for h in request.headers if h[0].lower() not in _BODY_HEADERS)
        return replace(request, method="GET", headers=headers, body=None)
    return request


def _without_credentials(request: Request, url: httpx.URL) -> Request:
    if any(to_bytes(secret) in (request.body or b"") for secret in request.secrets):
        raise UnreachableError(
            f"The server redirected to {_origin(url)}, and the body holds a secret.",
            next="Probe without -L, and expect `header Location`.",
        )
    headers = tuple(h for h in request.headers if h[0].lower() in _PUBLIC_HEADERS)
    return replace(request, headers=headers, jar=(), messages=())


def _origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _proxy_for(url: httpx.URL) -> str | None:
    if outgoing.is_loopback(url.host) or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
