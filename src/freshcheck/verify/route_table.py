"""The running app's route table, and which route a path belongs to."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from ..change.leads import Handler
from ..protocol import Plan, Route
from ..services.ownership import Server
from ..services.state.hello import ask

PARAMETER = re.compile(r"\{(\w+)\}")
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
#: The distance of a route that is not known to lead to a place.
FAR = 6


def distance(route: Route, distances: Mapping[Handler, int]) -> int:
    return min((distances.get(handler, FAR) for handler in route.handlers), default=FAR)


class RouteTable:
    def __init__(self, routes: Sequence[Route]) -> None:
        self.routes = list(routes)
        self._regexes: dict[Route, re.Pattern[str]] = {}
        for route in routes:
            with contextlib.suppress(re.error):  # as when two levels use one name
                self._regexes[route] = re.compile(route.regex)

    @classmethod
    def of(cls, server: Server, root: Path, timeout: float) -> RouteTable:
        """Empty if the server is not attached, or its framework is not known."""
        answer = ask(server.url, root, Plan(hello=True, routes=True), timeout)
        return cls(answer.report.routes if answer and answer.report else ())

    def fits(self, route: Route, path: str) -> bool:
        return route not in self._regexes or bool(self._regexes[route].match(unquote(path)))

    def route_of(self, method: str, target: str) -> Route | None:
        found = self.find(method, target)
        return found[0] if found else None

    def nearest(self, distances: Mapping[Handler, int]) -> list[Route]:
        """The routes with the fewest calls between their handlers and a place."""
        steps = {route: distance(route, distances) for route in self.routes}
        least = min(steps.values(), default=FAR)
        return [route for route in steps if steps[route] == least < FAR]

    def find(self, method: str, target: str) -> tuple[Route, dict[str, str]] | None:
        """The first route that takes the request, and the values of its parameters."""
        path = unquote(target.partition("?")[0])
        for route, regex in self._regexes.items():
            if (match := regex.match(path)) and method in (route.methods or (method,)):
                unnamed = {f"_{n}": value for n, value in enumerate(match.groups())}
                found = match.groupdict() or unnamed
                return route, {name: value for name, value in found.items() if value}
        return None
