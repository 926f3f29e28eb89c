"""Collects what a sandbox's services did for one request, where no adapter names their jobs.

The services' side of this is in `runtime/service_work.py`.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import psutil

from ..config import Config
from ..protocol import ENV_SANDBOX, Plan, Report
from ..services import launches
from ..services.host import processes
from ..services.launches import Launch
from ..services.state import survey
from ..services.state.plans import PostedPlan
from ..system import mailbox
from .jobs import JobResult, JobState

_ARMING = 10.0
# How long a service may take to begin a job. A search sends many reads, and few enqueue anything.
_PICKUP_AFTER_A_WRITE, _PICKUP_AFTER_A_READ = 3.0, 0.5


class ServiceWork:
    """Make it before the request is sent, and close it. Outside a sandbox it does nothing."""

    def __init__(self, config: Config, plan: Plan) -> None:
        self._posted: PostedPlan | None = None
        self._calls: list[Path] = []
        services = list(_without_an_adapter(config))
        if not services:
            return
        self._posted = PostedPlan(config.root, plan)
        for launch in services:
            self._calls.append(Path(mailbox.roll(launch.id), self._posted.token + mailbox.FOLLOW))
            self._calls[-1].touch()
        pids = {pid for launch in services for pid in survey.signed(launch)}
        self._wait(_ARMING, lambda reports: not _alive(pids - {each.pid for each in reports}))

    def results(self, method: str, timeout: float) -> list[JobResult]:
        """Wait for the services to work and to rest again. One result for each that showed any."""
        if self._posted is None:
            return []
        pickup = _PICKUP_AFTER_A_READ if method in ("GET", "HEAD") else _PICKUP_AFTER_A_WRITE
        self._wait(pickup, lambda reports: any(map(_has_news, reports)))
        for call in self._calls:
            with contextlib.suppress(FileNotFoundError):  # the service has ended
                call.with_suffix(mailbox.FINISH).touch()
                call.unlink()
        reports = self._wait(timeout, lambda reports: not any(map(_is_working, reports)))
        found = []
        for report in reports:
            if _has_news(report) or _is_working(report):
                found.append(_result(report, self._posted))
        return found

    def close(self) -> None:
        for call in self._calls:
            call.unlink(missing_ok=True)
            call.with_suffix(mailbox.FINISH).unlink(missing_ok=True)
        if self._posted:
            self._posted.close()

    def _wait(self, seconds: float, is_enough: Callable[[list[Report]], bool]) -> list[Report]:
        assert self._posted
        deadline = time.monotonic() + seconds
        while True:
            reports = list(self._posted.parts().values())
            if is_enough(reports) or time.monotonic() > deadline:
                return reports
            time.sleep(0.02)


def _without_an_adapter(config: Config) -> Iterator[Launch]:
    """The Python services of this very sandbox. A worker with an adapter has said it is ready."""
    if ENV_SANDBOX not in config.environ or not config.services:
        return
    for launch in launches.recorded(config.root):
        if not launch.service or not survey.signed(launch) or survey.signed(launch, mailbox.READY):
            continue
        for member in launch.members():
            env = processes.ask(member.environ) or {}
            if env.get(ENV_SANDBOX) == config.environ[ENV_SANDBOX]:
                yield launch
                break


def _result(report: Report, posted: PostedPlan) -> JobResult:
    state = JobState.DONE
    if report.crashes:
        state = JobState.CRASHED
    elif _is_working(report):
        state = JobState.RUNNING
    fired = posted.fired(report)
    found = JobResult("", "", state, report.service, (), report.crashes, fired, report)
    return replace(found, faults=(found.doubt,)) if state is JobState.RUNNING else found


def _has_news(report: Report) -> bool:
    return bool(report.fired or report.named or report.crashes)


def _is_working(report: Report) -> bool:
    return not report.done and bool(_alive([report.pid]))


def _alive(pids: Iterable[int]) -> list[int]:
    found = []
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            if processes.is_alive(psutil.Process(pid)):
                found.append(pid)
    return found
