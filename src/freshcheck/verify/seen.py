"""What the processes of one run reported, all together: it is what the report shows."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ..protocol import Crash, Fault, Kind, Mark, Report, state_of
from ..services.state.freshness import Freshness
from ..services.state.survey import ServiceState, faults_of
from ..stamp import Stamp, State
from .exchange import Answer
from .jobs import JobResult


class Seen:
    """A fault in any report counts against the whole run. Evidence is in observations, not here."""

    def __init__(self) -> None:
        self.faults: dict[str, Fault] = {}
        self.notes: dict[str, None] = {}
        self.stamp: Stamp | None = None
        self.report: Report | None = None  # the web server's latest
        self.fired: set[Mark] = set()
        self.named: set[str] = set()  # hand-placed canaries
        self.taken: set[str] = set()  # the files that any process read or imported
        self.built: set[str] = set()  # the sources of the built files among those
        self.secrets: set[str] = set()  # the tokens and cookies in the answers
        self.unwatched: set[Mark] = set()  # they may have been reached without firing
        self.crashes: dict[Crash, None] = {}  # but for those whose status was expected
        self.written: set[str] = set()  # by the app itself, in any process
        self.jobs: list[JobResult] = []
        self.services: dict[str, ServiceState] = {}
        self.ran_in: dict[Mark | None, str] = {}  # for those that fired outside the web server

    @property
    def state(self) -> State:
        return state_of(tuple(self.faults.values()))

    def add(self, found: Freshness) -> None:
        for fault in found.faults:
            if fault.state is State.STALE or fault.path not in self.faults:
                self.faults[fault.path] = fault
        self.note(*found.notes)
        self.stamp = found.stamp or self.stamp
        self.report = found.report or self.report
        if found.report:
            self._add_report(found.report)

    def _add_report(self, report: Report) -> None:
        self.unwatched.update(report.unwatched)
        self.taken |= taken_by(report)
        self.written.update(report.written)
        self.built |= sources_in(report)

    def add_process(self, report: Report, fired: Collection[Mark], name: str) -> None:
        """Credit what a job or a command ran."""
        self._add_report(report)
        self.named.update(report.named)
        self.add_fired(fired, name)

    def add_fired(self, fired: Collection[Mark], name: str) -> None:
        self.fired.update(fired)
        self.ran_in |= dict.fromkeys(fired, name)

    def add_jobs(self, jobs: Iterable[JobResult]) -> None:
        for job in jobs:
            self.jobs.append(job)
            self.add(Freshness(job.faults))
            self.crashes |= dict.fromkeys(job.crashes)
            if job.report:
                self.add_process(job.report, job.fired, job.service)

    def add_services(self, states: Collection[ServiceState]) -> None:
        self.services |= {each.name: each for each in states}
        self.add_stale(Freshness(faults_of(states)))

    def add_stale(self, found: Freshness) -> None:
        """Leave out its doubts: each answer of the run said whether they applied to it."""
        for fault in found.faults:
            if fault.state is State.STALE:
                self.faults.setdefault(fault.path, fault)

    def credit(self, answer: Answer, *, status_expected: bool) -> None:
        counted = (c for c in answer.crashes if not (c.caused_status and status_expected))
        self.crashes |= dict.fromkeys(counted)
        self.add(answer.freshness)
        self.add_jobs(answer.jobs)
        self.fired |= answer.fired
        self.named |= answer.named
        self.secrets |= answer.response.secrets

    def include(self, other: Seen) -> None:
        self.add(Freshness(tuple(other.faults.values()), other.stamp, other.report))
        self.fired |= other.fired
        self.named |= other.named
        self.secrets |= other.secrets
        self.taken |= other.taken
        self.built |= other.built
        self.unwatched |= other.unwatched
        self.written |= other.written
        self.jobs += other.jobs
        self.ran_in |= other.ran_in

    def note(self, *notes: str) -> None:
        self.notes |= dict.fromkeys(notes)


def sources_in(report: Report) -> set[str]:
    """The files from which those that the process took were built."""
    return {source for each in report.inputs for source in each.built_from}


def taken_by(report: Report) -> set[str]:
    """The files that the process is known to have read or imported."""
    taken = {i.path for i in report.inputs if i.kind is not Kind.LISTING and not i.guessed}
    for listing in (i for i in report.inputs if i.kind is Kind.LISTING):
        prefix = "" if listing.path == "." else listing.path + "/"
        # A module in a scanned folder counts only once it is imported.
        taken.update(prefix + name for name in listing.digests if not name.endswith(".py"))
    return taken
