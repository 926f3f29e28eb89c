"""What `freshcheck diff` found."""

from __future__ import annotations

import shlex
from collections import Counter
from dataclasses import dataclass
from typing import Any

from ..change.place import Place
from ..expect.diff import Difference
from ..protocol import Fault
from ..verify.result import fault_json

#: Every place was reached. That proves nothing, so it is not called `verified`.
REACHED = "reached"
#: The reason in `not_tried` for a request that reaches the edit, but has no probe.
NOT_COMPARED = "the time was up before its answers were compared"


@dataclass(frozen=True)
class FoundRequest:
    method: str
    path: str
    places: tuple[Place, ...]
    status: int
    old_status: int | None  # None if the old code gave no answer
    diff: tuple[Difference, ...]
    probe: tuple[str, ...]  # the words of a command; none after a crash
    crash: str = ""
    is_broken: bool = False  # it crashes, and the old code did not

    @property
    def command(self) -> str:
        return shlex.join(self.probe)

    def to_json(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "path": self.path,
            "places": [_place_json(place) for place in self.places],
            "status": {"before": self.old_status, "after": self.status},
            "diff": [each.to_json() for each in self.diff],
            "probe": list(self.probe),
            **({"crash": self.crash} if self.crash else {}),
        }


@dataclass(frozen=True)
class Unreached:
    place: Place
    routes: tuple[str, ...]  # those that seem to lead to it
    advice: str

    def to_json(self) -> dict[str, Any]:
        return _place_json(self.place) | {"routes": list(self.routes), "advice": self.advice}


@dataclass(frozen=True)
class DiffResult:
    """`verdict` is `reached`, `failed`, `unproven`, `stale` or `unreachable`."""

    verdict: str
    summary: str
    next: str
    requests: tuple[FoundRequest, ...] = ()
    not_reached: tuple[Unreached, ...] = ()
    not_tried: tuple[tuple[str, str], ...] = ()  # each request or route, with the reason
    requests_sent: tuple[str, ...] = ()  # to the new code, each as its method and its path
    is_sandboxed: bool = False
    stale: tuple[Fault, ...] = ()
    notes: tuple[str, ...] = ()
    log: str = ""

    @property
    def sent(self) -> dict[str, int]:
        """How many requests the new code got, by method."""
        return dict(Counter(name.partition(" ")[0] for name in self.requests_sent))

    def to_json(self) -> dict[str, Any]:
        real = [] if self.is_sandboxed else list(dict.fromkeys(self.requests_sent))
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "requests": [each.to_json() for each in self.requests],
            "not_reached": [each.to_json() for each in self.not_reached],
            "not_tried": [{"request": name, "why": why} for name, why in self.not_tried],
            "sent": self.sent,
            "sent_to_real_data": real,
            "sandbox": self.is_sandboxed,
            "stale": [fault_json(fault) for fault in self.stale],
            "notes": list(self.notes),
            **({"log": self.log} if self.log else {}),
            "next": self.next,
        }


def _place_json(place: Place) -> dict[str, Any]:
    return {"path": place.path, "line": place.line, "name": place.name, "kind": place.kind.value}
