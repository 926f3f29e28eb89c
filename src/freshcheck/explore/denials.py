"""Which routes turned the search away, and what they seem to want."""

from __future__ import annotations

import enum
import re
from collections.abc import Collection
from typing import NamedTuple

from ..client.response import Response
from ..protocol import Route
from .candidate import Candidate

_LOGIN_PAGE = re.compile(r"(?i)(log|sign)[_-]?in")


class Wants(enum.Enum):
    LOGIN = enum.auto()  # it redirects to a login page
    CREDENTIALS = enum.auto()  # 401
    SOMEONE_ELSE = enum.auto()  # 403


class Denial(NamedTuple):
    request: str
    route: Route
    wants: Wants


def wanted_by(response: Response) -> Wants | None:
    if response.status == 401:
        return Wants.CREDENTIALS
    if response.status == 403:
        return Wants.SOMEONE_ELSE
    if response.status // 100 == 3 and _LOGIN_PAGE.search(response.header("Location") or ""):
        return Wants.LOGIN
    return None


def is_let_in(response: Response) -> bool:
    return response.status < 400 and wanted_by(response) is None


def _answer(candidate: Candidate, response: Response) -> str:
    return f"{candidate.name} answers {response.status}"


class Denials:
    def __init__(self) -> None:
        #: Those that may be for another login, or for none, as a sign-up page is.
        self.for_strangers: set[Route] = set()
        self._refused: dict[Route, Denial] = {}
        self._errors: dict[Route, str] = {}
        self._admitted: set[Route] = set()
        self._writes: dict[Route, str] = {}  # the latest error, or empty once one has succeeded

    def note(self, candidate: Candidate, route: Route, response: Response) -> None:
        wants = wanted_by(response)
        is_sent_elsewhere = not (wants or candidate.writes) and response.status // 100 == 3
        wants_another_login = wants is Wants.LOGIN and candidate.login  # as Django's admin does
        if wants is Wants.SOMEONE_ELSE or wants_another_login or is_sent_elsewhere:
            self.for_strangers.add(route)
        if candidate.writes and response.status != 405 and self._writes.get(route) != "":
            has_failed = wants or response.status >= 400
            self._writes[route] = _answer(candidate, response) if has_failed else ""
        if wants:
            self._refused.setdefault(route, Denial(candidate.name, route, wants))
        elif response.status < 400:
            self._admitted.add(route)
        elif response.status != 405:
            self._errors.setdefault(route, _answer(candidate, response))

    def error_of(self, routes: Collection[Route]) -> str:
        """The first other error from these routes. If one let a request in, only a write's."""
        errors = (text for route, text in self._errors.items() if route in routes)
        if not self._admitted.isdisjoint(routes):
            errors = (text for route, text in self._writes.items() if text and route in routes)
        return next(errors, "")

    def of(self, routes: Collection[Route]) -> Denial | None:
        """The first denial by one of these routes that let no request in."""
        refusing = (each for each in self._refused if each in routes and each not in self._admitted)
        return next((self._refused[route] for route in refusing), None)

    def are_locked(self, routes: Collection[Route]) -> bool:
        """Whether they want credentials, so that no other id or link would help."""
        denial = self.of(routes)
        is_locked = denial is not None and denial.wants is not Wants.SOMEONE_ELSE
        return is_locked and self._admitted.isdisjoint(routes)
