"""The stamp: a ledger's summary, as response headers."""

from __future__ import annotations

import enum
import time
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote, unquote

__all__ = ["Stamp", "State"]

PREFIX = "freshcheck-"
FILES_LIMIT = 1024


class State(str, enum.Enum):
    """Whether the process runs what is on the disk."""

    FRESH = "fresh"
    STALE = "stale"
    UNKNOWN = "unknown"


class Stamp(NamedTuple):
    """What one process says about itself on a response."""

    build: str
    loaded: str
    boot: str
    project: str
    state: State
    files: tuple[str, ...] = ()

    def headers(self, *, name_files: bool) -> list[tuple[str, str]]:
        """The stamp as ASCII header pairs."""
        headers = [
            ("Freshcheck-Build", self.build),
            ("Freshcheck-Loaded", self.loaded),
            ("Freshcheck-Boot", self.boot),
            ("Freshcheck-Project", self.project),
            ("Freshcheck-State", self.state.value),
        ]
        if name_files and (files := _encode_files(self.files)):
            headers.append(("Freshcheck-Files", files))
        return headers

    @classmethod
    def from_headers(cls, headers: Iterable[tuple[str, str]]) -> Stamp | None:
        """The stamp in a response's headers, or None if there is no whole one."""
        found = {name.lower(): value for name, value in headers}
        files = found.get("freshcheck-files", "").split(",")
        try:
            return cls(
                build=found["freshcheck-build"],
                loaded=found["freshcheck-loaded"],
                boot=found["freshcheck-boot"],
                project=found["freshcheck-project"],
                state=State(found["freshcheck-state"]),
                files=tuple(unquote(name.strip()) for name in files if name),
            )
        except (KeyError, ValueError):
            return None


def rfc3339(at: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(at)) + f".{int(at % 1 * 1000):03d}Z"


def _encode_files(files: Iterable[str]) -> str:
    """As many whole names as fit in the limit."""
    value = ""
    for name in files:
        longer = value + ("," if value else "") + quote(name, errors="surrogateescape")
        if len(longer) <= FILES_LIMIT:
            value = longer
    return value
