"""Waits for the jobs that a request or a command enqueued, and judges who ran them.

Only a report from this checkout is evidence. A job with none, or with another checkout's, is a
doubt about the whole run.
"""

from __future__ import annotations

import enum
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import psutil

from ..config import Config
from ..protocol import ENV_SANDBOX, Cause, Crash, Fault, Job, Mark, Report
from ..services import launches, workers
from ..services.host import processes
from ..services.state import survey
from ..services.state.plans import PostedPlan
from ..stamp import State

#: In place of a service's name, for what ran in a command's own process.
COMMAND = "the command"


class JobState(str, enum.Enum):
    DONE = "done"
    CRASHED = "crashed"
    PENDING = "pending"  # a retry, a scheduled job, or one that was left after a crash
    RUNNING = "running"  # still, at the timeout
    UNTAKEN = "untaken"  # by any worker that could report
    FOREIGN = "foreign"  # another checkout's worker took it
    UNFOLLOWED = "unfollowed"  # no worker could have reported, so it was not waited for


@dataclass(frozen=True)
class JobResult:
    name: str  # empty for a sandbox's service whose queue has no adapter
    queue: str
    state: JobState
    service: str = ""
    faults: tuple[Fault, ...] = field(default=(), repr=False)
    crashes: tuple[Crash, ...] = field(default=(), repr=False)
    fired: frozenset[Mark] = field(default=frozenset(), repr=False)
    report: Report | None = field(default=None, repr=False)  # only ever this checkout's
    from_a_request: bool = field(default=True, repr=False)  # as opposed to a command's

    @property
    def text(self) -> str:
        fate = {
            JobState.DONE: f"ran in {self.service}",
            JobState.CRASHED: f"crashed in {self.service}",
            JobState.PENDING: "is pending, and was not waited for",
            JobState.RUNNING: f"was still running in {self.service} at the timeout",
            JobState.UNTAKEN: "was not taken by a service of this checkout in time",
            JobState.FOREIGN: f"was taken by {self.service}, so it proves nothing",
            JobState.UNFOLLOWED: "was not followed into any service, so it proves nothing",
        }
        if not self.name:
            return f"A job {fate[self.state]}."
        return f"The job {self.name} on the queue {self.queue} {fate[self.state]}."

    @property
    def doubt(self) -> Fault:
        return Fault(".", State.UNKNOWN, Cause.JOB, self.text)

    def to_json(self) -> dict[str, str]:
        shape = {"name": self.name, "queue": self.queue, "state": self.state.value}
        return shape | ({"service": self.service} if self.service else {})


def follow(
    config: Config,
    posted: PostedPlan,
    enqueued: Sequence[Job],
    timeout: float,
    *,
    pickup: float | None = None,
) -> list[JobResult]:
    """What became of the jobs, and of theirs. With `pickup`, one may go untaken for that long."""
    if not enqueued:
        return []
    has_own_broker = ENV_SANDBOX in config.environ
    old_workers = () if has_own_broker else survey.faults_of(survey.by_hand(config))
    is_followed = not old_workers and _has_a_follower(config)
    began = time.monotonic()
    while True:
        results = _results(config, posted, enqueued)
        states, waited = {each.state for each in results}, time.monotonic() - began
        may_be_taken = is_followed and waited < (timeout if pickup is None else pickup)
        is_open = JobState.RUNNING in states or (JobState.UNTAKEN in states and may_be_taken)
        if not is_open or old_workers or JobState.CRASHED in states or waited > timeout:
            break
        time.sleep(0.02)
    judged = []
    for each in results:
        if JobState.CRASHED in states and each.state in (JobState.UNTAKEN, JobState.RUNNING):
            each = replace(each, state=JobState.PENDING)
        elif each.state is JobState.UNTAKEN and (pickup is not None or not is_followed):
            each = replace(each, state=JobState.UNFOLLOWED)
        own = survey.faults_in(config, each.report) if each.report else []
        if each.state in (JobState.UNTAKEN, JobState.RUNNING, JobState.FOREIGN):
            own.append(each.doubt)
        judged.append(replace(each, faults=(*old_workers, *own), from_a_request=pickup is None))
    return judged


def _has_a_follower(config: Config) -> bool:
    """Whether there is a service, or a worker that the server's command started."""
    if config.services:
        return True
    return any(
        each.service or survey.signed(each) or workers.among(each.members())
        for each in launches.recorded(config.root)
    )


def _results(config: Config, posted: PostedPlan, enqueued: Iterable[Job]) -> list[JobResult]:
    jobs, results = list(dict.fromkeys(enqueued)), []
    for job in jobs:
        report = posted.part(job.ticket) if job.ticket else None
        result = JobResult(job.name, job.queue, JobState.UNTAKEN)
        if not job.ticket:
            result = replace(result, state=JobState.PENDING)
        elif report and report.root != str(config.tree):
            taker = f"the worker of the checkout in {report.root} (pid {report.pid})"
            result = replace(result, state=JobState.FOREIGN, service=taker)
        elif report:
            result = _taken(result, posted, job, report)
            jobs += (result.report or report).jobs
        results.append(result)
    return results


def _taken(result: JobResult, posted: PostedPlan, job: Job, report: Report) -> JobResult:
    is_lost = not report.done and not _is_alive(report.pid)
    if is_lost:  # it may have finished since the report was read
        report = posted.part(job.ticket) or report
    crashes = report.crashes if report.service else ()  # a test's own worker may crash on purpose
    if is_lost and not report.done:
        crashes += (Crash("WorkerLost", f"the process that ran {job.name} died", "", 0, "", False),)
    state = JobState.DONE if report.done else JobState.RUNNING
    if crashes and (report.done or is_lost):
        state = JobState.CRASHED
    return replace(
        result,
        state=state,
        service=report.service or COMMAND,
        crashes=crashes,
        fired=posted.fired(report),
        report=report,
    )


def _is_alive(pid: int) -> bool:
    return bool(processes.ask(lambda: processes.is_alive(psutil.Process(pid))))
