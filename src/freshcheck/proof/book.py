"""Holds one change against the store: the states of its places, its edit, and new evidence."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..change.git import GitError
from ..change.place import Place, PlaceKind
from ..config import Config
from ..evidence import rules
from ..evidence.observation import Observation, Result
from ..evidence.records import Evidence, Failure, History, PlaceState, PlaceStatus, Record
from ..evidence.store import Store
from ..redaction import Redactor
from ..system import disk, names
from .scope import Scope, dotenv_digests
from .unchecked import unchecked_among

# How many of the tests and of the probes that reached a place are remembered.
_TESTS_KEPT, _PROBES_KEPT = 30, 10


@dataclass(frozen=True)
class Batch:
    """Observations that share one server and database, and so pass or fail together."""

    observations: tuple[Observation, ...]
    passed: bool

    def redacted(self, redactor: Redactor) -> Batch:
        text, found = redactor.text, []
        for seen in self.observations:
            raised = tuple(each._replace(error=text(each.error)) for each in seen.raised)
            seen = replace(seen, what=text(seen.what), how=text(seen.how), error=text(seen.error))
            again = tuple(map(redactor.replace, seen.again))
            found.append(
                replace(seen, key=stored_id(seen.key, redactor), raised=raised, again=again)
            )
        return Batch(tuple(found), self.passed)


def stored_id(test: str, redactor: Redactor) -> str:
    """A test's id without the secrets in its parameters. Any other key stays as it is."""
    function, bracket, parameters = test.partition("[")
    return function + bracket + redactor.text(parameters) if "::" in function else test


