"""Passes a tool's requests through the proxy with a plan each, so that canaries can fire for them.

A canary is armed for one request, by a header that only freshcheck can make. Requests go side by
side, answers are streamed, and a WebSocket keeps its canaries for as long as it is open.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import urlsplit

import h11

from ..client.incoming import SIZE_LIMIT
from ..client.response import Ending, Response
from ..errors import UnreachableError
from ..protocol import PROBE_HEADER, Mark
from ..services.host import ports
from ..services.proxy import Headers, Proxy
from .exchange import Exchange
from .observing import Sighting
from .run import Run

# How long the tool's last connections get to close by themselves.
_LINGER = 1.0


@contextlib.contextmanager
def relay(run: Run, sighting: Sighting) -> Iterator[str]:
    """A URL that leads to the run's server, for the length of the block. `sighting` gets all."""
    url, taps = run.server.url, _Taps(run, sighting)
    proxy = Proxy(
        "127.0.0.1",
        0,
        lambda: contextlib.nullcontext(url),
        tapper=taps.open,
        prefix=urlsplit(url).path,
    )
    if side := run.session.sandbox:
        side.sandbox.permissions.own_ports.add(ports.split(proxy.url)[1])
    try:
        yield proxy.url
    finally:
        proxy.close()
        taps.close()


class _Tap:
    def __init__(self, exchange: Exchange, path: str) -> None:
        self.exchange, self._path = exchange, path
        self._head: Response | None = None
        self._body = bytearray()

    def request_headers(self, headers: Headers) -> Headers:
        # A compressed body could be searched neither for secrets nor for a static file's content.
        kept = [header for header in headers if header[0].lower() != b"accept-encoding"]
        return kept + [(name.encode(), value.encode()) for name, value in self.exchange.headers()]

    def response_head(self, status: int, headers: Headers) -> None:
        pairs = tuple((name.decode("latin-1"), value.decode("latin-1")) for name, value in headers)
        self._head = Response(status, pairs, url=self._path)

    def response_data(self, data: bytes) -> None:
        if len(self._body) < SIZE_LIMIT:
            self._body += data

    def response(self, ending: Ending | None) -> Response | None:
        """The answer so far, if it has begun."""
        return self._head and replace(self._head, body=bytes(self._body), ending=ending)


class _Taps:
    """The requests under way. The run is told of each when it ends, and of none after `close`."""

    def __init__(self, run: Run, sighting: Sighting) -> None:
        self._run, self._sighting = run, sighting
        self._changed = threading.Condition()
        self._open: set[_Tap] = set()
        self._ending = 0  # those whose report is being collected
        self._marks: list[Mark] = []
        self._is_closed = False

    @contextlib.contextmanager
    def open(self, request: h11.Request) -> Iterator[_Tap | None]:
        # One with a plan of its own is freshcheck's, as when a test logs in.
        if self._is_closed or PROBE_HEADER.lower().encode() in dict(request.headers):
            yield None
            return
        with self._changed:
            # The server holds one set of canaries at a time, so requests that overlap share it.
            if not (self._open or self._ending):
                # Arming takes longer than most requests, so what has fired is left out.
                self._marks = [m for m in self._run.marks() if m not in self._sighting.fired]
            run = self._run
            exchange = Exchange(run.config, run.server, self._marks, run.session.options.timeout)
            tap = _Tap(exchange, request.target.decode("latin-1"))
            self._open.add(tap)
        ending: Ending | None = Ending.BROKEN
        try:
            yield tap
            ending = None
        finally:
            self._end(tap, ending)

    def close(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._open, _LINGER)
            left = list(self._open)
        for tap in left:
            self._end(tap, Ending.SETTLED)
        with self._changed:
            self._changed.wait_for(lambda: not self._ending)
            self._is_closed = True

    def _end(self, tap: _Tap, ending: Ending | None) -> None:
        with self._changed:
            if tap not in self._open:
                return
            self._open.remove(tap)
            self._ending += 1
        answer = crash = None
        try:
            if response := tap.response(ending):
                answer = tap.exchange.answer(response)
            else:
                crash = tap.exchange.cut_short(UnreachableError("A request got no answer."))
                answer = crash.answer if crash else None
        finally:
            tap.exchange.close()
            with self._changed:
                if answer and not self._is_closed:
                    # The tool judges statuses, but no crash that cut an answer short.
                    self._run.seen.credit(answer, status_expected=crash is None)
                    self._sighting.add_answer(answer, status_expected=crash is None)
                self._ending -= 1
                self._changed.notify_all()
