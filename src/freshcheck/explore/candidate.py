"""A request that may reach the edit. It is sent and printed from the same keys."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from .. import redaction

#: The keys of a step that a candidate may have, with their flags.
FLAGS = {
    "method": "-X",
    "headers": "-H",
    "cookies": "-b",
    "user": "-u",
    "data": "-d",
    "data_raw": "--data-raw",
    "data_urlencode": "--data-urlencode",
    "data_json": "--data-json",
    "form": "-F",
    "submit": "--submit",
    "field": "--field",
    "capture": "--capture",
}

_LOGS_IN = ("cookies", "user")

Keys = tuple[tuple[str, str], ...]

DJANGO_TOKEN_FIELD = "csrfmiddlewaretoken"
#: No secret, for a request that has no page to take a token from.
MADE_UP_TOKEN = "x" * 32

#: The one that Django and Flask-WTF read.
CSRF_HEADER = "X-CSRFToken"


def with_csrf_token(subject: str, header: str = CSRF_HEADER) -> Keys:
    """Sends the token that `subject` finds in the candidate's `page`, as a script does."""
    return ("capture", f"hidden={subject}"), ("headers", f"{header}: ${{hidden}}")


def without_csrf_token(keys: Keys) -> Keys:
    return tuple((key, text) for key, text in keys if key != "capture" and "${hidden}" not in text)


class Source(enum.IntEnum):
    """Where a candidate came from, the best first."""

    EARLIER = enum.auto()  # a saved check, a probe or a `diff`, or one that the edit names
    SERVED = enum.auto()
    LINK = enum.auto()
    DESCRIPTION = enum.auto()
    ROUTE = enum.auto()


@dataclass(frozen=True)
class Candidate:
    """For a form, `path` is where it goes, and `page` is where it is.

    With `page` and no `submit`, that page is fetched first, for the CSRF token in `capture`.
    """

    method: str
    path: str
    keys: Keys = ()
    page: str = ""
    source: Source = field(default=Source.ROUTE, compare=False)
    login: str = ""  # the name of the one that it is sent with, if any
    is_bare: bool = False  # it is sent without the credentials among the headers of `-H`
    changes_data: bool = False  # although it is a GET

    @property
    def name(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def writes(self) -> bool:
        return self.changes_data or self.method not in ("GET", "HEAD")

    def is_anonymous(self, shared: Keys) -> bool:
        keys = (*shared, *self.keys)
        return self.is_bare or (not self.login and without_credentials(keys) == keys)

    def steps(self, shared: Keys = ()) -> list[tuple[str, Keys]]:
        """Each step's path and keys. `shared` goes with every step."""
        if self.is_bare:
            shared = without_credentials(shared)
        if any(key == "submit" for key, _ in self.keys):
            return [(self.page, (*shared, *self.keys))]
        captures = tuple(pair for pair in self.keys if pair[0] == "capture")
        own = tuple(pair for pair in self.keys if pair not in captures)
        if self.method != "GET":
            own = (("method", self.method), *own)
        first = [(self.page, (*shared, *captures))] if self.page else []
        return [*first, (self.path, (*shared, *own))]

    def tables(self, shared: Keys) -> Iterator[dict[str, Any]]:
        for path, keys in self.steps(shared):
            table: dict[str, Any] = {"path": path}
            for key, value in keys:
                is_single = key in ("method", "user", "submit")
                table[key] = value if is_single else [*table.get(key, ()), value]
            yield table

    def words(self, shared: Keys) -> Iterator[str]:
        """The arguments of `freshcheck probe` that send it."""
        for position, (path, keys) in enumerate(self.steps(shared)):
            yield from ("--then", path) if position else (path,)
            for key, value in keys:
                yield from (FLAGS[key], value)


def without_credentials(keys: Keys) -> Keys:
    kept = []
    for key, text in keys:
        is_secret = key == "headers" and redaction.is_secret(text.partition(":")[0], "x1")
        if MADE_UP_TOKEN in text or "${hidden}" in text or not (is_secret or key in _LOGS_IN):
            kept.append((key, text))
    return tuple(kept)


def quoted(target: str) -> str:
    """As a browser sends it. A `${NAME}` in a page is then no variable of ours."""
    return quote(target.partition("#")[0], safe="/?&=%:@+,;!*'()~[]", errors="replace")
