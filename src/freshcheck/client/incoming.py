"""Reads an answer within the size limit, and names the ways in which none may come."""

from __future__ import annotations

import httpx

from ..errors import UnreachableError
from .response import Response

SIZE_LIMIT = 32 * 1024 * 1024

# httpx passes these on undecoded, unless an optional package happens to be installed.
_UNREAD_ENCODINGS = frozenset({"zstd", "compress"})


class MalformedAnswerError(UnreachableError):
    """A server began to answer in HTTP, and then broke the protocol."""


def read(answer: httpx.Response) -> bytes:
    """The decompressed body."""
    encodings = answer.headers.get_list("Content-Encoding", split_commas=True)
    body = bytearray()
    try:
        for chunk in answer.iter_bytes():
            body += chunk
            if len(body) > SIZE_LIMIT:
                raise UnreachableError(
                    f"The answer is larger than the limit of {SIZE_LIMIT // 2**20} MB.",
                    next="Probe a path with a smaller answer, or send HEAD.",
                )
    except httpx.DecodingError:
        raise UnreachableError(
            f"The answer claims to be {', '.join(encodings)}, but cannot be decompressed.",
            next="Check what sets its Content-Encoding.",
        ) from None
    if body and (unread := _UNREAD_ENCODINGS.intersection(map(str.lower, encodings))):
        raise UnreachableError(
            f"The answer is compressed with {min(unread)}, which freshcheck does not read.",
            next="Leave out the Accept-Encoding header, or ask for gzip.",
        )
    return bytes(body)


def head(answer: httpx.Response, url: httpx.URL) -> Response:
    """The status and the headers."""
    encoding = answer.headers.encoding
    headers = tuple((n.decode(encoding), v.decode(encoding)) for n, v in answer.headers.raw)
    return Response(answer.status_code, headers, authority=url.netloc.decode(), url=str(url))


def too_slow(origin: str, timeout: float) -> UnreachableError:
    return UnreachableError(
        f"{origin} did not finish its answer within {timeout:g} s.",
        next="Allow more time, or probe a path whose answer ends.",
    )


def no_answer(origin: str, error: Exception) -> UnreachableError:
    reason = str(error) or type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in reason:
        return UnreachableError(
            f"The certificate of {origin} is not trusted: {reason}",
            next="Pass -k to accept it, or name its authority in SSL_CERT_FILE.",
        )
    advice = "Check the URL, and the server's log."
    if isinstance(error, httpx.ConnectError):
        return UnreachableError(f"Could not connect to {origin}: {reason}", next=advice)
    spoke_http = not reason.startswith(("illegal status line", "Server disconnected"))
    if isinstance(error, httpx.RemoteProtocolError) and spoke_http:
        return MalformedAnswerError(f"No whole answer came from {origin}: {reason}", next=advice)
    return UnreachableError(f"No whole answer came from {origin}: {reason}", next=advice)
