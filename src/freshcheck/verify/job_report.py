"""Adds a run's jobs and services to its result, with words for a verdict that they decided."""

from __future__ import annotations

from dataclasses import replace

from ..detection.entry_points import is_a_job
from ..evidence.verdict import Ground, Require
from ..protocol import Cause
from .jobs import JobState
from .reach import Reach
from .result import ProbeResult
from .seen import Seen

_NO_SERVICE = (
    "Run `freshcheck init --workers`, or put the worker's command under [services.worker] in the "
    "settings. Then run it again."
)
_NEXT = {
    JobState.UNTAKEN: (
        "Have a service listen on the queue {queue}, and stop any other worker on that broker, "
        "which may have taken the job. --takeover replaces one of this checkout."
    ),
    JobState.RUNNING: "Allow more time with --timeout, or read `freshcheck logs {service}`.",
    JobState.FOREIGN: "Give each checkout a broker or a database of its own, then run it again.",
    JobState.UNFOLLOWED: _NO_SERVICE,
}


def doubt_unfollowed(seen: Seen, reach: Reach, require: Require) -> None:
    """A job that could not be followed matters only if a part of the edit seems to lie in it."""
    unfollowed = [
        job for job in seen.jobs if job.state is JobState.UNFOLLOWED and job.from_a_request
    ]
    if not unfollowed or require is Require.NONE:
        return
    root, places = reach.target.config.root, reach.target.edit
    missed = [place for place in places if not reach.reached(place)]
    if any(is_a_job(root, place.path, place.line) for place in missed):
        seen.faults.setdefault(".", unfollowed[0].doubt)


def added_to(result: ProbeResult, seen: Seen) -> ProbeResult:
    doubts = {fault.reason for fault in result.stale}
    notes = (job.text for job in seen.jobs if job.text not in doubts)
    server = "web" if seen.ran_in else ""
    result = replace(
        result,
        jobs=tuple(seen.jobs),
        services=tuple(seen.services.values()),
        notes=tuple(dict.fromkeys((*result.notes, *notes))),
        canaries=tuple(
            replace(each, service=seen.ran_in.get(each.mark, server)) if each.fired else each
            for each in result.canaries
        ),
    )
    if result.ground is Ground.OLD_CODE and all(f.cause is Cause.WORKER for f in result.stale):
        return replace(result, summary="A worker that was started by hand holds old code.")
    for job in seen.jobs:
        if result.ground is Ground.UNKNOWN and job.text in doubts:
            rest = tuple(fault for fault in result.stale if fault.reason != job.text)
            step = _NEXT[job.state].format(queue=job.queue, service=job.service)
            return replace(result, summary=job.text, next=step, stale=rest)
        if result.ground is Ground.CRASHED and result.crashes[0] in job.crashes:
            where = f"in the job {job.name}" if job.name else f"in the service {job.service}"
            return replace(
                result, summary=result.summary.replace("after or beside the answer", where)
            )
    return result
