"""The candidates that are still to be tried, and which of them comes next.

Candidates are grouped by route, and the cheapest group goes first. A group's cost starts at its
handler's distance from a place that is still wanted, and grows with each try. So an app with
endless links cannot keep the search on one route, and no group is tried without limit.
"""

from __future__ import annotations

import heapq
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import urlencode

from ..change.leads import Handler, Leads
from ..client.response import Response
from ..protocol import Route
from ..system import names
from ..verify import hazards
from ..verify.route_table import FAR, PARAMETER, RouteTable, distance
from .candidate import CSRF_HEADER, Candidate, Keys, Source, with_csrf_token
from .denials import Wants, wanted_by
from .described import Described
from .hints import Hints
from .inputs import Inputs
from .pages import sample_for
from .parameters import Parameters
from .uploads import Uploads

_LIKELY_TRIES, _OTHER_TRIES = 20, 3
# Enough for a write to a route that is two calls from a place, and no more.
_FOR_OTHER_ROUTES = 5.9
_FOR_ANOTHER_METHOD = 2
_LINKED = 5  # routes for which the pages that link to them are looked up
_WAITING = 50  # candidates in one group

_Cost = tuple[float, int, int]


@dataclass
class _Group:
    method: str
    route: Route | None
    waiting: list[tuple[Source, int, Candidate]] = field(default_factory=list)
    tries: float = 0
    worked: str = ""  # a path at which it answered
    has_succeeded: bool = False
    is_not_allowed: bool = False  # the route has answered its method with a 405
    is_settled: bool = False  # a request to it has shown what the edit does there
    # A body in another form is then worth a try. After a 403 too: JSON gets Django's CSRF token.
    refused_a_body: bool = False


@dataclass(frozen=True)
class Materials:
    """What the candidates for a route are made from."""

    leads: Leads
    described: Described
    parameters: Parameters
    hints: Hints
    uploads: Uploads


