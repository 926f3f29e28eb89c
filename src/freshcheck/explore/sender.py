"""Sends candidates to one side within the time limit, and keeps that side's data in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..errors import UnreachableError, UsageError
from ..protocol import Mark
from ..sides.side import Side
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


class BrokenByRefusalError(UnreachableError):
    """The request crashed after the sandbox had refused it something, so it has no answer."""

    def __init__(self, message: str, answer: Answer) -> None:
        super().__init__(message)
        self.answer = answer


class Sender:
    """For the new code, or with `other` for another side. Close it to end the logins.

    `logins` has each login by its name, the main one first, and None under the empty name.
    `shared` are the keys that go with every step.
    """

    def __init__(
        self,
        run: Run,
        logins: Mapping[str, Login | None],
        shared: Keys,
        limit: TimeLimit,
        *,
        may_write: bool,
        other: Side | None = None,
    ) -> None:
        self.logins, self.shared, self.limit, self.may_write = logins, shared, limit, may_write
        self.main = next(iter(logins))
        self.sent: list[Candidate] = []
        self.has_written = False  # since the side last had its starting data
        self.restores = 0
        self.refused_step = ""  # what would let through the last request that a refusal broke
        self._run, self._other = run, other
        self._side = other or run.session.sandbox
        self._writes_seen = self._writes_at_start = 0
        self._visitors: dict[str, Visitor] = {}

    def to(self, side: Side) -> Sender:
        """One that sends the same requests to another side."""
        return Sender(
            self._run, self.logins, self.shared, self.limit, may_write=self.may_write, other=side
        )

    def close(self) -> None:
        while self._visitors:
            self._visitors.popitem()[1].close()

    def start_over(self, *, exactly: bool = False) -> None:
        """Go on as a probe would begin: newly logged in, and on the starting data.

        What GETs have written stays, as a cache does, unless it has to be so `exactly`.
        """
        is_used = exactly and self._writes_seen > self._writes_at_start
        if not ((self.has_written or is_used) and self._side):
            return
        self.close()
        with self.limit.paused():
            if self._other:
                self._other.start_over()
            else:
                self._run.restore_data()
        self.has_written, self._writes_at_start = False, self._writes_seen
        self.restores += 1

    def steps(self, candidate: Candidate) -> list[Step]:
        login = self.logins[candidate.login]
        tables = list(candidate.tables(self.shared))
        return read_steps(self._run.invocation, tables, login.captured if login else ())

    def visitor(self, name: str) -> Visitor:
        """Another side is booted if need be. Raises a UsageError if the login fails."""
        run = self._run
        if name not in self._visitors:
            with self.limit.paused():
                server = run.session.serve_beside(self._other) if self._other else run.server
                config = self._other.config if self._other else run.config
                visitor = Visitor(config, server, run.session.options.timeout, run.seen.secrets)
                if login := self.logins[name]:
                    require_login(visitor, login)
            self._visitors[name] = visitor
        return self._visitors[name]

    def footprint(self) -> object:
        """A value that changes when the app writes. Outside a sandbox nothing is known of that."""
        return (self._side.sandbox.footprint(), self._writes_seen) if self._side else None

    def send(self, candidate: Candidate, marks: Sequence[Mark]) -> Answer:
        side = self._side
        earlier = len(side.refusals) if side else 0
        answer = self._send(candidate, marks)
        has_failed = answer.crashes or answer.response.status >= 500
        if side and has_failed and len(side.refusals) > earlier:
            what, self.refused_step = side.refused(earlier)
            raise BrokenByRefusalError(what[0].lower() + what[1:], answer)
        return answer

    def _send(self, candidate: Candidate, marks: Sequence[Mark]) -> Answer:
        """An answer that a crash cut short counts as a 500."""
        visitor = self.visitor(candidate.login)
        if not candidate.writes:  # a probe will not have the cookies that other pages set
            visitor = visitor.fork()
        try:
            *earlier, last = self.steps(candidate)
        except UsageError as error:
            raise NotSentError(str(error)) from None
        had_written = self.has_written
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
            self.has_written = had_written
            raise NotSentError(str(played.obstacle))
        if _left_the_data_alone(played.answer):
            self.has_written = had_written
        self._writes_seen += has_written(played.answer)
        if self._other is None:
            self._run.seen.add(played.answer.freshness)
        return played.answer


def has_written(answer: Answer) -> bool:
    effects = answer.response.effects
    return effects is not None and effects.has_written


def has_deleted(answer: Answer) -> bool:
    effects = answer.response.effects
    if effects is None:
        return False
    return bool(effects.listed("deleted_files")) or any(
        counts["deleted"] for counts in effects.writes.values()
    )


def _left_the_data_alone(answer: Answer) -> bool:
    """An app that made no query may keep its data in memory, unless it turned the request away."""
    effects, status = answer.response.effects, answer.response.status
    if effects is None or effects.unwatched or effects.has_written or effects.jobs:
        return False
    return effects.queries > 0 or 400 <= status < 500
