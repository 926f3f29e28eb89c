"""Turns the search and the comparisons into the result: what to show, and what to do next."""

from __future__ import annotations

import itertools
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..change.place import Place
from ..effects import EffectDifference
from ..effects.statements import WHERE
from ..expect.diff import Difference
from ..proof.book import Batch
from ..proof.searches import Searches
from ..redaction import MASK, Redactor, is_secret, without_tokens
from ..verify import observing
from ..verify.exchange import Answer
from ..verify.result import crash_text
from ..verify.route_table import RouteTable
from ..verify.run import Run
from . import cookies
from .assertions import Assertions
from .candidate import MADE_UP_TOKEN, Candidate, Source
from .comparing import Compared
from .finding import caught_in, has_crashed
from .hints import edited_text
from .misses import Misses
from .mistakes import lost_check
from .result import NOT_COMPARED, REACHED, DiffResult, FoundRequest, Unreached
from .search import Search
from .sender import Sender

# A shorter value in a parameter such as `key` is the name of a row.
_SHORTEST_TOKEN = 16
# What PEP 249 and psycopg call the errors that a missing table or column gives.
_DATABASE_ERROR = re.compile(r"[\w.]*((Operational|Programming|Integrity)Error|Undefined[CT])")


@dataclass(frozen=True)
class Conclusion:
    run: Run
    sender: Sender
    search: Search
    table: RouteTable
    redactor: Redactor
    given_logins: Sequence[str]  # as given with `--as`
    flags: Sequence[str]  # the others of this command that a probe needs too
    _variables: dict[str, str] = field(default_factory=dict)  # by the secret that each stands for

    def result(self, places: Sequence[Place], compared: Sequence[Compared]) -> DiffResult:
        requests = tuple(self._requests(compared))
        reached = {p.id for each in requests for p in (each.proves if each.probe else each.places)}
        misses = Misses(self.run, self.search, self.table, self.sender, compared)
        missed = tuple(
            Unreached(place, misses.routes(place), self.redactor.text(misses.advice(place)))
            for place in places
            if place in self.search.wanted and place.id not in reached
        )
        commands = " ".join(each.command for each in requests)
        if names := [name for name in self._variables.values() if f"${{{name}}}" in commands]:
            values = "the hidden value" if len(names) == 1 else "the hidden values"
            self.run.seen.note(f"Set {' and '.join(names)} to {values} before you run a probe.")
        count = sum(1 for each in requests if each.places or each.has_likely_mistake)
        summary = f"{count} requests reach the edit."
        if count < 2:
            summary = f"{count or 'No'} request reaches the edit."
        if mistakes := sum(each.has_likely_mistake for each in requests):
            summary += f" {mistakes} {'shows' if mistakes == 1 else 'show'} a likely mistake."
        if broken := next((each for each in requests if each.is_broken), None):
            verdict, step = "failed", f"Fix the crash in {broken.method} {broken.path}."
            if self.run.migration_problems and _DATABASE_ERROR.match(broken.crash):
                problem = self.run.migration_problems[0]
                step = f"{problem} That may be why it crashes. {problem.next}"
        elif missed:
            given = (*(w for name in self.given_logins for w in ("--as", name)), *self.flags)
            verdict, step = "unproven", self.redactor.text(misses.next_step(missed[0].place, given))
        elif any(each.was_skipped for each in compared):
            verdict, step = REACHED, "Run it again with a longer --timeout, to compare the answers."
        else:
            verdict, step = REACHED, "Probe with an expectation of your own."
        if not broken and any(each.probe for each in requests):
            step = "If an answer is as you meant it, run its probe."
        if mistakes and not broken:
            step = "Check each line that is marked with `!`. If you meant it, run its probe."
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
            logins=tuple(filter(None, self.sender.logins)),
            cut_short=tuple(
                (self.redactor.text(n), why) for n, why in self.search.cut_short.items()
            ),
        )

    def _requests(self, compared: Sequence[Compared]) -> Iterator[FoundRequest]:
        """One that shows the same as a better one, and runs nothing more, is left out."""
        described = [(each, self._described(each, compared)) for each in compared]
        described.sort(key=lambda pair: _rank(*pair))
        shown: set[object] = set()
        run: set[object] = set()
        for each, request in described:
            marks = {mark for place in request.places for mark in self.search.wanted.marks(place)}
            evidence: set[object] = {*(marks & each.finding.answer.fired), *request.proves}
            route = self.table.route_of(request.method, request.path) or request.path
            paths = [found.path for found in request.diff]
            paths += [".".join(found.location) for found in request.effects]
            news = (request.method, route, request.crash, request.has_likely_mistake, *paths)
            is_news = (request.is_broken or request.differs) and news not in shown
            # With no place to its name, it is shown only if the edit can be seen to be the cause.
            is_related = bool(request.places) or request.is_broken or each.was_refused
            is_related |= each.finding.original is not None and request.differs
            is_news |= not shown.issuperset(request.places)
            if is_related and (is_news or not evidence <= (run if request.probe else shown)):
                yield replace(request, adds_evidence=not evidence <= run)
                shown |= {news, *evidence, *request.places}
                run |= evidence if request.probe else set()

    def _described(self, compared: Compared, everything: Sequence[Compared]) -> FoundRequest:
        finding, redactor = compared.finding, self.redactor
        candidate, answer = finding.candidate, finding.answer
        self._suspect_secrets(compared)
        differences = compared.differences
        effects = [found for found in compared.effects if not self._is_a_secrets_doing(found)]
        assigned = self.search.hints.assigned_in(finding.places)
        effects.sort(key=lambda found: _is_incidental(found, assigned))
        crashed_before = not compared.was_refused and any(
            has_crashed(each) or each.response.status >= 500 for each in compared.before
        )
        old_marks = {mark for each in compared.before for mark in each.fired}
        places = [*finding.places]
        if finding.crashed and crashed_before:  # so it may never have got as far as the edit
            places = [place for place in places if not place.runs or _got_to(place, answer)]
        for place in finding.trimmed:
            if any(not old_marks.isdisjoint(canary.old_marks) for canary in place.canaries):
                places.append(place)
        deleted = (c for p in places for c in p.canaries if not old_marks.isdisjoint(c.old_marks))
        ran = answer.fired.union(canary.mark for canary in deleted)
        asserted: list[str] = []
        if not (finding.crashed or finding.was_refused):
            edited = edited_text(self.run.invocation.root, places)
            olds = [] if compared.was_refused else compared.olds
            assertions = Assertions(olds, compared.after, redactor, edited)
            asserted = assertions.flags(differences, effects)
        # A declaration that no canary saw counts only where a probe can show its effect.
        if finding.crashed or (asserted and "--unchanged" not in asserted):
            places += [p for p in finding.suspected if p not in places and (differences or effects)]
        crashes = [*answer.crashes, *(crash for job in answer.jobs for crash in job.crashes)]
        # A crash far from the edit is its doing only if the old code is seen not to crash.
        is_broken = finding.crashed and not crashed_before and bool(places or compared.before)
        return FoundRequest(
            candidate.method,
            redactor.text(candidate.path),
            tuple(places),
            compared.after[0].status,
            compared.olds[0].status if compared.before and not compared.was_refused else None,
            tuple(map(self._redacted, differences)),
            ("freshcheck", "probe", *self._sending(compared), *asserted) if asserted else (),
            redactor.text(crash_text(crashes[0])) if crashes and finding.crashed else "",
            is_broken=is_broken,
            proves=tuple(place for place in places if self.search.wanted.gains(place, ran)),
            login=candidate.login,
            is_anonymous=candidate.is_bare or bool(self.sender.main and not candidate.login),
            effects=tuple(map(self._redacted_effect, effects)),
            unwatched=_why_unwatched(compared),
            was_compared=not compared.was_skipped,
            caught=redactor.text(next(filter(None, (caught_in(p, answer) for p in places)), "")),
            lost_check=lost_check(compared, everything),
        )

    def _suspect_secrets(self, compared: Compared) -> None:
        candidate = compared.finding.candidate
        for response in (*compared.olds, *compared.after):
            self.redactor.suspect(*response.secrets)
        found = self.table.find(candidate.method, candidate.path)
        for name, value in found[1].items() if found else ():
            if len(value) >= _SHORTEST_TOKEN and is_secret(name, value):
                self.redactor.suspect(value)

    def record_failures(self, compared: Sequence[Compared]) -> None:
        """A new crash makes the proof fail, until the same request is seen to pass."""
        target, broken, mended = self.run.target, [], []
        for each in compared:
            finding, candidate = each.finding, each.finding.candidate
            step, login = self.sender.steps(candidate)[-1], self.sender.logins[candidate.login]
            seen = observing.of_step(
                target.scope.change, step, login, finding.answer, passed=True, status_expected=False
            )
            if finding.crashed and each.before and not any(map(has_crashed, each.before)):
                again = ("probe", *self._sending(each), "--unchanged", "status")
                broken.append(replace(seen, again=again, breaks_on_base=False))
            elif seen.passed and not finding.was_refused:
                mended.append(seen)
        if broken or (target.book and target.book.failures()):
            target.record([Batch(tuple(broken), passed=False).redacted(self.redactor)], "", mended)

    def remember(self, result: DiffResult) -> None:
        """For later advice: what was tried for each place, and the probe that reaches it."""
        misses = Misses(self.run, self.search, self.table, self.sender, ())
        given = (*(word for name in self.given_logins for word in ("--as", name)), *self.flags)
        with Searches.editing(self.run.config.root) as searches:
            for place in self.search.wanted.places:
                step = self.redactor.text(misses.way_further(place, given))
                searches.note_search(place, self._request_to_fill_in(place, misses), step)
            for request in (each for each in reversed(result.requests) if each.probe):
                path = request.path if request.method == "GET" else ""
                for place in request.proves:
                    searches.note_probe(place, path, request.probe)

    def _request_to_fill_in(self, place: Place, misses: Misses) -> str:
        """The one that came closest, with its token and its body, or else the nearest route."""
        candidate = self.search.closest_to(place)
        if candidate is None:
            return misses.request_to_fill_in(place)
        words = (*self._words(candidate), *self._login_flag(candidate))
        return shlex.join((*words, "--sandbox") if candidate.writes else words)

    def _sending(self, compared: Compared) -> list[str]:
        """The arguments of a probe that send the request as it was sent here."""
        candidate = compared.finding.candidate
        flags = map(self.redactor.text, self._flags(compared))
        return [*self._words(candidate), *self._login_flag(candidate), *flags]

    def _flags(self, compared: Compared) -> Sequence[str]:
        """A probe runs on the real data, unless it does more than read or needs a migration."""
        finding, survey = compared.finding, self.run.session.survey
        needs_copies = finding.wrote or finding.candidate.writes or bool(survey and survey.ran)
        if self.run.is_sandboxed:
            samples = (each.effects for each in (*compared.olds, *compared.after))
            needs_copies |= any(each and not each.only_reads for each in samples)
        if needs_copies and {"--sandbox", "--empty"}.isdisjoint(self.flags):
            return (*self.flags, "--sandbox")
        return self.flags

    def _login_flag(self, candidate: Candidate) -> tuple[str, ...]:
        is_the_default = candidate.login == (self.run.config.login or "")
        if is_the_default and not (candidate.login and self.given_logins):
            return ()
        return "--as", candidate.login

    def _words(self, candidate: Candidate) -> Iterator[str]:
        """A value that was made up is no secret, whatever its field is called."""
        is_made_up = candidate.source is not Source.EARLIER
        for flag, word in itertools.pairwise(("", *candidate.words(self.sender.shared))):
            if MADE_UP_TOKEN in word:
                yield word
                continue
            if is_made_up and flag.startswith(("--field", "-F", "--data", "--submit", "--capture")):
                yield without_tokens(word, self._variable)
                continue
            hidden = self.redactor.text(word, self._variable)
            # The memory of requests has masked its own secrets.
            yield hidden.replace(MASK, self._variable(word)) if MASK in hidden else hidden

    def _variable(self, secret: str) -> str:
        number = len(self._variables) + 1
        name = self._variables.setdefault(secret, "SECRET" if number == 1 else f"SECRET_{number}")
        return f"${{{name}}}"

    def _redacted_effect(self, found: EffectDifference) -> EffectDifference:
        def hidden(value: object) -> object:
            if found.key == "calls" and isinstance(value, list):
                return [self._redacted_call(call) for call in value]
            return self.redactor.data(value, found.location[-1] if found.key == "rows" else "")

        repeated = found.repeated and (self.redactor.text(found.repeated[0]), found.repeated[1])
        before, after = hidden(found.before), hidden(found.after)
        return replace(found, before=before, after=after, repeated=repeated)

    def _redacted_call(self, call: str) -> str:
        """A webhook's secret is known by its place in a URL."""
        return self.redactor.text(call.replace(" ", " https://", 1)).replace(" https://", " ", 1)

    def _is_a_secrets_doing(self, found: EffectDifference) -> bool:
        """Whether only a secret differs in the choice of rows, as the key of a session does."""
        hidden = self._redacted_effect(found)
        return found.location[-1] == WHERE and hidden.before == hidden.after

    def _redacted(self, found: Difference) -> Difference:
        if found.path.startswith(cookies.PREFIX):  # it has attributes only
            return found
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


