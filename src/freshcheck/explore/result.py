"""What `freshcheck diff` found."""

from __future__ import annotations

import shlex
from collections import Counter
from dataclasses import dataclass
from typing import Any

from ..change.place import Place
from ..effects import EffectDifference
from ..expect.diff import Difference
from ..protocol import Fault
from ..verify.result import fault_json
from .cookies import drops_a_protection
from .effect_assertions import subject_of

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
    login: str = ""  # the name of the one that it was sent with, if any
    is_anonymous: bool = False  # it was sent without the login or the credentials that were given
    effects: tuple[EffectDifference, ...] = ()
    unwatched: str = ""  # why its effects are not all known
    was_compared: bool = True  # False if the time was up, and only its status is known
    lost_check: str = ""  # in words, if the old code turned it away and the new code does not
    caught: str = ""  # an error that a changed line raised, and that the app went on from
    proves: tuple[Place, ...] = ()  # the open places to whose proof its probe would add
    adds_evidence: bool = True  # it runs changed lines that no request before it runs

    @property
    def has_likely_mistake(self) -> bool:
        if self.is_broken or self.lost_check or self.caught_a_slip:
            return True
        if any(map(drops_a_protection, self.diff)):
            return True
        return any(each.is_likely_mistake for each in self.effects)

    @property
    def caught_a_slip(self) -> bool:
        """Whether the error that was caught is of a kind that code seldom raises on purpose."""
        return self.caught.startswith(("NameError", "UnboundLocalError", "AttributeError"))

    @property
    def differs(self) -> bool:
        return bool(self.diff or self.effects)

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
            "effects": [_effect_json(each) for each in self.effects],
            "login": self.login or None,
            "likely_mistake": self.has_likely_mistake,
            "probe": list(self.probe),
            "proves": [_place_json(place) for place in self.proves],
            **({"crash": self.crash} if self.crash else {}),
            **({"caught": self.caught} if self.caught else {}),
            **({"unwatched": self.unwatched} if self.unwatched else {}),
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
    logins: tuple[str, ...] = ()  # the names of those that it used, the main one first
    cut_short: tuple[tuple[str, str], ...] = ()  # what the wider search left out, and why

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
            "not_tried": [
                {"request": name, "why": why} for name, why in (*self.not_tried, *self.cut_short)
            ],
            "sent": self.sent,
            "sent_to_real_data": real,
            "sandbox": self.is_sandboxed,
            "stale": [fault_json(fault) for fault in self.stale],
            "notes": list(self.notes),
            **({"log": self.log} if self.log else {}),
            "next": self.next,
        }


def _effect_json(found: EffectDifference) -> dict[str, Any]:
    shape: dict[str, Any] = {"path": subject_of(found), "kind": found.kind}
    if found.kind != "added":
        shape["before"] = found.before
    if found.kind != "removed":
        shape["after"] = found.after
    if found.repeated:
        shape["statement"], shape["times"] = found.repeated
    return shape | {"likely_mistake": found.is_likely_mistake}


def _place_json(place: Place) -> dict[str, Any]:
    return {"path": place.path, "line": place.line, "name": place.name, "kind": place.kind.value}