class Frontier:
    """Those of one login, or with an empty `login` of somebody who is not logged in."""

    def __init__(
        self,
        table: RouteTable,
        materials: Materials,
        reason_not_to_send: Callable[[str, Route | None], str],
        *,
        may_write: bool,
        login: str,
    ) -> None:
        self.parameters, self._materials = materials.parameters, materials
        self.csrf_page = self.csrf_token = ""  # one that has a CSRF token, and what captures it
        self.held_back: dict[str, str] = {}  # the reason, by the request's name
        self._table, self._leads, self._may_write = table, materials.leads, may_write
        self._reason_not_to_send = reason_not_to_send
        self._described, self._login = materials.described, login
        self._groups: dict[tuple[str, object], _Group] = {}
        self._known: set[Candidate] = set()
        self._tried: set[Candidate] = set()
        self._inputs: dict[Route, Inputs] = {}
        self._pages: dict[Route, Collection[Handler]] = {}
        self._locked: set[Route | None] = set()  # they want credentials
        self._order = itertools.count()
        for route in table.routes:
            for method in route.methods or ("GET", "POST"):
                if method == "GET" or (may_write and method not in ("HEAD", "OPTIONS")):
                    self._groups[method, route] = _Group(method, route)

    def add(self, candidate: Candidate) -> None:
        if candidate in self._known or (candidate.writes and not self._may_write):
            return
        self._known.add(candidate)
        group = self._group_of(candidate)
        if found := self._table.find(candidate.method, candidate.path):
            self.parameters.learn_path(*found)
        is_asset = names.suffix(candidate.path.partition("?")[0]) in names.ASSET_SUFFIXES
        is_likely = candidate.source is not Source.LINK or (group.route and group.route.handlers)
        if len(group.waiting) < _WAITING and (is_likely or not is_asset):
            heapq.heappush(group.waiting, (candidate.source, next(self._order), candidate))

    def answered(self, candidate: Candidate, response: Response | None) -> None:
        """None stands for no answer, after which its route is left alone."""
        group = self._group_of(candidate)
        if response is None:
            group.tries += _LIKELY_TRIES
        elif response.status == 404:  # a wrong value says little about the route
            group.tries += 0.5
        elif response.status == 405:  # and no other value would help
            group.is_not_allowed = True
            group.tries += _LIKELY_TRIES / 3
        elif wanted_by(response) in (Wants.LOGIN, Wants.CREDENTIALS):
            group.tries += _LIKELY_TRIES / 3
            self._locked.add(group.route)
        else:
            group.tries += 1
            group.has_succeeded |= response.status < 400
            group.refused_a_body |= response.status >= 400
            group.worked = group.worked or candidate.path.partition("?")[0]

    def settle(self, candidate: Candidate) -> None:
        """Its route, and any under which the same view is mounted again, as for `/v2/`."""
        settled = self._group_of(candidate)
        for group in self._groups.values():
            is_alike = group.method == settled.method and _same_view(group.route, settled.route)
            group.is_settled |= group is settled or is_alike

    def take(self, distances: Mapping[Handler, int], limit: float) -> Candidate | None:
        """The best candidate whose cost is within the limit."""
        costs = self._costs(self._near(distances))
        return self._cheapest((_by_method(*pair, distances) for pair in costs), limit)

    def take_from(self, routes: Collection[Route], limit: float) -> Candidate | None:
        """As `take`, for routes that have been seen to run the function that is wanted."""
        return self._cheapest(self._costs(dict.fromkeys(routes, 0)), limit) if routes else None

    def take_for_another_route(self, distances: Mapping[Handler, int]) -> Candidate | None:
        """One for a route that leads to a place and is not settled, or for a page on the way."""
        near = self._near(distances)
        wanted = [g for g in self._groups.values() if g.route in near and self._is_wanted(g)]
        steps = {group.route: near[group.route] for group in wanted if group.route}
        costs = (
            (cost, group)
            for cost, group in self._costs(steps)
            if group.route not in steps or self._is_wanted(group)
        )
        return self._cheapest(costs, _FOR_OTHER_ROUTES) if steps else None

    def _is_wanted(self, group: _Group) -> bool:
        if group.is_settled or group.tries >= _OTHER_TRIES:
            return False
        if group.method == "GET" or not group.route or group.route.methods:
            return True
        # A view that answers a GET, and looks at no method and no body, treats a POST alike.
        read = self._groups["GET", group.route]
        return not read.has_succeeded or self.inputs_of(group.route).tells_writes

    def _near(self, distances: Mapping[Handler, int]) -> dict[Route, int]:
        steps = {route: distance(route, distances) for route in self._table.routes}
        return {route: count for route, count in steps.items() if count < FAR}

    def _cheapest(self, costs: Iterable[tuple[_Cost, _Group]], limit: float) -> Candidate | None:
        for cost, group in sorted(costs, key=lambda pair: pair[0]):
            if cost[0] > limit:
                break
            for candidate in self._candidates(group, is_likely=cost[1] < FAR):
                if candidate not in self._tried:
                    self._tried.add(candidate)
                    if allowed := self._allowed(candidate):
                        return allowed
        return None

    def has_tried(self, routes: Collection[Route]) -> bool:
        """Whether each of these routes has had a request."""
        return {group.route for group in self._groups.values() if group.tries}.issuperset(routes)

    def untried(self) -> list[str]:
        """The routes and paths that got no request."""
        groups = (group for group in self._groups.values() if not group.tries)
        return [
            group.waiting[0][2].name if group.waiting else f"{group.method} {group.route.pattern}"
            for group in groups
            if group.route
        ] + [g.waiting[0][2].name for g in self._groups.values() if g.waiting and not g.route]

    def _costs(self, near: Mapping[Route, int]) -> Iterator[tuple[_Cost, _Group]]:
        # The list at `/users` has the ids for `/users/{id}`, and a page has the form that posts.
        unlocked = [route for route in near if route not in self._locked]
        unlocked.sort(key=near.__getitem__)
        lacking = filter(self._lacks_a_row, unlocked[::-1])
        lists = {path: near[route] for route in lacking for path in _parents(route.pattern)}
        nearest = unlocked[:_LINKED]
        pages = {handler for route in nearest for handler in self._linking_to(route)}
        wants_a_token = self._may_write and not self.csrf_page
        wants_a_token &= any(route.methods != ("GET",) for route in nearest)
        least = min(near.values(), default=FAR)
        for group in self._groups.values():
            route = group.route
            steps = near.get(route, FAR) if route else FAR
            if group.tries >= (_LIKELY_TRIES if steps < FAR else _OTHER_TRIES):
                continue
            source = group.waiting[0][0] if group.waiting else Source.ROUTE
            cost = steps + group.tries * (0.5 if steps < FAR else 2)
            if group.method != "GET":
                read = self._groups.get(("GET", route))
                only_writes = read is None or read.is_not_allowed
                cost += 1 if group.waiting or (only_writes and steps <= max(least, 1) < FAR) else 3
                cost += 4 * (steps == FAR)
                if steps == least < FAR and read and read.has_succeeded:  # and missed the place
                    cost = min(cost, 1.75 + group.tries)
                if source is Source.EARLIER and steps < FAR:
                    cost = min(cost, steps + group.tries / 4)
            elif source is Source.EARLIER:  # a route that takes any path may have had others
                cost = min(cost, 0.5 + group.tries)
            elif route and not group.tries and route.pattern.rstrip("/") in lists:
                cost = min(cost, max(lists[route.pattern.rstrip("/")] - 0.25, 0.75))
            elif route and not group.has_succeeded and not pages.isdisjoint(route.handlers):
                cost = min(cost, 1.5 + 2 * group.tries)
            elif route and not group.tries and wants_a_token and self._has_a_token(group, route):
                cost = min(cost, 2.9)
            elif not group.tries and source is Source.SERVED:
                cost = min(cost, 3)
            yield (cost, steps, source), group

    def _lacks_a_row(self, route: Route) -> bool:
        """False while a GET of it has values that are still to be tried."""
        read = self._groups.get(("GET", route))
        return read is None or bool(read.tries) or not self.parameters.has_rows_for(route)

    def _has_a_token(self, group: _Group, route: Route) -> bool:
        has_a_path = bool(group.waiting) or "{" not in route.pattern
        return has_a_path and not self._with_tokens.keys().isdisjoint(route.handlers)

    @cached_property
    def _with_tokens(self) -> dict[Handler, int]:
        return self._leads.rendering(rb"csrf_token|hidden_tag\(|\bnonce\b")

    @cached_property
    def _csrf_header(self) -> str:
        """The one that the project's own code reads, if it has its own check."""
        own = self._leads.first_match(rb"""(?i)headers(?:\.get\(|\[)["']([\w-]*[cx]srf[\w-]*)""")
        return own or CSRF_HEADER

    def _linking_to(self, route: Route) -> Collection[Handler]:
        if route.name and route not in self._pages:
            self._pages[route] = self._leads.linking_to(route.name)
        return self._pages.get(route, ())

    def _candidates(self, group: _Group, *, is_likely: bool) -> Iterator[Candidate]:
        while group.waiting and (group.waiting[0][0] <= Source.SERVED or not group.worked):
            yield heapq.heappop(group.waiting)[2]
        route = group.route
        inputs = self.inputs_of(route) if route and is_likely else Inputs()
        if route and group.worked and group.method == "GET":
            own = PARAMETER.findall(route.pattern)
            for query in _queries(inputs, own):
                yield Candidate("GET", f"{group.worked}?{query}")
            for header in _headers(inputs):
                yield Candidate("GET", group.worked, (("headers", header),))
        while group.waiting:
            yield heapq.heappop(group.waiting)[2]
        if route is None or not (is_likely or group.method == "GET"):
            return
        paths = self.parameters.paths(route, inputs.values[:5], may_guess=is_likely)
        token = with_csrf_token(self.csrf_token, self._csrf_header) if self.csrf_page else ()
        # Once a write has found its row, another row would take the same course.
        for path in [group.worked] if group.worked and group.method != "GET" else paths:
            if group.method == "GET":
                yield Candidate("GET", path)
            # Reading the description is slow, and most GETs do without it.
            if is_likely and (group.method != "GET" or not group.has_succeeded):
                for described in self._described.for_path(group.method, path):
                    yield described
                    if token and described.writes and group.refused_a_body:
                        keys = (*token, *described.keys)
                        yield replace(described, keys=keys, page=self.csrf_page)
            if group.method != "GET":
                if group.method == "DELETE":
                    yield Candidate(group.method, path, token, self.csrf_page)
                for body in self._bodies(inputs, in_every_form=group.refused_a_body):
                    yield Candidate(group.method, path, (*token, *body), self.csrf_page)

    def _bodies(self, inputs: Inputs, *, in_every_form: bool) -> Iterator[Keys]:
        """For a route that no form leads to, as when a script sends the request."""
        read = {*dict(inputs.body), *inputs.keys}
        choices = [{name: value} for name, value in inputs.pairs if name in read]
        for changed in (*choices[:1], {}, *choices[1:]):
            fields = [f"{name}={value}" for name, value in (dict(inputs.body) | changed).items()]
            files = [f"{name}=@{self._materials.uploads.path_for(name)}" for name in inputs.files]
            yield tuple(("form" if files else "data_urlencode", f) for f in (*fields, *files))
            if in_every_form:
                keys = {name: sample_for(name) for name in inputs.keys}
                texts = keys | dict(inputs.body) | changed
                document = {k: int(text) if text.isdigit() else text for k, text in texts.items()}
                yield (("data_json", json.dumps(document)),)
        if in_every_form:
            yield (("data_json", "{}"),)

    def inputs_of(self, route: Route) -> Inputs:
        if route not in self._inputs:
            self._inputs[route] = Inputs.of(route, self._leads, self._materials.hints)
        return self._inputs[route]

    def _group_of(self, candidate: Candidate) -> _Group:
        route = self._table.route_of(candidate.method, candidate.path)
        # With no route, or a library's that takes any path, paths that look alike are one group.
        shape = re.sub(r"[^/]*\d[^/]*", "{}", candidate.path.partition("?")[0]).split("/")[:5]
        if route and not route.handlers and "{" in route.pattern:
            route = None
        key = (candidate.method, route or tuple(shape))
        return self._groups.setdefault(key, _Group(candidate.method, route))

    def _allowed(self, candidate: Candidate) -> Candidate | None:
        """The candidate as it is to be sent, or None if it is held back."""
        table, page = self._table, candidate.page
        route = table.route_of(candidate.method, candidate.path)
        reason = self._reason_not_to_send(candidate.path, route)
        if page and not reason:
            reason = self._reason_not_to_send(page, table.route_of("GET", page))
        headers = (text.partition(":")[::2] for key, text in candidate.keys if key == "headers")
        changes_data = hazards.may_change_data(candidate.path, route)
        changes_data |= any(hazards.overrides_method(*header) for header in headers)
        if changes_data and not (reason or self._may_write):
            reason = "it may change data; try --sandbox"
        if reason:
            self.held_back[candidate.name] = reason
            return None
        return replace(candidate, login=self._login, changes_data=changes_data)


