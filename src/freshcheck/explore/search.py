"""Tries candidates under canaries, until every place is reached or the time is up."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ..change.leads import Handler, Leads
from ..change.place import Place, PlaceKind
from ..client import origins
from ..client.response import Response
from ..errors import UnreachableError
from ..evidence import rules
from ..evidence.observation import Result
from ..proof.advice import outside_requests
from ..protocol import Mark, Route
from ..stamp import State
from ..verify import exchange, hazards
from ..verify.exchange import Answer
from ..verify.observing import Sighting
from ..verify.route_table import FAR, RouteTable, distance
from ..verify.run import Run
from ..verify.time_limit import TIME_WAS_UP
from .candidate import Candidate
from .described import Described
from .frontier import Frontier
from .pages import Page
from .parameters import Parameters
from .refusals import Refusals, wanted_by
from .sender import NotSentError, Sender

#: Told how many places are reached, how many there are, and which request is next.
Progress = Callable[[int, int, str], None]

# Once every place is reached, only candidates up to these costs are tried, and only so many.
_FOR_MISSED_LINES, _FOR_OTHER_CALLERS, _FURTHER_TRIES = 5, 1, 20
_FINDINGS_OF_A_PLACE, _SUSPECTS_OF_A_PLACE = 4, 12
# While places are missing: the costs of the likely candidates, and of all that lead to a place.
_LIKELY, _NEAR = 3, FAR - 0.1
# Boots are not timed, so they are counted.
_RESTORES = 4
# If more GETs write, that is the app's habit, as with a cache, and the rest share their boots.
_WRITING_READS = 2


@dataclass
class Finding:
    """A request that reached places, or of which only the old code can tell whether it did."""

    candidate: Candidate
    answer: Answer
    seconds: float
    places: list[Place] = field(default_factory=list)
    trimmed: list[Place] = field(default_factory=list)  # functions from which a branch is gone
    suspected: list[Place] = field(default_factory=list)  # declarations that a framework may read
    wrote: bool = False  # although it is a GET

    @property
    def seconds_to_compare(self) -> float:
        """It goes twice to the old code, and once more to the new. The rest is a margin."""
        return 4 * self.seconds

    @property
    def was_turned_away(self) -> bool:
        """After a form, a redirect is a success."""
        lowest = 400 if self.candidate.writes else 300
        return lowest <= self.answer.response.status < 500


class Search:
    def __init__(
        self, run: Run, sender: Sender, places: Sequence[Place], table: RouteTable
    ) -> None:
        self._run, self._sender, self._places, self._table = run, sender, places, table
        leads = Leads(run.config.root)
        self.leads = {place.id: leads.to(place) for place in places}
        self.nearest = {place.id: table.nearest(self.leads[place.id]) for place in places}
        reasons = ((place.id, self._why_out_of_reach(place)) for place in places)
        self.out_of_reach = {key: why for key, why in reasons if why}
        described, parameters = Described(run, sender, table), Parameters(table)
        frontier = partial(Frontier, table, leads, described, parameters, self._reason_not_to_send)
        self.frontier = frontier(may_write=sender.may_write, is_anonymous=False)
        self._anonymous = frontier(may_write=sender.may_write, is_anonymous=True)
        self.static_paths: set[str] = set()  # at which an edited file may be served
        for candidate in () if table.routes else described.plain():
            self.frontier.add(candidate)
        self.findings: list[Finding] = []
        self.refusals = Refusals()
        self.entered: dict[str, str] = {}  # by a place's id, a request that missed its changes
        self.unanswered: dict[str, str] = {}  # the reason, by the request's name
        self.stopped = ""  # why, if places were missing and there were candidates left
        self._marks = run.marks()

    def perform(self, progress: Progress) -> None:
        untouched = self._sender.footprint()
        self._search(progress)
        if self._sender.restores or self._sender.footprint() != untouched:
            self._confirm_reads()

    def _reason_not_to_send(self, target: str, route: Route | None) -> str:
        """Empty if there is none. The real data gets only requests that may reach the edit."""
        if reason := hazards.reason_not_to_send(target, route, self._run.config.avoid):
            return reason
        if self._run.is_sandboxed or target in self.static_paths:
            return ""
        leads = route and any(distance(route, each) < FAR for each in self.leads.values())
        return "" if leads else "only a sandbox tries routes that do not lead to the edit"

    def _confirm_reads(self) -> None:
        """Something has written, and a GET may have. Send each that was found on the starting data.

        That drops one which reached the edit only after another's write, and shows which write.
        """
        sender = self._sender
        reads = [each for each in self.findings if not each.candidate.writes]
        self.findings = [each for each in self.findings if each.candidate.writes]
        sender.has_written, writers = True, 0
        for found in reads:
            sender.start_over()
            with contextlib.suppress(NotSentError, UnreachableError):
                sender.visitor(sender.login_for(found.candidate))
                before = sender.footprint()
                finding = self._send(found.candidate)[1]
                wrote = sender.footprint() != before
                writers += wrote
                if finding and wrote and writers <= _WRITING_READS:
                    finding.candidate = replace(finding.candidate, changes_data=True)
                    sender.has_written = True
                if finding:
                    finding.wrote = wrote
                    self.findings.append(finding)

    def _search(self, progress: Progress) -> None:
        further = _FURTHER_TRIES
        while further and self._run.seen.state is not State.STALE:
            missing = [place for place in self._places if self._is_missing(place)]
            candidate = self._next(missing) if missing else self._next_further()
            if candidate is None:
                return
            reason = ""
            if self._sender.limit.left <= self._time_to_compare(is_missing=bool(missing)):
                reason = TIME_WAS_UP
            elif self._sender.restores >= _RESTORES:
                reason = f"one run restores the sandbox only {_RESTORES} times to search"
            if reason:
                if missing:
                    self.stopped = self.unanswered[candidate.name] = reason
                return
            further -= not missing
            progress(len(self._places) - len(missing), len(self._places), candidate.name)
            self._try(candidate)

    def _time_to_compare(self, *, is_missing: bool) -> float:
        """What the search leaves over. While a place is missing, it keeps half for itself."""
        whole = self._sender.limit.seconds
        needed = sum(finding.seconds_to_compare for finding in self.findings)
        return max(min(needed, whole / 2) if is_missing else needed, whole / 6)

    def _findings_of(self, place: Place) -> list[Finding]:
        return [finding for finding in self.findings if place in finding.places]

    def _suspects_of(self, place: Place) -> list[tuple[Route | None, int]]:
        """The route and the status of each request that may have used it unseen."""
        findings = (each for each in self.findings if place in each.suspected)
        return [(self._route_of(each.candidate), each.answer.response.status) for each in findings]

    def _route_of(self, candidate: Candidate) -> Route | None:
        return self._table.route_of(candidate.method, candidate.path)

    def _is_missing(self, place: Place) -> bool:
        """Where no canary can fire, the search can find no more than a route that answers."""
        if self._findings_of(place):
            return False
        suspects = self._suspects_of(place)
        answered = {route for route, status in suspects if not 300 <= status < 500}
        return answered.isdisjoint(self.nearest[place.id]) or self.has_users(place)

    def has_users(self, place: Place) -> bool:
        """Whether a function of the project uses it, so that a canary can show its use."""
        return bool(place.uses)

    def _next(self, missing: Sequence[Place]) -> Candidate | None:
        hopeful = [place for place in missing if self._is_hopeful(place)]
        # No other route leads to a view, however alike the names in the source are.
        distances = self._distances(missing, within=0)
        distances = self._distances([p for p in missing if not self._is_locked_view(p)]) | distances
        return (
            self.frontier.take(distances, _LIKELY)
            or self._next_anonymous(missing)
            or self.frontier.take(distances, math.inf if hopeful else _NEAR)
        )

    def _is_hopeful(self, place: Place) -> bool:
        """Whether it is worth trying routes that are not known to lead to it."""
        is_locked = self.refusals.are_locked(self.nearest[place.id])
        return not (is_locked or place.id in self.out_of_reach)

    def _is_locked_view(self, place: Place) -> bool:
        routes = self.nearest[place.id]
        return self.refusals.are_locked(routes) and not distance(routes[0], self.leads[place.id])

    def _why_out_of_reach(self, place: Place) -> str:
        """Empty if a request may be seen to reach it. Otherwise what to do instead."""
        if self.nearest[place.id]:
            return ""
        if place.runs and (step := outside_requests(self._run.config.root, place.path, place.line)):
            return step[0].lower() + step[1:].rstrip(".")
        is_declared = place.kind is PlaceKind.DECLARATION and not place.canaries
        if is_declared and not self.has_users(place):
            return "no function uses it: probe any path with --changed or --unchanged"
        return ""

    def _next_anonymous(self, missing: Sequence[Place]) -> Candidate | None:
        """A route that turned the user away may be for visitors who are not logged in."""
        handlers = {
            handler: 0
            for place in missing
            for route in self.refusals.for_strangers.intersection(self.nearest[place.id])
            for handler in route.handlers
            if handler in self.leads[place.id]
        }
        return self._anonymous.take(handlers, _NEAR) if handlers and self._sender.login else None

    def _next_further(self) -> Candidate | None:
        """Every place is reached. This is for changed lines that have not run, or other callers."""
        partly = [place for place in self._places if not self._is_complete(place)]
        if partly and (found := self.frontier.take(self._distances(partly), _FOR_MISSED_LINES)):
            return found
        if self._sender.has_written:
            return None
        distances = dict.fromkeys(self._distances(self._places, within=2), 1)
        return self.frontier.take(distances, _FOR_OTHER_CALLERS)

    def _distances(self, places: Sequence[Place], within: float = math.inf) -> dict[Handler, int]:
        pairs = (pair for place in places for pair in self.leads[place.id].items())
        return dict(sorted((p for p in pairs if p[1] <= within), key=lambda pair: -pair[1]))

    def _is_complete(self, place: Place) -> bool:
        """All its changed lines have run, and not only on the way to a 404."""
        findings = self._findings_of(place)
        fired = {mark for finding in findings for mark in finding.answer.fired}
        has_run = not place.runs or all(canary.mark in fired for canary in place.canaries)
        return has_run and not all(finding.was_turned_away for finding in findings)

    def _try(self, candidate: Candidate) -> None:
        sender = self._sender
        frontier = self._anonymous if candidate.is_anonymous else self.frontier
        was_clean = not sender.has_written
        try:
            answer, finding = self._send(candidate)
            if finding and not was_clean:  # a probe will not have the earlier writes
                sender.start_over()
                answer, finding = self._send(candidate)
        except NotSentError:
            frontier.answered(candidate, Response(404))
            if not was_clean:  # an earlier form may have removed the page
                sender.start_over()
                self._try(candidate)
            return
        except UnreachableError as error:
            self.unanswered[candidate.name] = str(error)
            frontier.answered(candidate, None)
            return
        frontier.answered(candidate, answer.response)
        route = self._route_of(candidate)
        if route and not candidate.is_anonymous:
            self.refusals.note(candidate, route, answer.response)
        if not candidate.writes and answer.response.status < 400:
            self._learn(frontier, candidate, answer.response)
        if finding:
            self.findings.append(finding)

    def _send(self, candidate: Candidate) -> tuple[Answer, Finding | None]:
        """There is no finding if it adds nothing to those that there are."""
        left = self._sender.limit.left
        answer = self._sender.send(candidate, self._marks)
        finding = Finding(candidate, answer, left - self._sender.limit.left)
        sighting = Sighting(self._run.change)
        sighting.add_answer(answer, status_expected=False)
        seen = sighting.observation(candidate.name, "", Result.PASSED)
        seen = replace(seen, expects_errors=True)
        for place in self._places:
            if rules.reached(place, seen) or (answer.crashes and rules.is_to_blame(place, seen)):
                finding.places.append(place)
            elif rules.entered(place, seen):
                if not wanted_by(answer.response):
                    self.entered.setdefault(place.id, candidate.name)
                earlier = sum(place in each.trimmed for each in self.findings)
                if rules.deleted_branches([place], seen) and earlier < 3 * _FINDINGS_OF_A_PLACE:
                    finding.trimmed.append(place)
            elif rules.loaded(place, seen) and self._is_a_new_suspect(finding, place):
                finding.suspected.append(place)
        is_news = any(self._is_news(finding, place) for place in finding.places)
        is_news |= bool(finding.trimmed or finding.suspected) and not candidate.writes
        return answer, finding if is_news else None

    def _is_a_new_suspect(self, finding: Finding, place: Place) -> bool:
        """Whether its route leads to a declaration that a framework may read, as `paginate_by`."""
        if place.kind is not PlaceKind.DECLARATION:
            return False
        route, earlier = self._route_of(finding.candidate), self._suspects_of(place)
        if finding.candidate.writes or not route or distance(route, self.leads[place.id]) >= FAR:
            return False
        is_new = (route, finding.answer.response.status) not in earlier
        return is_new and len(earlier) < _SUSPECTS_OF_A_PLACE

    def _is_news(self, finding: Finding, place: Place) -> bool:
        earlier = [each.answer for each in self._findings_of(place)]
        fired: set[Mark] = {mark for answer in earlier for mark in answer.fired}
        if any(c.mark in finding.answer.fired - fired for c in place.canaries):
            return True
        kind = finding.answer.response.status // 100
        if all(answer.response.status // 100 != kind for answer in earlier):
            return True
        # Each write takes several boots to compare.
        return len(earlier) < _FINDINGS_OF_A_PLACE and not finding.candidate.writes

    def _learn(self, frontier: Frontier, candidate: Candidate, response: Response) -> None:
        server = self._run.server
        host = dict(exchange.host_header(self._run.config, server)).get("Host")
        page = Page(candidate.path, response, server.url, origins.of(server.url, host))
        for offered in (*page.links(), *page.forms()):
            frontier.add(offered)
        if page.has_csrf_token:
            frontier.csrf_page = frontier.csrf_page or candidate.path
        if page.is_readable and response.is_json:
            route = self._table.route_of("GET", candidate.path)
            pattern = route.pattern if route else candidate.path.partition("?")[0]
            frontier.parameters.learn_answer(pattern, response.json)
