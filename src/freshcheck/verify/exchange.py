"""One request to one server, with proof of who answered and of which canaries fired."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ..client.request import Request
from ..client.response import Ending, Response, Until
from ..config import Config
from ..effects import Effects
from ..errors import UnreachableError
from ..protocol import AFTERMATH, PROBE_HEADER, Crash, Mark, Plan, Raised, Report
from ..services.ownership import Server
from ..services.state import freshness
from ..services.state.freshness import Freshness
from ..services.state.hello import hello
from ..services.state.plans import PostedPlan
from ..stamp import State
from ..system import walk
from . import jobs
from .jobs import JobResult
from .service_work import ServiceWork

if TYPE_CHECKING:
    from ..client.cookies import Jar

# A stream that was left open may go on for ever, and has reported on each part already.
_OPEN_STREAM = 0.2


@dataclass(frozen=True)
class Answer:
    response: Response
    freshness: Freshness
    fired: frozenset[Mark] = frozenset()
    named: frozenset[str] = frozenset()
    crashes: tuple[Crash, ...] = ()
    jobs: tuple[JobResult, ...] = ()
    raised: tuple[Raised, ...] = ()

    def after(self, earlier: Answer) -> Answer:
        """This answer, with the faults and the canaries of an earlier one in the same step."""
        faults = tuple(dict.fromkeys((*self.freshness.faults, *earlier.freshness.faults)))
        return replace(
            self,
            freshness=replace(self.freshness, faults=faults),
            fired=self.fired | earlier.fired,
            named=self.named | earlier.named,
            crashes=(*earlier.crashes, *self.crashes),
            jobs=(*earlier.jobs, *self.jobs),
            raised=(*earlier.raised, *self.raised),
        )

    def with_jobs(self, done: Sequence[JobResult]) -> Answer:
        faults = (*self.freshness.faults, *(fault for job in done for fault in job.faults))
        return replace(
            self,
            freshness=replace(self.freshness, faults=faults),
            fired=self.fired.union(*(job.fired for job in done)),
            jobs=(*self.jobs, *done),
        )

    def uncredited(self) -> Answer:
        return replace(self, fired=frozenset(), named=frozenset(), raised=())


class CutShortError(UnreachableError):
    """No whole answer came, because the app raised, as in the middle of a streamed body."""

    def __init__(self, cause: UnreachableError, found: Freshness, fired: set[Mark]) -> None:
        super().__init__(str(cause), next=cause.next)
        self.freshness, self.fired = found, fired
        self.position = 0  # of the step, in a scenario

    @property
    def answer(self) -> Answer:
        """As if the app had answered 500."""
        report = self.freshness.report
        crashes, raised = (report.crashes, report.raised) if report else ((), ())
        fired = frozenset(self.fired)
        return Answer(Response(500), self.freshness, fired, crashes=crashes, raised=raised)


class Exchange:
    """The plans that go with one request and its redirects, and the reports that they bring."""

    def __init__(
        self, config: Config, server: Server, marks: Sequence[Mark], timeout: float
    ) -> None:
        """`timeout` is how long the jobs that the request enqueues may take."""
        self._config, self._server, self._timeout = config, server, timeout
        sources = walk.digests(str(config.tree), sorted({mark.path for mark in marks}))
        self._plan = Plan(marks=tuple(marks), sources=sources)
        self._posted: list[PostedPlan] = []

    @property
    def plan(self) -> Plan:
        return self._plan

    def headers(self) -> list[tuple[str, str]]:
        """Call it for each hop."""
        self._posted.append(PostedPlan(self._config.root, self._plan))
        return [self._posted[-1].header]

    def close(self) -> None:
        for each in self._posted:
            each.close()

    def cut_short(self, error: UnreachableError) -> CutShortError | None:
        """The error with the app's report, if a crash is why no whole answer came."""
        last = self._posted[-1].report(wait=0.5, finish=0.5) if self._posted else None
        if last is None or not last.crashes:
            return None
        found = freshness.of_answer(self._config, self._server, last.stamp, last)
        return CutShortError(error, found, {self._plan.marks[n] for n in last.fired})

    def answer(self, response: Response) -> Answer:
        config, server, marks = self._config, self._server, self._plan.marks
        echoed = response.header(PROBE_HEADER) == self._posted[-1].token
        reports_back = bool(server.greeting and server.greeting.report)
        wait = (10 if echoed else 0.5) if reports_back else 0
        finish = AFTERMATH
        if response.ending not in (None, Ending.ENDED) and response.status != 101:
            # One that has sent nothing has not reported either.
            wait, finish = wait if response.body else min(wait, 1), _OPEN_STREAM
        reports = [each.report(wait=wait, finish=finish) for each in self._posted]
        judged = _judge(config, server, response, reports[-1], echoed)
        # Every hop of a redirect must have come from fresh code.
        for report in filter(None, reports[:-1]):
            earlier = freshness.of_answer(config, server, report.stamp, report).faults
            judged = replace(judged, faults=tuple(dict.fromkeys((*judged.faults, *earlier))))
        fired = {marks[position] for report in reports if report for position in report.fired}
        named = {name for report in reports if report for name in report.named}
        crashes = tuple(crash for report in reports if report for crash in report.crashes)
        done = tuple(
            job
            for posted, report in zip(self._posted, reports, strict=True)
            for job in jobs.follow(config, posted, report.jobs if report else (), self._timeout)
        )
        judged = replace(judged, faults=(*judged.faults, *(f for job in done for f in job.faults)))
        effects = Effects.of(reports, [job.report for job in done], address=response.authority)
        response = replace(response, effects=effects)
        fired.update(*(job.fired for job in done))
        raised = tuple(each for report in reports if report for each in report.raised)
        return Answer(response, judged, frozenset(fired), frozenset(named), crashes, done, raised)