def _by_method(cost: _Cost, group: _Group, wanted: Mapping[Handler, int]) -> tuple[_Cost, _Group]:
    """If the way leads through `patch` of a view's class, its other methods come later.

    A GET keeps its turn until one has found a row.
    """
    if group.route is None:
        return cost, group
    files = {path for path, _ in group.route.handlers}
    methods = {m for m in group.route.methods for file in files if (file, m.lower()) in wanted}
    if methods and group.method not in methods and (group.method != "GET" or group.has_succeeded):
        return (cost[0] + _FOR_ANOTHER_METHOD, *cost[1:]), group
    return cost, group


def _same_view(one: Route | None, other: Route | None) -> bool:
    if not (one and other and one.handlers):
        return False
    ends = (each.pattern.rstrip("/").rpartition("/")[2] for each in (one, other))
    return (one.handlers, one.name) == (other.handlers, other.name) and len(set(ends)) == 1


def _parents(pattern: str) -> Iterator[str]:
    parts = pattern.rstrip("/").split("/")
    if "{" in pattern:
        yield from ("/".join(parts[:length]) for length in range(1, len(parts)))


def _queries(inputs: Inputs, in_the_path: Collection[str]) -> Iterator[str]:
    read = [name for name in inputs.query if name not in in_the_path]
    yield from (urlencode({name: value}) for name, value in inputs.pairs if name in read)
    for value in (*inputs.values[:4], "1"):
        yield from (urlencode({name: value}) for name in read[:4])
    if len(read) > 1:
        yield urlencode(dict.fromkeys(read, "1"))


def _headers(inputs: Inputs) -> Iterator[str]:
    """Those that the handler looks at, as it does at htmx's."""
    yield from (f"{name}: {value}" for name, value in inputs.pairs if name in inputs.headers)
    yield from (f"{name}: true" for name in inputs.headers if name.lower().startswith("hx-"))
