"""An answer from the server: all of it, or a stream as far as it was read."""

from __future__ import annotations

import enum
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from w3lib.encoding import html_to_unicode

from .. import redaction
from ..effects import Effects
from ..stamp import Stamp
from . import values

# A comparison gets each side's answer twice, and a large one takes many times its size to hold.
_parsed = lru_cache(maxsize=2)(values.load)


@dataclass(frozen=True)
class NotJson:
    """Stands in for the JSON of a body that has none, since None means `null`."""

    reason: str


class Ending(enum.Enum):
    """Why the reading of a stream stopped."""

    ENDED = "the stream ended"
    SETTLED = "the expectations were settled"
    TIMEOUT = "time was up"
    LIMIT = "the limit on messages was reached"
    BROKEN = "the stream broke off"


class Progress(enum.IntEnum):
    """How far the messages so far go to decide what is expected of them."""

    OPEN = 0
    HOLDS_SO_FAR = 1  # a later message could still break it
    SETTLED = 2


@dataclass(frozen=True)
class Response:
    """The status, the headers in order, and the decompressed body."""

    status: int
    headers: tuple[tuple[str, str], ...] = ()
    body: bytes = b""
    left: bool = False  # redirects were followed, and ended on another origin
    authority: str = field(default="", compare=False)  # the server's host and port
    received: float = field(default_factory=time.time, compare=False)
    url: str = field(default="", compare=False)  # after any redirects
    messages: tuple[Any, ...] | None = None  # of a stream, each parsed if it is JSON
    ending: Ending | None = field(default=None, compare=False)
    log: str | None = field(default=None, compare=False)  # the server's output, if it can be read
    mail: list[Any] | None = field(default=None, compare=False)  # what a sandbox has caught
    effects: Effects | None = field(default=None, compare=False)  # None if nothing watched

    def header(self, name: str) -> str | None:
        """The value under a name in any case. Repeated headers are joined by commas."""
        found = [value for key, value in self.headers if key.lower() == name.lower()]
        return ", ".join(found) if found else None

    @cached_property
    def text(self) -> str:
        """The body, decoded by its BOM, else by its declared charset, else as UTF-8."""
        return html_to_unicode(self.header("Content-Type"), self.body)[1]

    @cached_property
    def json(self) -> Any:
        """The parsed body, whatever its Content-Type, or a `NotJson`; a stream's messages."""
        if self.messages is not None:
            return list(self.messages)
        if not self.body.strip():
            return NotJson("it is empty")
        try:
            return _parsed(self.text)
        except json.JSONDecodeError as error:
            return NotJson(f"it breaks at line {error.lineno}, column {error.colno}")
        except ValueError as error:
            return NotJson(str(error).partition(";")[0])

    @property
    def is_json(self) -> bool:
        return not isinstance(self.json, NotJson)

    @property
    def is_html(self) -> bool:
        media_type = (self.header("Content-Type") or "").lower()
        return "html" in media_type or self.text.lstrip().startswith("<")

    @cached_property
    def stamp(self) -> Stamp | None:
        return Stamp.from_headers(self.headers)

    @property
    def secrets(self) -> set[str]:
        """The tokens, cookies and passwords in it, to register with a `Redactor`."""
        return redaction.in_answer(self.headers, self.text, self.json)


#: Says of a stream, as far as it has been read, whether to read on.
Until = Callable[[Response], Progress]
