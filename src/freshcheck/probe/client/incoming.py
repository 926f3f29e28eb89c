"""An answer as it comes off the wire: read within a limit, and decompressed within it too."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterable

from ...errors import UnreachableError
from ...server.wire import RawHeaders
from ..response import Response

SIZE_LIMIT = 32 * 1024 * 1024


def read(chunks: Iterable[bytes]) -> bytes:
    body = bytearray()
    for chunk in chunks:
        body += chunk
        _check_size(body)
    return bytes(body)


def response(status: int, raw: RawHeaders, body: bytes, authority: str) -> Response:
    headers = tuple((name.decode("latin-1"), _decode(value)) for name, value in raw)
    encodings = Response(status, headers).header("Content-Encoding") or ""
    return Response(status, headers, _decompress(body, encodings), authority=authority)


def too_slow(origin: str, timeout: float) -> UnreachableError:
    return UnreachableError(
        f"{origin} did not finish its answer within {timeout:g} s.",
        next="Allow more time, or probe a path whose answer ends.",
    )


def no_answer(origin: str, error: Exception, *, connecting: bool) -> UnreachableError:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return UnreachableError(
            f"The certificate of {origin} is not trusted: {error}",
            next="Pass -k to accept it, or name its authority in SSL_CERT_FILE.",
        )
    what = "Could not connect to" if connecting else "No whole answer came from"
    return UnreachableError(
        f"{what} {origin}: {str(error) or type(error).__name__}",
        next="Check the URL, and the server's log.",
    )


def _decode(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def _check_size(body: bytearray) -> None:
    if len(body) > SIZE_LIMIT:
        raise UnreachableError(
            f"The answer is larger than the limit of {SIZE_LIMIT // 2**20} MB.",
            next="Probe a path with a smaller answer, or send HEAD.",
        )


def _decompress(body: bytes, encodings: str) -> bytes:
    for encoding in reversed(encodings.lower().replace(",", " ").split()):
        if body and encoding in ("gzip", "x-gzip", "deflate"):
            body = _inflate(body, encoding)
        elif body and encoding in ("br", "zstd", "compress"):
            raise UnreachableError(
                f"The answer is compressed with {encoding}, which freshcheck does not read.",
                next="Leave out the Accept-Encoding header, or ask for gzip.",
            )
    return body


def _inflate(data: bytes, encoding: str) -> bytes:
    # Some servers send `deflate` without its zlib header.
    bare = encoding == "deflate" and not (data[0] & 15 == 8 and int(data[:2].hex(), 16) % 31 == 0)
    body = bytearray()
    with contextlib.suppress(zlib.error):
        while True:
            inflater = zlib.decompressobj(-zlib.MAX_WBITS if bare else zlib.MAX_WBITS | 32)
            body += inflater.decompress(data, SIZE_LIMIT + 1 - len(body))
            _check_size(body)
            if not inflater.eof:
                break
            if not (data := inflater.unused_data):
                return bytes(body)
    raise UnreachableError(
        f"The answer claims to be {encoding}, but is broken or cut short.",
        next="Check what sets its Content-Encoding.",
    )
