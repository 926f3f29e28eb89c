"""Tries candidates under canaries: for each place, for every route that leads to one, and then
each request that it has found with the other logins."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ..change.leads import Handler, Leads
from ..change.place import Place, PlaceKind
from ..client import origins
from ..client.response import Response
from ..errors import UnreachableError
from ..evidence import rules
from ..evidence.observation import Observation, Result
from ..proof.advice import outside_requests
from ..protocol import BY_A_FRAMEWORK, Mark, Route
from ..stamp import State
from ..verify import exchange, hazards
from ..verify.exchange import Answer
from ..verify.observing import Sighting
from ..verify.route_table import FAR, RouteTable, distance
from ..verify.run import Run
from ..verify.time_limit import TIME_WAS_UP
from . import other_logins
from .assets import Assets
from .candidate import Candidate, Source
from .denials import Denials, wanted_by
from .described import Described
from .finding import Finding, caught_in
from .frontier import Frontier, Materials
from .hints import Hints
from .pages import Page
from .parameters import Parameters
from .sender import BrokenByRefusalError, NotSentError, Sender, has_deleted, has_written
from .uploads import Uploads
from .wanted import Wanted

#: Told how many places are reached, how many there are, and which request is next.
Progress = Callable[[int, int, str], None]
# Gives a request as its form sends it, without the page that has the form.
_Direct = Callable[[Candidate], Candidate]

NOT_READ = "no request was seen to read it; probe what depends on it, or waive it"

# Once a place is reached, this many more requests go to its missed lines and to other routes.
_FOR_MISSED_LINES, _TRIES_FOR_LINES, _TRIES_FOR_ROUTES = 5, 20, 100
_FINDINGS_OF_A_ROUTE, _SUSPECTS_OF_A_PLACE, _TRIMMED_OF_A_PLACE = 2, 8, 12
_ENTERING = 2  # routes that get other inputs first, having run a function but not all its changes
# While places are missing: the costs of the likely candidates, and of all that lead to a place.
_LIKELY, _NEAR = 3, FAR - 0.1
# Boots are not timed, so they are counted: for the search, and as many for the other logins.
_RESTORES = 6
_OUT_OF_RESTORES = f"one run restores the sandbox only {_RESTORES} times for that"
# If more GETs delete, that is the app's habit, as with a cache, and the rest share their boots.
_DELETING_READS = 2


class Search:
    def __init__(
        self, run: Run, sender: Sender, places: Sequence[Place], wanted: Wanted, table: RouteTable
    ) -> None:
        self.wanted = wanted
        self._run, self._sender, self._places, self._table = run, sender, places, table
        leads = Leads(run.config.root)
        self.leads = {place.id: leads.to(place) for place in places}
        # Asked before each request, mostly about the same places.
        self._merged_leads = functools.lru_cache(maxsize=8)(self._merge_leads)
        self.nearest = {place.id: table.nearest(self.leads[place.id]) for place in places}
        reasons = ((place.id, self._why_out_of_reach(place)) for place in places)
        self.out_of_reach = {key: why for key, why in reasons if why}
        described, parameters = Described(run, sender, table), Parameters(table)
        self.hints = Hints.of(run.invocation.root, places, leads)
        self._uploads = Uploads(run.invocation.root, run.invocation.folder)
        materials = Materials(leads, described, parameters, self.hints, self._uploads)
        frontier = partial(Frontier, table, materials, self._reason_not_to_send)
        self._frontiers = {
            name: frontier(may_write=sender.may_write, login=name) for name in sender.logins
        }
        self.frontier = self._frontiers[sender.main]
        self.assets = Assets(places)
        for candidate in () if table.routes else described.plain():
            self.frontier.add(candidate)
        self.findings: list[Finding] = []
        self.denials = Denials()
        self.entered: dict[str, Candidate] = {}  # by a place's id, one that missed its changes
        self.unanswered: dict[str, str] = {}  # the reason, by the request's name
        self.stopped = ""  # why, if places were missing and there were candidates left
        self.cut_short: dict[str, str] = {}  # why the wider search did not go on, by its next step
        self._tries_for_lines, self._tries_for_routes = _TRIES_FOR_LINES, _TRIES_FOR_ROUTES
        self._marks = run.marks()
        self._entering: dict[str, list[Route]] = {}  # by a place's id, the first routes that ran it

    def perform(self, progress: Progress) -> None:
        untouched = self._sender.footprint()
        self._search(progress)
        if self._sender.restores or self._sender.footprint() != untouched:
            self._confirm_reads()
        self._try_other_users(progress)

    @property
    def reached(self) -> int:
        """How many places are known to be reached."""
        return sum(1 for place in self._places if self._findings_of(place))

    def _reason_not_to_send(self, target: str, route: Route | None) -> str:
        """Empty if there is none. The real data gets only requests that may reach the edit."""
        if reason := hazards.reason_not_to_send(target, route, self._run.config.avoid):
            return reason
        if self._run.is_sandboxed or target in self.assets.paths:
            return ""
        leads = route and any(distance(route, each) < FAR for each in self.leads.values())
        return "" if leads else "only a sandbox tries routes that do not lead to the edit"

    def _confirm_reads(self) -> None:
        """Something has written, and a GET may have. Send those that were found once more.

        They start from the starting data, in the order in which the old code will get them. So
        what an app sets up on first use, the same request sets up on both sides. One that reached
        the edit only after another's write is dropped.
        """
        sender = self._sender
        reads = [each for each in self.findings if not each.candidate.writes]
        self.findings = [each for each in self.findings if each.candidate.writes]
        sender.has_written, deleting = True, 0
        for found in reads:
            sender.start_over()
            with contextlib.suppress(NotSentError, UnreachableError):
                sender.visitor(found.candidate.login)
                before = sender.footprint()
                finding = self._send(found.candidate)[1]
                if finding is None:
                    continue
                finding.wrote = sender.footprint() != before
                self.findings.append(finding)
                deleting += has_deleted(finding.answer)
                if has_deleted(finding.answer) and deleting <= _DELETING_READS:
                    finding.candidate = replace(finding.candidate, changes_data=True)
                    sender.has_written = True

    def _try_other_users(self, progress: Progress) -> None:
        """Send what was found with the other logins, and for another user's row.

        Reads go first, since they take no boot, and what was turned away goes last.
        """
        sender, restores = self._sender, self._sender.restores
        originals: dict[object, Finding] = {}  # one for each way in which a route has answered
        for each in (each for each in self.findings if not (each.crashed or each.was_refused)):
            route = self._route_of(each.candidate) or each.candidate.path
            originals.setdefault((each.candidate.method, route, _course(each)), each)
        direct = functools.cache(partial(other_logins.without_its_page, sender))
        waiting = sorted(originals.values(), key=lambda f: (f.was_turned_away, f.candidate.writes))
        for original in waiting:
            tries: list[Callable[[Finding, _Direct], None]] = []
            tries += [partial(self._try_as, name) for name in sorted(sender.logins, key=bool)]
            if not (original.was_turned_away or original.candidate.is_anonymous(sender.shared)):
                tries.append(self._try_other_rows)
            for attempt in tries:
                if reason := self._reason_to_stop(restores, self._time_to_compare()):
                    self.cut_short[f"{original.candidate.name} for other users"] = reason
                    break
                progress(self.reached, len(self._places), original.candidate.name)
                with contextlib.suppress(NotSentError, UnreachableError):
                    attempt(original, direct)

    def _try_as(self, login: str, original: Finding, direct: _Direct) -> None:
        sender, candidate = self._sender, original.candidate
        if other_logins.sent_as(sender, candidate, login) in (f.candidate for f in self.findings):
            return
        sender.start_over()
        finding = self._observe(other_logins.sent_as(sender, direct(candidate), login))
        finding.original, finding.wrote = original, original.wrote
        finding.suspected = list(original.suspected)
        self.findings.append(finding)

    def _try_other_rows(self, original: Finding, direct: _Direct) -> None:
        """Keep the first that is let in. If the old code refuses it, an owner check is gone."""
        sender, candidate = self._sender, original.candidate
        known = {each.candidate.name for each in self.findings if each.original is None}
        route = self._route_of(candidate)
        for path in self.frontier.parameters.for_other_rows(candidate.method, candidate.path):
            if f"{candidate.method} {path}" in known or self._reason_not_to_send(path, route):
                continue
            sender.start_over()
            other = replace(direct(candidate), path=path)
            if any(key == "submit" for key, _ in other.keys):  # its page decides where it goes
                return
            finding = self._observe(other)
            if not finding.was_turned_away:
                finding.original, finding.wrote = original, original.wrote
                self.findings.append(finding)
                return

    def _reason_to_stop(self, earlier_restores: int, seconds_to_keep: float) -> str:
        sender = self._sender
        if sender.limit.left <= seconds_to_keep:
            return TIME_WAS_UP
        return _OUT_OF_RESTORES if sender.restores - earlier_restores >= _RESTORES else ""

    def _search(self, progress: Progress) -> None:
        for turn in itertools.count():
            if self._run.seen.state is State.STALE:
                return
            missing = [place for place in self._places if self._is_missing(place)]
            # A place that is hard to reach takes turns with the rest, or it could use all the time.
            candidate = (
                self._next_near(missing, _NEAR if turn % 2 else _LIKELY)
                or self._next_further()
                or self._next_near(missing, _NEAR)
                or self._next_far(missing)
            )
            if candidate is None:
                return
            # While a place is missing, the search keeps two thirds of the time for itself.
            most = self._sender.limit.seconds / 3 if missing else math.inf
            reason = self._reason_to_stop(0, min(self._time_for_the_rest(), most))
            if reason and missing:
                self.stopped = self.unanswered[candidate.name] = reason
            if reason:
                self.cut_short.setdefault("further routes that may lead to the edit", reason)
                return
            progress(self.reached, len(self._places), candidate.name)
            self._try(candidate)

    def _time_to_compare(self) -> float:
        needed = sum(finding.seconds_to_compare for finding in self.findings)
        return max(needed, self._sender.limit.seconds / 6)

    def _time_for_the_rest(self) -> float:
        """To compare the findings, and to send each with the other logins and compare those."""
        others = len(self._sender.logins)  # one stands for another row
        return self._time_to_compare() + sum(3 * others * each.seconds for each in self.findings)

    def _findings_of(self, place: Place) -> list[Finding]:
        return [finding for finding in self.findings if place in finding.places]

    def closest_to(self, place: Place) -> Candidate | None:
        """A request that ran the place's function, whichever of its lines."""
        found = (each.candidate for each in self._findings_of(place) if each.original is None)
        return next(found, self.entered.get(place.id))

    def _suspects_of(self, place: Place) -> list[tuple[Route | None, int]]:
        """The route and the status of each request that may have used it unseen."""
        findings = (each for each in self.findings if place in each.suspected)
        return [(self._route_of(each.candidate), each.answer.response.status) for each in findings]

    def _route_of(self, candidate: Candidate) -> Route | None:
        return self._table.route_of(candidate.method, candidate.path)

    def _is_missing(self, place: Place) -> bool:
        """Where no canary can fire, the search can find no more than a route that answers."""
        if self._findings_of(place) or place not in self.wanted:
            return False
        suspects = self._suspects_of(place)
        answered = {route for route, status in suspects if not 300 <= status < 500}
        return answered.isdisjoint(self.nearest[place.id] or answered) or self.has_users(place)

    def has_users(self, place: Place) -> bool:
        """Whether a function of the project uses it, so that a canary can show its use."""
        is_declared = place.kind is PlaceKind.DECLARATION
        return is_declared and any(mark.node not in BY_A_FRAMEWORK for mark in place.uses)

    def _next_near(self, missing: Sequence[Place], limit: float) -> Candidate | None:
        if not missing:
            return None
        distances = self._distances_to_missing(missing)
        return (
            self.frontier.take_from(self._routes_into(missing), _LIKELY)
            or self.frontier.take(distances, _LIKELY)
            or self._next_for_another_login(missing)
            or self.frontier.take(distances, limit)
        )

    def _routes_into(self, places: Sequence[Place]) -> list[Route]:
        return [route for place in places for route in self._entering.get(place.id, ())]

    def _next_far(self, missing: Sequence[Place]) -> Candidate | None:
        if not any(map(self._is_hopeful, missing)):
            return None
        return self.frontier.take(self._distances_to_missing(missing), math.inf)

    def _distances_to_missing(self, missing: Sequence[Place]) -> dict[Handler, int]:
        # No other route leads to a view, however alike the names in the source are.
        unlocked = [place for place in missing if not self._is_locked_view(place)]
        return self._distances(unlocked) | self._distances(missing, within=0)

    def _is_hopeful(self, place: Place) -> bool:
        """Whether it is worth trying routes that are not known to lead to it."""
        is_locked = self.denials.are_locked(self.nearest[place.id])
        return not (is_locked or place.id in self.out_of_reach or place.id in self._entering)

    def _is_locked_view(self, place: Place) -> bool:
        routes = self.nearest[place.id]
        return self.denials.are_locked(routes) and not distance(routes[0], self.leads[place.id])

    def _why_out_of_reach(self, place: Place) -> str:
        """Empty if a request may be seen to reach it. Otherwise what to do instead."""
        if self.nearest[place.id]:
            return ""
        if place.runs and (step := outside_requests(self._run.config.root, place.path, place.line)):
            return step[0].lower() + step[1:].rstrip(".")
        is_declared = place.kind is PlaceKind.DECLARATION and not place.canaries
        if is_declared and not place.uses:
            return NOT_READ
        return ""

    def _next_for_another_login(self, missing: Sequence[Place]) -> Candidate | None:
        """A route that turned the user away may be for another, or for those with no login."""
        handlers = {
            handler: 0
            for place in missing
            for route in self.denials.for_strangers.intersection(self.nearest[place.id])
            for handler in route.handlers
            if handler in self.leads[place.id]
        }
        for frontier in self._frontiers.values() if handlers else ():
            if frontier is not self.frontier and (found := frontier.take(handlers, _NEAR)):
                return found
        return None

    def _next_further(self) -> Candidate | None:
        """For the changed lines that have not run in a reached place, or for another route."""
        reached = [place for place in self._places if self._findings_of(place)]
        partly = [place for place in reached if not self._is_complete(place)]
        if partly and self._tries_for_lines:
            self._tries_for_lines -= 1
            found = self.frontier.take_from(self._routes_into(partly), _LIKELY)
            if found := found or self.frontier.take(self._distances(partly), _FOR_MISSED_LINES):
                return found
        found = self.frontier.take_for_another_route(self._distances(self._places))
        if found and not self._tries_for_routes:
            why = f"one run tries only {_TRIES_FOR_ROUTES} requests for them"
            self.cut_short["further routes that may lead to the edit"] = why
            return None
        self._tries_for_routes -= found is not None
        return found

    def _distances(self, places: Sequence[Place], within: float = math.inf) -> dict[Handler, int]:
        """Each handler that leads to one of the places, with its fewest calls to one."""
        return self._merged_leads(tuple(place.id for place in places), within)

    def _merge_leads(self, ids: tuple[str, ...], within: float) -> dict[Handler, int]:
        pairs = (pair for each in ids for pair in self.leads[each].items())
        return dict(sorted((p for p in pairs if p[1] <= within), key=lambda pair: -pair[1]))

    def _is_complete(self, place: Place) -> bool:
        """All its changed lines have run, and not only on the way to a 404."""
        findings = self._findings_of(place)
        fired = {mark for finding in findings for mark in finding.answer.fired}
        has_run = fired >= self.wanted.marks(place)
        return has_run and not all(finding.was_turned_away for finding in findings)

    def _try(self, candidate: Candidate) -> None:
        sender = self._sender
        frontier = self._frontiers[candidate.login]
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
        if finding:
            self.findings.append(finding)
        if finding and finding.was_refused:
            frontier.answered(candidate, None)
            return
        frontier.answered(candidate, answer.response)
        route = self._route_of(candidate)
        if route and frontier is self.frontier:
            self.denials.note(candidate, route, answer.response)
        # After a write, an answer may link to a row that the starting data does not have.
        if not (candidate.writes and sender.has_written) and answer.response.status < 400:
            self._learn(frontier, candidate, answer.response)
        if finding and _shows_the_route(finding):
            frontier.settle(candidate)

    def _send(self, candidate: Candidate) -> tuple[Answer, Finding | None]:
        """There is no finding if it adds nothing to those that there are."""
        finding = self._observe(candidate)
        return finding.answer, finding if self._is_news(finding) else None

    def _observe(self, candidate: Candidate) -> Finding:
        left = self._sender.limit.left
        try:
            answer = self._sender.send(candidate, self._marks)
        except BrokenByRefusalError as error:
            self.unanswered[candidate.name] = str(error)
            return Finding(
                candidate, error.answer, left - self._sender.limit.left, was_refused=True
            )
        finding = Finding(candidate, answer, left - self._sender.limit.left)
        sighting = Sighting(self._run.change)
        sighting.add_answer(answer, status_expected=False)
        seen = sighting.observation(candidate.name, "", Result.PASSED)
        seen = replace(seen, expects_errors=True)
        route = self._route_of(candidate)
        has_found_its_row = answer.response.status != 404 and not wanted_by(answer.response)
        for place in self._places:
            # Any request would do for such a place, so it goes with the first that succeeds.
            if place.is_used_by_loading:
                if finding.was_turned_away or self._has_another(finding, place):
                    continue
            if route and rules.entered(place, seen) and has_found_its_row:
                routes = self._entering.get(place.id, [])
                self._entering[place.id] = [*dict.fromkeys((*routes, route))][:_ENTERING]
            is_to_blame = answer.crashes and rules.is_to_blame(place, seen)
            if _is_reached(place, seen) or is_to_blame or caught_in(place, answer):
                finding.places.append(place)
            elif rules.entered(place, seen):
                if has_found_its_row:
                    self.entered[place.id] = candidate
                elif not wanted_by(answer.response):
                    self.entered.setdefault(place.id, candidate)
                earlier = [each for each in self.findings if place in each.trimmed]
                is_new = has_found_its_row or not any(each.was_turned_away for each in earlier)
                has_room = is_new and len(earlier) < _TRIMMED_OF_A_PLACE
                if has_room and rules.deleted_branches([place], seen):
                    finding.trimmed.append(place)
            elif rules.loaded(place, seen) and self._is_a_new_suspect(finding, place, seen):
                finding.suspected.append(place)
        return finding

    def _has_another(self, finding: Finding, place: Place) -> bool:
        return any(each.candidate != finding.candidate for each in self._findings_of(place))

    def _is_a_new_suspect(self, finding: Finding, place: Place, seen: Observation) -> bool:
        """Whether it may depend on a file that was read at boot, or on a declaration that a
        framework reads, as `paginate_by`."""
        route, earlier = self._route_of(finding.candidate), self._suspects_of(place)
        leads = route and distance(route, self.leads[place.id]) < FAR
        may_depend = rules.is_near(place, seen) or (leads and place.kind is PlaceKind.DECLARATION)
        if finding.candidate.writes or not may_depend:
            return False
        is_new = (route, finding.answer.response.status) not in earlier
        return is_new and len(earlier) < _SUSPECTS_OF_A_PLACE

    def _is_news(self, finding: Finding) -> bool:
        candidate, route = finding.candidate, self._route_of(finding.candidate)
        alike = [
            each
            for each in self.findings
            if (each.candidate.method, self._route_of(each.candidate)) == (candidate.method, route)
        ]
        # A caller that the edit broke may crash before it gets to any changed line.
        if finding.crashed and not any(each.crashed for each in alike):
            return True
        if finding.was_refused:
            leads = route and any(distance(route, each) < FAR for each in self.leads.values())
            return bool(leads or finding.answer.fired) and not alike
        if finding.trimmed or finding.suspected:
            if not candidate.writes or not any(has_written(each.answer) for each in alike):
                return True
        return any(self._adds_to(place, finding, alike) for place in finding.places)

    def _adds_to(self, place: Place, finding: Finding, alike: Sequence[Finding]) -> bool:
        """`alike` are the findings of the same route and method."""
        everywhere = self._findings_of(place)
        fired: set[Mark] = {mark for each in everywhere for mark in each.answer.fired}
        if not everywhere or any(c.mark in finding.answer.fired - fired for c in place.canaries):
            return True
        earlier = [each for each in alike if place in each.places]
        if all(_course(each) != _course(finding) for each in earlier):
            return True
        # Each write takes boots to compare.
        return len(earlier) < _FINDINGS_OF_A_ROUTE and not finding.candidate.writes

    def _learn(self, frontier: Frontier, candidate: Candidate, response: Response) -> None:
        server = self._run.server
        host = dict(exchange.host_header(self._run.config, server)).get("Host")
        page = Page(candidate.path, response, server.url, origins.of(server.url, host))
        for link in page.links():
            is_wanted = self.assets.may_serve_one(link.path)
            frontier.add(replace(link, source=Source.EARLIER) if is_wanted else link)
        if candidate.writes:  # a GET of its path need not have the same forms
            return
        for imported in self.assets.imported_by(response):
            frontier.add(imported)
        uploads = self._uploads if self._sender.may_write else None
        for offered in (*page.forms(self.hints, uploads), *page.htmx_requests()):
            frontier.add(offered)
        if not frontier.csrf_page and page.csrf_token:
            frontier.csrf_page, frontier.csrf_token = candidate.path, page.csrf_token
        if page.is_readable and response.is_json:
            route = self._table.route_of("GET", candidate.path)
            pattern = route.pattern if route else candidate.path.partition("?")[0]
            frontier.parameters.learn_answer(pattern, response.json)


def _is_reached(place: Place, seen: Observation) -> bool:
    """To run beside the code that read a file at boot is not yet to depend on that file."""
    is_only_near = place.kind is PlaceKind.FILE and not rules.used(place, seen)
    return rules.reached(place, seen) and not is_only_near


def _course(finding: Finding) -> tuple[int, bool]:
    return finding.answer.response.status // 100, has_written(finding.answer)


def _shows_the_route(finding: Finding) -> bool:
    """Whether it ran the edit in earnest. A write that changed nothing may have been invalid."""
    if finding.crashed:
        return True
    if finding.was_turned_away or not (finding.places or finding.trimmed or finding.suspected):
        return False
    effects = finding.answer.response.effects
    if finding.candidate.writes and effects and effects.queries:
        return effects.has_written
    return True