class Book:
    """It changes only the `store` in memory. Open that with `Store.editing` to save it."""

    def __init__(self, config: Config, scope: Scope, store: Store) -> None:
        assert scope.change.tree
        self._config, self._scope, self._store = config, scope, store
        self._tree = scope.change.tree
        self._labels = {p.label for file in scope.change.differences for p in file.places}
        self._histories: dict[tuple[str, str], History] = {}

    @cached_property
    def unchecked(self) -> set[str]:
        """The paths of the places that nothing can be asked of."""
        change = self._scope.change
        taken = {*self._store.shared.inputs, *(change.inputs or ())}
        return unchecked_among(self._config, change.places, taken)

    @cached_property
    def digest(self) -> str:
        """Of the change. Any edit alters it, and nothing that a server says does."""
        files = self._scope.change.differences
        keys = sorted(p.key for file in files if file.certain for p in file.places)
        return disk.digest(ascii(keys).encode())

    def states(self) -> tuple[PlaceState, ...]:
        found = []
        for place in self._scope.change.places:
            state = rules.state_of(place, self.record_of(place))
            if place.path in self.unchecked and state.state is not PlaceStatus.PROVEN:
                state = PlaceState(place, PlaceStatus.UNCHECKED)
            is_committed = place.path in self._scope.committed
            found.append(replace(state, base=self._scope.since) if is_committed else state)
        return tuple(found)

    def failures(self) -> tuple[Failure, ...]:
        files = {place.path for place in self._scope.change.places}
        stored = self._store.branch.failures.values()
        return tuple(failure for failure in stored if rules.is_current(failure, files))

    def record_of(self, place: Place) -> Record:
        base = self._scope.base_of(place.path) or ""
        record = self._store.record_of(place)
        return rules.still_good(place, record, self._labels, lambda then: self._history(then, base))

    def _history(self, then: str, now: str) -> History:
        if then == now or not (then and now):
            return History()
        if (then, now) not in self._histories:
            try:
                commits = self._tree.repository.commits_by_path(then, now)
            except GitError:  # the old commit is gone, so any file may have been reworked
                commits = {self._tree.to_top(path): [True, True] for path in self._tree.entries}
            by_path = {self._tree.from_top(path): sides for path, sides in commits.items()}
            reworked = (path for path, sides in by_path.items() if sum(sides) > 1)
            self._histories[then, now] = History(frozenset(by_path), frozenset(reworked))
        return self._histories[then, now]

    def edit(self, places: Sequence[Place]) -> list[Place]:
        """Those of `places` that are the edit, each with only the canaries that count for it."""
        places = [place for place in places if place.path not in self.unchecked]
        if self._scope.change.has_own_base:
            return places
        edit, scoped = self._edit(), self._scope.change.places
        # The proof measures a file from an earlier commit, if some of its work is committed.
        labels = {p.label for p in scoped if p.key in edit and p.path in self._scope.committed}
        found = []
        for place in places:
            if place.key in edit:
                pairs = zip(place.canaries, place.keys, strict=True)
                kept = {key: canary for canary, key in pairs if key in edit[place.key]}
                newer = replace(place, canaries=tuple(kept.values()), keys=tuple(kept))
                found.append(replace(newer, is_partly_proven=len(kept) < len(place.keys)))
            elif place.label in labels:
                found.append(place)
            elif not self._store.record_of(place).evidence and not self._is_certain(place):
                found.append(place)  # the server has only now been seen to take it
        return found or places

    def _is_certain(self, place: Place) -> bool:
        return any(f.certain for f in self._scope.change.differences if f.path == place.path)

    def _edit(self) -> dict[str, list[str]]:
        branch = self._store.branch
        if branch.tree == self.digest:
            return branch.edit
        return rules.edit_among(self.states(), branch.proven_lines)

    def fix_the_edit(self) -> None:
        """Call it before anything is added, so that the edit is what was open until then."""
        if not self._scope.change.has_own_base:
            self._store.branch.edit, self._store.branch.tree = self._edit(), self.digest

    def left_open(self, places: Sequence[Place], passes: Sequence[Observation]) -> list[Place]:
        """Those of the places that would be open even with these passes. Nothing is stored."""
        found = []
        for place in (place for place in places if place.path not in self.unchecked):
            record = self.record_of(place)
            for seen in passes:
                record = rules.after_a_pass(place, record, seen, Evidence())
            if not rules.state_of(place, record).is_settled:
                found.append(place)
        return found

    def would_gain(self, places: Sequence[Place], passes: Sequence[Observation]) -> bool:
        """Whether these passes have any evidence that is not stored yet."""
        for place in places:
            record = self.record_of(place)
            if any(rules.after_a_pass(place, record, s, Evidence()) != record for s in passes):
                return True
        return False

    def add(self, places: Sequence[Place], batches: Sequence[Batch], receipt: str) -> None:
        """`places` know their uses. Of the batches of one command, a failure has the last word."""
        for batch in sorted(batches, key=lambda batch: not batch.passed):
            if batch.passed:
                self._add_passes(places, batch.observations, receipt)
            else:
                self._add_failed_run(places, batch.observations, receipt)

    def _add_passes(
        self, places: Sequence[Place], observations: Sequence[Observation], receipt: str
    ) -> None:
        through = tuple(
            place.label
            for place in places
            if any(rules.went_through(place, seen) for seen in observations)
        )
        for seen in observations:
            self.mend(seen)
            run = Evidence(through=through, how=seen.how or seen.what, receipt=receipt)
            for place in places:
                record, base = self.record_of(place), self._scope.base_of(place.path) or ""
                newer = rules.after_a_pass(place, record, seen, replace(run, base=base))
                if newer != record:
                    self._store.put(place, newer)
                if place.kind is not PlaceKind.MIGRATION and rules.evidence_from(
                    place, seen, record
                ):
                    self._remember(place, seen, is_news=newer != record)

    def _remember(self, place: Place, seen: Observation, *, is_news: bool) -> None:
        """What brought evidence goes first, so that it is what is played again after an edit."""
        branch = self._store.branch
        if seen.is_a_test:
            known, name, most = branch.tests, seen.key, _TESTS_KEPT
        elif seen.again[:1] == ("probe",) and is_news:
            known, name, most = branch.probes, shlex.join(seen.again), _PROBES_KEPT
        else:
            return
        names = known.pop(place.label, [])
        names = [name, *names] if is_news else [*names, name]
        known[place.label] = list(dict.fromkeys(names))[:most]

    def mend(self, seen: Observation) -> None:
        """End the failure of this request or test, if it has one."""
        failures = self._store.branch.failures
        for failure in [each for each in failures.values() if rules.mends(seen, each)]:
            del failures[failure.key]

    def _add_failed_run(
        self, places: Sequence[Place], observations: Sequence[Observation], receipt: str
    ) -> None:
        failures = self._store.branch.failures
        # A broken one has the last word on the places that it reached.
        for seen in sorted(observations, key=lambda seen: seen.result is Result.BROKE):
            blamed = [place for place in places if rules.is_to_blame(place, seen)]
            for place in blamed:
                how = seen.how or seen.what
                self._store.put(place, replace(self.record_of(place), failed=how, receipt=receipt))
            if rules.stands(seen):
                failures[seen.key] = self._failure(seen, blamed, failures.get(seen.key))
            elif seen.passed or seen.breaks_on_base:
                failures.pop(seen.key, None)

    def _failure(
        self, seen: Observation, blamed: Collection[Place], earlier: Failure | None
    ) -> Failure:
        return Failure(
            seen.key,
            seen.what,
            seen.error,
            seen.again,
            seen.is_a_test,
            files=tuple(dict.fromkeys(place.path for place in self._scope.change.places)),
            blamed=tuple(place.label for place in blamed),
            tree=self.digest,
            waiver=earlier.waiver if earlier and earlier.error == seen.error else "",
        )

    def close(self) -> tuple[PlaceState, ...]:
        """Note what later runs need to know of today's states, and return those."""
        states, store = self.states(), self._store
        for each in states:
            if each.state is PlaceStatus.PROVEN and each.place.canaries:
                lines = [canary.fingerprint for canary in each.place.canaries]
                store.branch.proven_lines[each.place.label] = lines
        unsettled = {each.place.path for each in states if not each.is_settled}
        # A .env file with an open place keeps its old digest, and so stays a part of the change.
        store.shared.dotenv = {
            name: store.shared.dotenv.get(name, "") if name in unsettled else digest
            for name, digest in dotenv_digests(self._tree.root).items()
        }
        if not (self._scope.change.has_own_base or any(not f.waiver for f in self.failures())):
            for path in {each.place.path for each in states} - unsettled:
                content = self._tree.current(path).content
                if content is not None and not names.may_hold_secrets(path):
                    store.clear(content)
        return states
