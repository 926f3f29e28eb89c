"""Turns the search and the comparisons into the result: what to show, and what to do next."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..change.place import Place
from ..expect.diff import Difference
from ..protocol import Mark
from ..redaction import MASK, Redactor, is_secret, without_tokens
from ..verify.exchange import Answer
from ..verify.result import crash_text
from ..verify.route_table import RouteTable
from ..verify.run import Run
from .assertions import Assertions
from .candidate import Candidate, Source
from .comparing import Compared
from .misses import Misses
from .result import NOT_COMPARED, REACHED, DiffResult, FoundRequest, Unreached
from .search import Finding, Search
from .sender import Sender

# A shorter value in a parameter such as `key` is the name of a row.
_SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Conclusion:
    run: Run
    sender: Sender
    search: Search
    table: RouteTable
    redactor: Redactor
    login: str | None  # as given with `--as`
    flags: Sequence[str]  # the others of this command that a probe needs too
    _variables: dict[str, str] = field(default_factory=dict)  # by the secret that each stands for

    def result(self, places: Sequence[Place], compared: Sequence[Compared]) -> DiffResult:
        requests = tuple(self._requests(compared))
        reached = {place.id for each in requests for place in each.places}
        misses = Misses(self.run, self.search, self.table, self.sender, compared)
        missed = tuple(
            Unreached(place, misses.routes(place), self.redactor.text(misses.advice(place)))
            for place in places
            if place.id not in reached
        )
        commands = " ".join(each.command for each in requests)
        if names := [name for name in self._variables.values() if f"${{{name}}}" in commands]:
            values = "the hidden value" if len(names) == 1 else "the hidden values"
            self.run.seen.note(f"Set {' and '.join(names)} to {values} before you run a probe.")
        count = len(requests)
        summary = f"{count} requests reach the edit."
        if count < 2:
            summary = f"{count or 'No'} request reaches the edit."
        if broken := next((each for each in requests if each.is_broken), None):
            verdict, step = "failed", f"Fix the crash in {broken.method} {broken.path}."
            if self.run.migration_problems:
                problem = self.run.migration_problems[0]
                step = f"{problem} That may be why it crashes. {problem.next}"
        elif missed:
            given = (*_as(self.login), *self.flags)
            verdict, step = "unproven", self.redactor.text(misses.next_step(missed[0].place, given))
        elif any(each.was_skipped for each in compared):
            verdict, step = REACHED, "Run it again with a longer --timeout, to compare the answers."
        else:
            verdict, step = REACHED, "Probe with an expectation of your own."
        if not broken and any(each.probe for each in requests):
            step = "If an answer is as you meant it, run its probe."
        return DiffResult(
            verdict,
            summary,
            step,
            requests,
            missed,
            tuple((self.redactor.text(name), why) for name, why in self._not_tried(compared)),
            tuple(self.redactor.text(each.name) for each in self.sender.sent),
            self.run.is_sandboxed,
            notes=tuple(
                map(self.redactor.text, (*self.run.seen.notes, *self.run.session.data_notes))
            ),
        )

    def _requests(self, compared: Sequence[Compared]) -> Iterator[FoundRequest]:
        """One that shows the same as a better one, and runs nothing more, is left out."""
        described = [(each, self._described(each)) for each in compared]
        described.sort(key=lambda pair: (not pair[1].is_broken, not pair[1].diff, pair[1].status))
        shown: set[object] = set()
        for each, request in described:
            marks: set[Mark] = {c.mark for place in request.places for c in place.canaries}
            route = self.table.route_of(request.method, request.path)
            what = (route or request.path, request.crash)
            news: set[object] = {*(marks & each.finding.answer.fired), *request.places}
            if request.is_broken:
                news.add(what)
            elif request.diff:
                news.add((what, tuple(found.path for found in request.diff)))
            if request.places and not news <= shown:
                shown |= news
                yield request

    def _described(self, compared: Compared) -> FoundRequest:
        finding, redactor = compared.finding, self.redactor
        candidate, answer, status = finding.candidate, finding.answer, compared.after[0].status
        before = [each.response for each in compared.before]
        for response in (*before, *compared.after):
            redactor.suspect(*response.secrets)
        found = self.table.find(candidate.method, candidate.path)
        for name, value in found[1].items() if found else ():
            if len(value) >= _SHORTEST_TOKEN and is_secret(name, value):
                redactor.suspect(value)
        old_marks = {mark for each in compared.before for mark in each.fired}
        trimmed = [
            place
            for place in finding.trimmed
            if any(not old_marks.isdisjoint(canary.old_marks) for canary in place.canaries)
        ]
        differences = compared.differences
        crashes = bool(answer.crashes) or status == 500
        crashed_before = any(
            each.crashes or each.response.status >= 500 for each in compared.before
        )
        places = finding.places
        if crashes and crashed_before:  # so it may never have got as far as the edit
            places = [place for place in places if not place.runs or _has_fired(place, answer)]
        probe: list[str] = []
        suspected = finding.suspected if differences else []
        if not crashes:
            asserted = Assertions(before, compared.after, redactor).flags(differences)
            if not asserted or "--unchanged" in asserted:  # no probe could show their effect
                suspected = []
            if asserted:
                flags = (*self._login_flag(candidate), *map(redactor.text, self._flags(finding)))
                probe = ["freshcheck", "probe", *self._words(candidate), *flags, *asserted]
        return FoundRequest(
            candidate.method,
            redactor.text(candidate.path),
            (*places, *trimmed, *suspected),
            status,
            before[0].status if before else None,
            tuple(map(self._redacted, differences)),
            tuple(probe),
            redactor.text(crash_text(answer.crashes[0])) if answer.crashes else "",
            is_broken=crashes and not crashed_before,
        )

    def _flags(self, finding: Finding) -> Sequence[str]:
        """A probe runs on the real data, unless its request wrote or needs a pending migration."""
        survey = self.run.session.survey
        needs_copies = finding.wrote or finding.candidate.writes or bool(survey and survey.ran)
        if needs_copies and {"--sandbox", "--empty"}.isdisjoint(self.flags):
            return (*self.flags, "--sandbox")
        return self.flags

    def _login_flag(self, candidate: Candidate) -> tuple[str, ...]:
        if candidate.is_anonymous:
            return ("--as", "") if self.run.config.login else ()
        return _as(self.login)

    def _words(self, candidate: Candidate) -> Iterator[str]:
        """A value that was made up is no secret, whatever its field is called."""
        is_made_up = candidate.source is not Source.EARLIER
        for flag, word in itertools.pairwise(("", *candidate.words(self.sender.shared))):
            if is_made_up and flag.startswith(("--field", "--data", "--submit", "--capture")):
                yield without_tokens(word, self._variable)
                continue
            hidden = self.redactor.text(word, self._variable)
            # The memory of requests has masked its own secrets.
            yield hidden.replace(MASK, self._variable(word)) if MASK in hidden else hidden

    def _variable(self, secret: str) -> str:
        number = len(self._variables) + 1
        name = self._variables.setdefault(secret, "SECRET" if number == 1 else f"SECRET_{number}")
        return f"${{{name}}}"

    def _redacted(self, found: Difference) -> Difference:
        before, after = (self.redactor.data(v, found.path) for v in (found.before, found.after))
        return replace(found, path=self.redactor.text(found.path), before=before, after=after)

    def _not_tried(self, compared: Sequence[Compared]) -> Iterator[tuple[str, str]]:
        search = self.search
        for each in (each for each in compared if each.was_skipped):
            yield each.finding.candidate.name, NOT_COMPARED
        yield from search.unanswered.items()
        yield from search.frontier.held_back.items()
        if search.stopped:
            yield from ((name, search.stopped) for name in search.frontier.untried()[:200])


def _as(login: str | None) -> tuple[str, ...]:
    return () if login is None else ("--as", login)


def _has_fired(place: Place, answer: Answer) -> bool:
    return any(canary.mark in answer.fired for canary in place.canaries)
