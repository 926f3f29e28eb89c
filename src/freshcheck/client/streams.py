"""Reads server-sent events and JSON lines as they come, until enough of them have."""

from __future__ import annotations

import codecs
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import httpx

from . import incoming, values
from .deadline import Deadline
from .response import Ending, Progress, Response, Until

MESSAGE_LIMIT = 10_000

_EVENTS = "text/event-stream"
_LINES = [f"application/{x}{name}" for x in ("", "x-") for name in ("ndjson", "jsonl", "jsonlines")]


class Inbox:
    """The messages of one stream, bounded in count and in size."""

    def __init__(self, head: Response, until: Until) -> None:
        self._head, self._until = head, until
        self._messages: list[Any] = []
        self.body = bytearray()

    def add(self, text: str) -> None:
        if len(self._messages) < MESSAGE_LIMIT:
            try:
                self._messages.append(values.load(text))
            except ValueError:
                self._messages.append(text)

    @property
    def is_full(self) -> bool:
        return len(self._messages) >= MESSAGE_LIMIT or len(self.body) > incoming.SIZE_LIMIT

    def progress(self) -> Progress:
        return self._until(self.response(None))

    def response(self, ending: Ending | None) -> Response:
        messages = tuple(self._messages)
        return replace(self._head, body=bytes(self.body), messages=messages, ending=ending)


class _Enough(Exception):
    """Stops a parser without letting it take half a message for a whole one."""


def is_stream(head: Response) -> bool:
    return _media_type(head) in (_EVENTS, *_LINES)


def read(answer: httpx.Response, head: Response, until: Until, deadline: Deadline) -> Response:
    inbox = Inbox(head, until)

    connection = answer.extensions["network_stream"]
    rest_until = 0.0

    def is_settled() -> bool:
        """Judging takes longer as the list grows, so it is put off while more is waiting."""
        nonlocal rest_until
        began = time.monotonic()
        if began < rest_until and connection.get_extra_info("is_readable"):
            return False
        progress = inbox.progress()
        rest_until = began + 10 * (time.monotonic() - began)
        return progress is Progress.SETTLED

    def chunks() -> Iterator[bytes]:
        source = answer.iter_bytes()
        while not (inbox.is_full or is_settled()):
            chunk = next(source, None)
            if deadline.passed:
                break
            if chunk is None:
                return
            inbox.body += chunk
            yield chunk
        raise _Enough

    ending = Ending.ENDED
    try:
        for text in _events(chunks()) if _media_type(head) == _EVENTS else _lines(chunks()):
            inbox.add(text)
    except _Enough:
        ending = Ending.LIMIT if inbox.is_full else Ending.SETTLED
    except httpx.TimeoutException:
        ending = Ending.TIMEOUT
    except (httpx.RequestError, OSError):
        ending = Ending.BROKEN
    return inbox.response(Ending.TIMEOUT if deadline.passed else ending)


def _media_type(head: Response) -> str:
    return (head.header("Content-Type") or "").partition(";")[0].strip().lower()


def _events(chunks: Iterable[bytes]) -> Iterator[str]:
    """Each event's data. One with an empty `data` is an event, and one with none is not."""
    decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
    rest, after_return = "", False
    data: list[str] = []
    for text in filter(None, map(decoder.decode, chunks)):
        rest += text.removeprefix("\n") if after_return else text
        after_return = text.endswith("\r")
        *lines, rest = re.split(r"\r\n|\r|\n", rest)
        for line in lines:
            field, _, value = line.partition(":")
            if field == "data":
                data.append(value.removeprefix(" "))
            elif data and not line:
                yield "\n".join(data)
                data = []


def _lines(chunks: Iterable[bytes]) -> Iterator[str]:
    """httpx's `iter_lines` also splits at characters that a JSON string may hold."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from (line.decode(errors="replace") for line in lines if line.strip())
    if rest.strip():
        yield rest.decode(errors="replace")