def _rank(compared: Compared, request: FoundRequest) -> tuple[object, ...]:
    """What is most likely a mistake comes first, and the main login before the others."""
    was_served = request.old_status is not None and request.old_status < 400
    return (
        not request.is_broken,
        not request.lost_check,
        not request.has_likely_mistake,
        not (was_served and request.status >= 400),
        not request.differs,
        compared.finding.original is not None,
        request.status >= 400,
        -len(request.places),
        request.status,
        compared.finding.candidate.writes,
    )


def _why_unwatched(compared: Compared) -> str:
    for response in (*compared.after, *compared.olds):
        if response.effects is None:
            return "" if compared.finding.crashed else "they were not recorded"
        for reason in response.effects.unwatched.values():
            return reason
    return ""


def _got_to(place: Place, answer: Answer) -> bool:
    """Whether a changed line ran or raised."""
    met = answer.fired.union(each.mark for each in answer.raised)
    return any(canary.mark in met for canary in place.canaries)


def _is_incidental(found: EffectDifference, assigned: frozenset[str]) -> bool:
    """Whether it is a column that only one side writes and the edit does not set, as in `save`."""
    is_one_sided = found.key == "rows" and found.kind != "changed"
    return is_one_sided and found.location[-1].removesuffix("_id") not in assigned
