"""Sends candidates to the new code within the time limit, and keeps a sandbox's data in order."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import UnreachableError, UsageError
from ..protocol import Mark
from ..verify.exchange import Answer, CutShortError
from ..verify.run import Run
from ..verify.scenario import Login, Step
from ..verify.steps.parsing import read_steps
from ..verify.steps.report import require_login
from ..verify.steps.visitor import Visitor
from ..verify.time_limit import TimeLimit
from .candidate import Candidate, Keys


class NotSentError(UsageError):
    """The page did not have the form or the token that the request needs."""


class Sender:
    """Close it to end the login. `shared` are the keys that go with every step."""

    def __init__(
        self, run: Run, login: Login | None, shared: Keys, limit: TimeLimit, *, may_write: bool
    ) -> None:
        self.login, self.shared, self.limit, self.may_write = login, shared, limit, may_write
        self.sent: list[Candidate] = []
        self.has_written = False  # since the sandbox last had its starting data
        self.restores = 0
        self.refused_step = ""  # what would let through the last request that a refusal broke
        self._run = run
        self._visitors: dict[bool, Visitor] = {}  # by whether it has the login

    def close(self) -> None:
        while self._visitors:
            self._visitors.popitem()[1].close()

    def start_over(self) -> None:
        """Go on as a probe would begin: newly logged in, and on the starting data."""
        if self.has_written:
            self.close()
            with self.limit.paused():
                self._run.restore_data()
            self.has_written = False
            self.restores += 1

    def login_for(self, candidate: Candidate) -> Login | None:
        return None if candidate.is_anonymous else self.login

    def steps(self, candidate: Candidate) -> list[Step]:
        captured = self.login.captured if self.login else ()
        return read_steps(self._run.invocation, list(candidate.tables(self.shared)), captured)

    def visitor(self, login: Login | None) -> Visitor:
        """Raises a UsageError if the login fails."""
        run, has_login = self._run, login is not None
        if has_login not in self._visitors:
            visitor = Visitor(run.config, run.server, self.limit.for_a_request(), run.seen.secrets)
            self._visitors[has_login] = visitor
            if login:
                require_login(visitor, login)
        return self._visitors[has_login]

    def footprint(self) -> object:
        """A value that changes when the app writes. Outside a sandbox nothing is known of that."""
        side = self._run.session.sandbox
        return side.sandbox.footprint() if side else None

    def send(self, candidate: Candidate, marks: Sequence[Mark]) -> Answer:
        """A crash that follows a refusal is the sandbox's doing, so it counts as no answer."""
        side = self._run.session.sandbox
        earlier = len(side.refusals) if side else 0
        answer = self._send(candidate, marks)
        has_failed = answer.crashes or answer.response.status >= 500
        if side and has_failed and len(side.refusals) > earlier:
            what, step = side.refused(earlier)
            self.refused_step = step
            raise UnreachableError(what[0].lower() + what[1:])
        return answer

    def _send(self, candidate: Candidate, marks: Sequence[Mark]) -> Answer:
        """An answer that a crash cut short counts as a 500."""
        visitor = self.visitor(self.login_for(candidate))
        if not candidate.writes:  # a probe will not have the cookies that other pages set
            visitor = visitor.fork()
        try:
            *earlier, last = self.steps(candidate)
        except UsageError as error:
            raise NotSentError(str(error)) from None
        try:
            visitor.timeout = self.limit.for_a_request()
            if any(visitor.perform(step, ()).dead_ends for step in earlier):
                raise NotSentError(f"{candidate.page} has no CSRF token")
            self.has_written |= candidate.writes
            self.sent.append(candidate)
            played = visitor.perform(last, marks)
        except CutShortError as error:
            return error.answer
        if played.obstacle:
            raise NotSentError(str(played.obstacle))
        self._run.seen.add(played.answer.freshness)
        return played.answer