def host_header(config: Config, server: Server) -> list[tuple[str, str]]:
    """For an app that refuses the address which freshcheck chose for it."""
    return [("Host", server.needed_host)] if server.needed_host and not config.url else []


def send(
    config: Config,
    server: Server,
    request: Request,
    *,
    timeout: float,
    marks: Sequence[Mark] = (),
    jar: Jar | None = None,
    until: Until | None = None,
    patience: float | None = None,
) -> Answer:
    from ..client.http import Client  # not at the top, so that the server starts sooner

    request = request.with_defaults(host_header(config, server))
    with (
        contextlib.closing(Exchange(config, server, marks, patience or timeout)) as exchange,
        contextlib.closing(ServiceWork(config, exchange.plan)) as services,
    ):
        client = Client(server.url, timeout=timeout, jar=jar, patience=patience)
        try:
            response = client.send(request, extra_headers=exchange.headers, until=until)
        except UnreachableError as error:
            raise exchange.cut_short(error) or error from None
        answer = exchange.answer(response)
        answer = answer.with_jobs(services.results(request.method, patience or timeout))
    # A handler that waits for its first message has begun statements that it never finishes.
    if answer.response.status == 101 and not (request.messages or answer.response.messages):
        return answer.uncredited()
    return answer


def _judge(
    config: Config, server: Server, response: Response, report: Report | None, echoed: bool
) -> Freshness:
    def doubted(reason: str, state: State) -> Freshness:
        return Freshness((freshness.responder_fault(reason, state),), response.stamp)

    if response.left:
        return doubted("the redirects ended on another server", State.UNKNOWN)
    if response.stamp and not echoed:
        return doubted(
            "the answer was made for an earlier request: a cache replayed it", State.STALE
        )
    stamp = response.stamp or (report.stamp if report else None)
    if stamp or not (server.greeting and server.greeting.stamp):
        return freshness.of_answer(config, server, stamp, report)
    if server.fronted:
        return doubted("something in front of the server answered in its place", State.STALE)
    # The server answered before its middleware could, as it does to a malformed request.
    return freshness.of_server(config, server._replace(greeting=hello(server.url, config.root)))
