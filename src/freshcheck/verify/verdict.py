"""The verdict, as a pure function of the evidence.

The order is the argument. An answer from old code says nothing about the edit, so `stale` comes
first. An answer of unknown origin can neither pass nor fail. Only then do the expectations speak,
and when they hold, it remains to show that the request had anything to do with the edit.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass

from ..stamp import State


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
    UNCHANGED = "unchanged"
    SERVED = "served"
    LOADED = "loaded"
    MIGRATED = "migrated"
    NO_CHANGE = "no-change"
    NOT_REQUIRED = "not-required"


@dataclass(frozen=True)
class Evidence:
    """No field has a default, so nothing passes because somebody forgot to look."""

    state: State
    moved: bool  # the tree changed during the run
    crashed: bool  # an exception that nothing handled, and whose status was not expected
    failed: bool  # an expectation does not hold
    inconclusive: bool  # a comparison had no before, or nothing steady in it
    bad_migration: bool  # a changed one is not applied, was edited afterwards, or is missing
    require: Require
    demand_missed: bool  # a canary named by --canary did not fire
    has_edit: bool
    edit_fired: bool  # a canary of the edit fired, and not merely a branch's header
    left_unrun: bool  # an edited function or template was entered, and changed lines did not run
    unchanged: bool  # an --unchanged held
    all_fired: bool
    flipped: bool | None  # an expectation was false before; None if there is no before
    only_loadable: bool  # no function body, no migration and no other language is edited
    edit_loaded: bool
    copy_served: bool  # an answer was a copy of an edited file, as after `collectstatic`
    edit_tied: bool  # the run used a changed declaration or file
    edit_used: bool  # the same, or nothing in the project uses it that the run could have run
    migrated: bool  # the edit is to migrations and declarations, and the migrations are applied


def judge(evidence: Evidence) -> tuple[Verdict, Ground]:
    if evidence.state is State.STALE:
        return Verdict.STALE, Ground.OLD_CODE
    if evidence.state is State.UNKNOWN:
        return Verdict.UNPROVEN, Ground.UNKNOWN
    if evidence.moved:
        return Verdict.UNPROVEN, Ground.MOVED
    if evidence.crashed:
        return Verdict.FAILED, Ground.CRASHED
    if evidence.failed:
        return Verdict.FAILED, Ground.EXPECTATION
    if evidence.inconclusive:
        return Verdict.UNPROVEN, Ground.INCONCLUSIVE
    if evidence.bad_migration:
        return Verdict.UNPROVEN, Ground.MIGRATION
    if evidence.demand_missed or (evidence.require is Require.ALL and not evidence.all_fired):
        return Verdict.UNPROVEN, Ground.DEMAND
    ground = _exercised(evidence)
    return (Verdict.UNPROVEN if ground is Ground.NOT_RUN else Verdict.VERIFIED), ground


def _exercised(evidence: Evidence) -> Ground:
    if not evidence.has_edit:
        return Ground.NO_CHANGE
    # Where the old code can be asked, running some of a function's changes is not enough.
    is_too_little = evidence.left_unrun and evidence.flipped is False and not evidence.unchanged
    if evidence.edit_fired and not is_too_little:
        return Ground.CANARY
    if evidence.flipped:
        return Ground.FLIPPED
    if evidence.unchanged and evidence.edit_used:
        return Ground.UNCHANGED
    if evidence.copy_served:
        return Ground.SERVED
    if evidence.migrated:
        return Ground.MIGRATED
    if evidence.require is Require.NONE:
        return Ground.NOT_REQUIRED
    is_loaded = evidence.only_loadable and evidence.edit_loaded and evidence.edit_tied
    if is_loaded and evidence.flipped is None:
        return Ground.LOADED
    return Ground.NOT_RUN
