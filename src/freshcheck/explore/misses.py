"""Why the search did not reach a place, and what to try next."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from ..change.place import Place, PlaceKind
from ..redaction import is_secret
from ..verify.route_table import METHODS, RouteTable
from ..verify.run import Run
from ..verify.time_limit import TIME_WAS_UP
from .comparing import Compared
from .denials import Denial, Wants
from .orders import with_more_time
from .search import NOT_READ, Search
from .sender import Sender

_SANDBOX = "try --sandbox"
_MORE_TIME = "its routes were not tried in time; try a longer --timeout"


@dataclass(frozen=True)
class Misses:
    run: Run
    search: Search
    table: RouteTable
    sender: Sender
    compared: Sequence[Compared]

    @property
    def has_login(self) -> bool:
        return bool(self.sender.main)

    def routes(self, place: Place) -> tuple[str, ...]:
        nearest = self.search.nearest[place.id][:3]
        return tuple(f"{'|'.join(route.methods)} {route.pattern}".strip() for route in nearest)

    def advice(self, place: Place) -> str:
        search, routes = self.search, self.search.nearest[place.id]
        if place.id in search.out_of_reach:
            return search.out_of_reach[place.id]
        denial, entered = search.denials.of(routes), search.entered.get(place.id)
        if denial and not (self.has_login and entered):
            return f"{denial.request} was refused; try {self._flag_for(denial) or 'another login'}"
        may_write = any(set(each.methods) - {"GET", "HEAD"} or not each.methods for each in routes)
        sandbox = _SANDBOX if may_write and not self.sender.may_write else ""
        if (read := self._read_alike(place)) and not search.has_users(place):
            return f"{read} answers as it did; probe what depends on it, or waive it"
        if entered:
            return "; ".join(
                filter(None, (f"{entered.name} runs it, but not its changed lines", sandbox))
            )
        for name, why in (search.frontier.held_back | search.unanswered).items():
            if why != TIME_WAS_UP and self.table.route_of(*name.split(" ", 1)) in routes:
                return why.rstrip(".")
        if error := search.denials.error_of(routes):
            return "; ".join(filter(None, (error, sandbox)))
        if not routes and place.kind is PlaceKind.DECLARATION:
            return NOT_READ
        if not routes:
            return "no route is known to lead to it"
        if not search.stopped or search.frontier.has_tried(routes):
            return sandbox or "the requests that were tried do not run it"
        if search.stopped == TIME_WAS_UP:
            return sandbox or _MORE_TIME
        return "run the probes above, then `diff` again"

    def next_step(self, place: Place, flags: Sequence[str]) -> str:
        """`flags` are those that this run was given."""
        step = self.way_further(place, flags)
        return step or f"Probe {place.where} with a request of your own."

    def way_further(self, place: Place, flags: Sequence[str]) -> str:
        """What would let another search get further. Empty if nothing is known to."""
        if self.sender.refused_step:
            return self.sender.refused_step
        denial = self.search.denials.of(self.search.nearest[place.id])
        is_behind_it = not (self.has_login and place.id in self.search.entered)
        if denial and is_behind_it and (flag := self._flag_for(denial)):
            if not (flag.startswith("-H") and self.sender.shared):
                command = " ".join(("freshcheck diff", flag, *map(shlex.quote, flags)))
                return f"Run `{command}`: {denial.request} was refused."
        if self.advice(place).endswith(_SANDBOX):
            kept = (flag for flag in flags if flag != "--no-sandbox")
            command = shlex.join(("freshcheck", "diff", *kept, "--sandbox"))
            return f"Run `{command}` to send writes too."
        if self.advice(place) == _MORE_TIME:
            longer = with_more_time(flags, self.run.session.options.timeout)
            return f"Run `{shlex.join(('freshcheck', 'diff', *longer))}`, to get that far."
        return ""

    def request_to_fill_in(self, place: Place) -> str:
        """The arguments of a probe for the nearest route. Empty if none leads to the place."""
        for route in self.search.nearest[place.id][:1]:
            words, method = [route.pattern], place.name.rpartition(".")[2].upper()
            if method not in (route.methods or METHODS):  # as a view's class names its own
                method = "GET" if "GET" in (route.methods or METHODS) else route.methods[0]
            if method != "GET":
                words += ["-X", method, "--sandbox"]
            return shlex.join(words + ["--as", self.sender.main] * self.has_login)
        return ""

    def _read_alike(self, place: Place) -> str:
        """A request that may use the declaration, and that the old code answers alike."""
        suspects = (each for each in self.compared if place in each.finding.suspected)
        alike = (each for each in suspects if each.before and not each.differences)
        return next((c.finding.candidate.name for c in alike if c.after[0].status < 300), "")

    def _flag_for(self, denial: Denial) -> str:
        """The one that is likely to get the request in. Empty if it takes another login."""
        declared = next(iter(self.run.config.logins or ()), "")
        if declared and not self.has_login:
            return f"--as {shlex.quote(declared)}"
        read = self.search.frontier.inputs_of(denial.route).headers
        header = next((name for name in read if is_secret(name, "x1")), "")
        if header and denial.wants is not Wants.LOGIN:
            return f"-H '{header}: ${{API_KEY}}'"
        if not self.has_login:
            return "--as NAME"
        return "-H 'Authorization: ${API_KEY}'" if denial.wants is Wants.CREDENTIALS else ""
