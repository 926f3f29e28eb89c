"""A request as it goes on the wire: its target, its headers and a multipart body."""

from __future__ import annotations

import ipaddress
from collections.abc import Sequence
from urllib.parse import quote, unquote, urlsplit

from ..errors import UsageError
from .request import Cookie, Request, to_bytes

Headers = Sequence[tuple[str, str]]
#: A multipart field's name, with its file name, content and media type.
Part = tuple[str, tuple[str | None, bytes, str | None]]

# A server may keep a compressed copy of a file, and that is the one which a browser gets.
_ENCODINGS = "gzip, deflate, br"
_DEFAULT_HEADERS = (
    ("Accept", "*/*"),
    ("Accept-Encoding", _ENCODINGS),
    ("User-Agent", "freshcheck"),
)
_PRINTABLE = bytes(range(0x21, 0x7F))


def target(prefix: str, request: Request) -> bytes:
    """The path as given, `..` and all. Only what a request line cannot carry is escaped."""
    start = "" if request.rooted else prefix.rstrip("/")
    path = start + request.path.partition("#")[0]
    return quote(to_bytes(path), safe=_PRINTABLE).encode()


def headers(
    request: Request, authority: str, target: bytes, extra: Headers, renewed: str = ""
) -> list[tuple[bytes, bytes]]:
    """All the headers to send. `renewed` holds the cookies that earlier answers have set."""
    replaced = {name.lower() for name, _ in extra}
    sent = [header for header in request.headers if header[0].lower() not in replaced]
    named = {name.lower() for name, _ in sent}
    sent += [h for h in _DEFAULT_HEADERS if h[0].lower() not in (*named, *request.omitted)]
    if "host" not in named:
        sent.insert(0, ("Host", authority))
    has_body = request.body or request.method in ("POST", "PUT", "PATCH")
    if has_body and named.isdisjoint(("content-length", "transfer-encoding")):
        sent.append(("Content-Length", str(len(request.body or b""))))
    host, path = urlsplit(f"//{authority}").hostname or "", unquote(target.partition(b"?")[0])
    if cookies := _cookies(request, host, path, cookie_pairs(renewed)):
        sent = [header for header in sent if header[0].lower() != "cookie"]
        sent.append(("Cookie", cookies))
    return [(to_bytes(name), to_bytes(value)) for name, value in (*sent, *extra)]


def multipart(parts: Sequence[Part]) -> tuple[bytes, str]:
    """Encode a multipart body. Returns it and its boundary."""
    import httpx  # not at the top: flags are read before the server starts

    encoded = httpx.Request("POST", "/", files=parts)
    return encoded.read(), encoded.headers["Content-Type"].partition("boundary=")[2]


def malformed(error: Exception) -> UsageError:
    """The error for a request that is not HTTP, without the header, which may be a credential."""
    problem = str(error).partition(" b")[0]
    return UsageError(f"The request is not valid HTTP: {problem}.", next="Check the -H flags.")


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _cookies(request: Request, host: str, path: str, renewed: list[str]) -> str:
    given = [f"{c.name}={c.value}" for c in request.jar if _applies(c, host, path)]
    for name, value in request.headers:
        if name.lower() == "cookie":
            given += cookie_pairs(value)
    names = {pair.partition("=")[0] for pair in renewed}
    return "; ".join([pair for pair in given if pair.partition("=")[0] not in names] + renewed)


def cookie_pairs(header: str) -> list[str]:
    return [pair.strip() for pair in header.split(";") if pair.strip()]


def _applies(cookie: Cookie, host: str, path: str) -> bool:
    domain = cookie.domain.lstrip(".")
    # freshcheck picks the loopback name, so a login at `localhost` has to count for 127.0.0.1.
    at_host = (
        domain in ("", host)
        or (cookie.domain.startswith(".") and host.endswith(cookie.domain))
        or (is_loopback(domain) and is_loopback(host))
    )
    return at_host and f"{path}/".startswith(cookie.path.rstrip("/") + "/")
