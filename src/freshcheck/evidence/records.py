"""What is remembered from one run to the next, and the states that follow from it."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any

from ..change.place import Canary, Place


@dataclass(frozen=True)
class Evidence:
    """What one passing observation showed of one place."""

    ran: tuple[str, ...] = ()  # the keys of its canaries that fired
    shown: bool = False  # it was used, needed or applied
    basis: str = ""  # in a word: ran, rendered, used, served, needed or applied
    through: tuple[str, ...] = ()  # the labels of the other places that the work went through
    base: str = ""  # the revision that the change was measured from
    how: str = ""  # what was run
    receipt: str = ""


@dataclass(frozen=True)
class Record:
    """What is known of one place, with one old and one new text."""

    evidence: tuple[Evidence, ...] = ()
    failed: str = ""  # what was run, if the latest run that reached the place failed
    receipt: str = ""  # of that run
    raised: dict[str, str] = field(default_factory=dict)  # exceptions, by their canaries' keys
    waiver: str = ""  # the reason, if the whole place is waived
    waived_lines: dict[str, str] = field(default_factory=dict)  # reasons, by the canaries' keys


@dataclass(frozen=True)
class Failure:
    """A request that crashed, or a test or command that failed, where the base does not."""

    key: str = ""  # as `Observation.key`
    what: str = ""
    error: str = ""
    again: tuple[str, ...] = ()
    is_a_test: bool = False
    files: tuple[str, ...] = ()  # those of the change, at the time
    blamed: tuple[str, ...] = ()  # the labels of the places that it reached
    tree: str = ""  # a digest of the change, at the time
    waiver: str = ""

    def to_json(self) -> dict[str, Any]:
        why = {"why": self.waiver} if self.waiver else {}
        return {"what": self.what, "error": self.error, **why}


@dataclass(frozen=True)
class History:
    """What git says of the commits between the base of some evidence and today's base."""

    committed: frozenset[str] = frozenset()  # the files that one of them changed
    reworked: frozenset[str] = frozenset()  # those that changed, and then changed again


class PlaceStatus(str, enum.Enum):
    PROVEN = "proven"
    OPEN = "open"
    FAILED = "failed"
    WAIVED = "waived"
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class PlaceState:
    place: Place
    state: PlaceStatus
    receipt: str | None = None  # of the latest run that added to it
    detail: str = ""  # what that run did, or the reason for a waiver
    basis: str = ""  # as `Evidence.basis`
    missing: tuple[Canary, ...] = ()  # the changed statements and sides that have not run
    raised: str = ""  # the exception, if the first of those raised when it was reached
    base: str | None = None  # if it is committed, the revision that a probe must compare with

    @property
    def is_settled(self) -> bool:
        return self.state not in (PlaceStatus.OPEN, PlaceStatus.FAILED)

    @property
    def unrun(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(canary.line for canary in self.missing))

    @property
    def line(self) -> int:
        """The first line that still needs a request."""
        return self.place.line if self.is_settled or not self.unrun else self.unrun[0]

    @property
    def where(self) -> str:
        return f"{self.place.path}:{self.line}" if self.place.canaries else self.place.where

    def to_json(self) -> dict[str, Any]:
        place = self.place
        optional = {
            "why" if self.state is PlaceStatus.WAIVED else "how": self.detail,
            "evidence": self.basis,
            "unrun": list(self.unrun),
            "raised": self.raised,
            "removed": place.removed,
        }
        return {
            "path": place.path,
            "line": place.line,
            "name": place.name,
            "kind": place.kind.value,
            "state": self.state.value,
            "receipt": self.receipt,
            **{key: value for key, value in optional.items() if value},
        }
