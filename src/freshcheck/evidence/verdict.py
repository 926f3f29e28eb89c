"""The names of the verdicts, of their grounds, and of what a run can be required to exercise."""

from __future__ import annotations

import enum


class Verdict(str, enum.Enum):
    VERIFIED = "verified"
    FAILED = "failed"
    STALE = "stale"
    UNPROVEN = "unproven"
    UNREACHABLE = "unreachable"


class Require(str, enum.Enum):
    EDIT = "edit"  # the request exercised the edit
    ALL = "all"  # it ran every changed statement
    NONE = "none"


class Ground(str, enum.Enum):
    """Why the verdict is what it is."""

    OLD_CODE = "old-code"
    STRANGER = "stranger"
    NO_ANSWER = "no-answer"
    UNKNOWN = "unknown"
    MOVED = "moved"
    CRASHED = "crashed"
    EXPECTATION = "expectation"
    REFUSED = "refused"
    INCONCLUSIVE = "inconclusive"
    MIGRATION = "migration"
    DEMAND = "demand"
    NOT_RUN = "not-run"
    CANARY = "canary"
    FLIPPED = "flipped"
    USED = "used"
    UNCHANGED = "unchanged"
    SERVED = "served"
    LOADED = "loaded"
    MIGRATED = "migrated"
    NO_CHANGE = "no-change"
    NOT_REQUIRED = "not-required"
