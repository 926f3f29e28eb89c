"""The verdict in words: why it is so, and the next thing to do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..change.place import Canary, Place, PlaceKind
from ..config import Config
from ..evidence import rules
from ..evidence.verdict import Ground, Verdict
from ..proof.advice import outside_requests, where_to_look
from ..protocol import Cause, Crash, Fault
from ..services.session import Session
from ..services.state import freshness
from ..system import disk, envfiles, names
from .reach import Reach
from .result import CanaryResult, ProbeResult, crash_text
from .scenario import Scenario

SUMMARIES = {
    Ground.OLD_CODE: "The answer did not come from the code on your disk.",
    Ground.UNKNOWN: "It is not known whether the server runs the code on your disk.",
    Ground.MOVED: "The tree changed during the probe.",
    Ground.EXPECTATION: "The server is fresh, and an expectation does not hold.",
    Ground.REFUSED: "The sandbox refused something that the app needs.",
    Ground.INCONCLUSIVE: "The comparison with the old code proves nothing.",
    Ground.MIGRATION: "The database does not reflect a changed migration.",
    Ground.DEMAND: "The expectations hold, but a required canary did not fire.",
    Ground.NOT_RUN: "The expectations hold, but nothing shows that this request ran the edit.",
    Ground.CANARY: "The server is fresh, the expectations hold, and this request ran the edit.",
    Ground.FLIPPED: "The server is fresh, and an expectation that the old code fails now holds.",
    Ground.SERVED: "The server is fresh, the expectations hold, and the answer is the edited file.",
    Ground.USED: "The server is fresh, the expectations hold, and this request used the edit.",
    Ground.UNCHANGED: "The server is fresh, and with the edit loaded the answer is as it was.",
    Ground.LOADED: (
        "The server is fresh, the expectations hold, and it loaded the edit. That is all that is "
        "known: no function body changed, and there was no before to compare with."
    ),
    Ground.MIGRATED: "The server is fresh, the expectations hold, and the migration is applied.",
    Ground.NO_CHANGE: (
        "The server is fresh and the expectations hold. There is no change to exercise, so the "
        "verdict rests on those two alone."
    ),
    Ground.NOT_REQUIRED: (
        "The server is fresh and the expectations hold. Exercising the edit was not required."
    ),
}


# An answer with one of these may have come from a cache.
_CACHE_HEADERS = ("Age", "Expires", "X-Cache")
_SEND = "Send a request that reaches"
_MOST_UNREAD = 5
_SHOW_IT = (
    "Expect something that the old code gets wrong, or use --changed on that field. If nothing "
    "should differ, as after a rename, use --unchanged on a request that uses it."
)


def explained(
    result: ProbeResult, session: Session, reach: Reach, scenario: Scenario | None
) -> ProbeResult:
    """The result with its summary and its next step. `exec` and `check` have no `scenario`."""
    ground = result.ground
    if ground in (Ground.OLD_CODE, Ground.UNKNOWN):
        return replace(result, summary=SUMMARIES[ground], next=for_session(session, result.stale))
    if ground is Ground.CRASHED:
        summary, step = _crashed(result.crashes[0])
    elif scenario is None and result.verdict is Verdict.UNPROVEN:
        summary, step = _shortfall(ground, result.canaries)
    elif scenario and ground is Ground.EXPECTATION and (missed := _missed(result, reach)):
        summary, step = missed
    else:
        summary, step = _summary(ground, reach), _next(result, session.config, reach, scenario)
    if ground in (Ground.NOT_RUN, Ground.DEMAND):
        step = (
            _for_a_raise(reach) or _outside_requests(session.config.root, result.canaries) or step
        )
    untaken = [place.path for place in reach.untaken if session.server]
    if result.verdict is Verdict.VERIFIED and len(untaken) > _MOST_UNREAD:
        untaken = []  # the open places say as much
    notes = [f"The server never read {path}." for path in untaken[:_MOST_UNREAD]]
    return replace(result, summary=summary, next=step, notes=(*result.notes, *notes))


def _for_a_raise(reach: Reach) -> str:
    """The next step if a changed statement raised an exception that the app then caught."""
    canaries = {c.mark: c for place in reach.target.edit for c in place.canaries}
    for seen in reach.observations:
        for each in seen.raised:
            if each.mark in canaries and each.mark not in rules.ran(seen):
                where = f"{each.mark.path}:{canaries[each.mark].line}"
                return f"{where} raised {each.error}, which the app caught. Fix that."
    return ""


def _outside_requests(root: Path, canaries: Sequence[CanaryResult]) -> str | None:
    """The next step if the first line that did not run is a job's or a command's."""
    silent = [c for c in canaries if c.line and c.watched and not (c.fired or c.deleted)]
    if not silent:
        return None
    first = min(silent, key=lambda c: (not c.demanded, not c.in_edit))
    return outside_requests(root, first.path, first.line)


def _crashed(crash: Crash) -> tuple[str, str]:
    when = "in the request" if crash.caused_status else "after or beside the answer"
    where = f"at {crash.path}:{crash.line}" if crash.path else "in the log"
    step = f"Fix the cause of the {crash.type} {where}, then run it again."
    return f"{crash_text(crash)} was raised {when}, and nothing handled it.", step


def _missed(result: ProbeResult, reach: Reach) -> tuple[str, str] | None:
    """The summary and the next step for a failure that never got as far as the edit."""
    places = reach.target.edit
    if not places or not reach.has_ledger or any(map(reach.reached, places)):
        return None
    if result.response and result.response.status >= 500:
        return None
    if reach.deleted_branches:  # it may be what the request missed
        return None
    failed = "and an expectation does not hold."
    watched = [place for place in places if reach.by_any(rules.is_watched, place)]
    watched = [place for place in watched if not reach.by_any(rules.entered, place)]
    if watched and _may_be_cached(result, reach, watched[0]):
        return (
            f"The edit at {watched[0].where} did not run, {failed} A cache seems to have answered.",
            "Clear the app's cache, which outlives a restart, or add a query that it has not seen.",
        )
    untaken = reach.untaken
    if unread := [place for place in untaken if not names.is_python(place.path)]:
        return f"Nothing read {unread[0].path}, {failed}", _why_untaken(unread[0])
    if silent := [c for c in result.canaries if c.in_edit and c.watched and not c.fired]:
        return f"The edit did not run, {failed}", _for_the_wrong_input(silent[0])
    if untaken:
        step = "Is this the module that the app uses?"
        return f"Nothing imported {untaken[0].path}, {failed}", step
    return None


def _for_the_wrong_input(silent: CanaryResult) -> str:
    return f"{_place(silent)} did not run. Is this the input that the edit handles?"


def _may_be_cached(result: ProbeResult, reach: Reach, place: Place) -> bool:
    response = result.response
    if response and any(map(response.header, _CACHE_HEADERS)):
        return True
    lines = disk.read_text(str(reach.target.config.root / place.path)).splitlines()
    start = lines[place.lines.start - 1 : place.entry.span[0]] if place.entry else []
    return place.kind is PlaceKind.FUNCTION and any("@" in x and "cache" in x for x in start)


def _why_untaken(place: Place) -> str:
    if place.kind is PlaceKind.TEMPLATE:
        return f"Request a page that renders {place.path}. Another file of that name may hide it."
    if names.suffix(place.path) in names.ASSET_SUFFIXES:
        return (
            f"The server may serve a built or collected copy of {place.path}. Run your bundler "
            "or `collectstatic`, or put that in the `build` setting."
        )
    return f"If something is built from {place.path}, build it, or use the `build` setting."


def of_the_edit(ground: Ground) -> str:
    """A sentence to append on what a `verified` run showed of the edit, if anything."""
    return {
        Ground.CANARY: " It ran the edit.",
        Ground.USED: " It used the edit.",
        Ground.LOADED: " The server loaded the edit, and that is all that is known of it.",
    }.get(ground, "")


def _summary(ground: Ground, reach: Reach) -> str:
    tree = reach.target.change.tree
    if ground is Ground.NO_CHANGE and tree is None:
        return SUMMARIES[ground].replace("There is no", "Outside git there is no")
    if ground is Ground.NO_CHANGE and tree and envfiles.files_in(str(tree.root)):
        # Git may ignore them, and then only an earlier run could have told of a change.
        return SUMMARIES[ground].replace("There is no change", "Git shows no change")
    if ground is Ground.NOT_RUN and reach.ran_the_edit:
        return (
            "The expectations hold, but they hold for the old code too, and this request ran only "
            "a part of the edit."
        )
    return SUMMARIES[ground]


def _next(result: ProbeResult, config: Config, reach: Reach, scenario: Scenario | None) -> str:
    ground, change = result.ground, reach.target.change
    is_head = change.revision and not (change.files or change.has_own_base)
    if ground is Ground.EXPECTATION and scenario and scenario.wants_a_difference and is_head:
        return "Nothing differs from HEAD. If the edit is committed, add --base HEAD~1."
    if ground is Ground.NOT_RUN and reach.only_migrations:
        ground = Ground.MIGRATION
    is_declared = rules.has_nothing_to_run(reach.target.edit)
    if ground is Ground.NOT_RUN and is_declared and scenario and not scenario.repeatable:
        return (
            f"Send a request that uses {reach.target.edit[0].where}. To get a before to "
            "compare with, use a GET, or add --sandbox, --repeatable or --reset."
        )
    deleted = reach.deleted_branches
    if ground is Ground.NOT_RUN and deleted and scenario:
        return _for_a_deletion(deleted[0], has_before=scenario.repeatable)
    step = _for_ground(ground, result.canaries, has_reset=bool(config.reset))
    missed = [place for place in reach.target.edit if not reach.reached(place)]
    if ground is Ground.NOT_RUN and step.startswith(_SEND):
        return step + where_to_look(config.root, missed)
    return step


def _for_a_deletion(deleted: Canary, *, has_before: bool) -> str:
    what = f"`{deleted.source}`, deleted at {deleted.path}:{deleted.line},"
    if has_before:
        return f"Send a request for which {what} made a difference in the old code."
    return (
        f"Only the old code can show that {what} mattered to this request. To get a before, use "
        "a GET, or add --sandbox, --repeatable or --reset."
    )


def _shortfall(ground: Ground, canaries: Sequence[CanaryResult]) -> tuple[str, str]:
    if ground is Ground.MOVED:
        return "The tree changed during the run.", "Run it again once the files are at rest."
    if ground is Ground.MIGRATION:
        return SUMMARIES[ground], "Apply it, or run a probe with --reset."
    if unwatched := _for_unwatched([c for c in canaries if not c.fired]):
        return "The run passed, but it is not known whether it ran the edit.", unwatched
    what = "a required canary" if ground is Ground.DEMAND else "the edit"
    silent = sorted((c for c in canaries if not c.fired), key=lambda c: not c.demanded)
    step = f"Add a request that reaches {_place(silent[0])}." if silent else _SHOW_IT
    return f"The run passed, but no request ran {what}.", step


def for_faults(config: Config, faults: Sequence[Fault], *, restarted: bool, otherwise: str) -> str:
    if remedy := next(filter(None, (freshness.remedy(config, fault) for fault in faults)), None):
        return remedy
    if restarted and any(fault.cause is Cause.RESPONDER for fault in faults):
        return "Aim `url` straight at the server, with no cache, proxy or redirect in between."
    if restarted:
        return "An input changed again after the restart. Run it again once that is at rest."
    return otherwise


def for_session(session: Session, faults: Sequence[Fault]) -> str:
    """The next step for these faults, after a command that could have restarted the server."""
    flag = "with --takeover" if session.may_restart else "without --restart never"
    otherwise = f"Restart the server, or run it again {flag}."
    return for_faults(session.config, faults, restarted=session.restarted, otherwise=otherwise)


def _for_ground(ground: Ground, canaries: Sequence[CanaryResult], *, has_reset: bool) -> str:
    silent = [c for c in canaries if not c.fired]
    wanted = [c for c in silent if c.demanded] or [c for c in silent if c.in_edit]
    if ground is Ground.MOVED:
        return "Run the probe again once the files are at rest."
    if ground is Ground.EXPECTATION:
        if wanted and wanted[0].watched:
            return _for_the_wrong_input(wanted[0])
        return "Fix the code or the expectation, then run the probe again."
    if ground is Ground.INCONCLUSIVE:
        return "State the new value with --expect, or compare a field that is steady."
    if ground is Ground.MIGRATION:
        add = "" if has_reset else ", with `reset` set to a command that rebuilds the dev database"
        return (
            f"Nothing shows that the migration is applied. Run the probe again with --reset{add}."
        )
    if ground is Ground.DEMAND and wanted and not wanted[0].line:
        return f"The tree has no {_place(wanted[0])}. `freshcheck canary` lists those it has."
    if ground in (Ground.DEMAND, Ground.NOT_RUN):
        if ground is Ground.DEMAND:  # which may be for proven work too
            wanted = wanted or silent
        if unwatched := _for_unwatched(wanted):
            return unwatched
        if wanted:
            return f"{_SEND} {_place(wanted[0])}."
        return _SHOW_IT
    return "Nothing: the probe passed."


def _for_unwatched(silent: Sequence[CanaryResult]) -> str:
    """The next step if no request could have fired any of these canaries, or else nothing."""
    if not silent or any(canary.watched for canary in silent):
        return ""
    return (
        f"No canary could watch {_place(silent[0])}. Expect something that the old code gets "
        "wrong, or use --unchanged, on a request that can be repeated."
    )


def _place(canary: CanaryResult) -> str:
    return f"{canary.path}:{canary.line}" if canary.line else f'canary("{canary.name}")'
