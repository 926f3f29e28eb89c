"""Sets what the new code answered to a scenario against what old trees answer.

An old tree is today's with some places taken back, and the base has all of them taken back. Each
is booted once, when it is first asked. A running server that holds exactly that tree spares it.

A difference may come from a server's port, its memory or its boot as well as from its code. So one
that is to be evidence has to show between two servers that were started alike: the old tree on a
side, and today's tree on another, which is the *control*.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..change.place import Canary, Place
from ..change.revert import Versions
from ..effects import Effects
from ..expect.comparison import compare, steady_diff
from ..expect.diff import Difference
from ..expect.expectation import Outcome
from ..protocol import Mark
from ..sides.session import DataSession
from . import baseline, flips
from .baseline import Before, NoBeforeError
from .playback import Playback, reached, responses
from .scenario import Scenario
from .target import Target

_NOT_THE_CODE = (
    "The old server answered differently, but not because of its code: two servers that were "
    "started alike, one old and one new, do not show that difference."
)
_MIGRATED = (
    "The old code fails on a database with the new migrations. With --reset, it gets one of its "
    "own."
)
_COPY_DIFFERS = (
    "The old code runs in a copy of the tree, and there the new code does not give this answer "
    "either: it may rest on the port, on memory or on a file outside."
)
_UNVERSIONED = "No copy can be given the old {path}."
_READ_NEW_ROWS = (
    "The old code read the table {table}, which was copied after the new code had written to it. "
    "With --sandbox, both start from the same rows."
)
_BROKE_OFF = "there is no before: the old code, or a repeat, did not get as far as this step"


class Contrast:
    """`afters` are the scenario's plays on the new code, the first at the time `began`.

    Steps go by their positions.
    """

    def __init__(
        self,
        session: DataSession,
        scenario: Scenario,
        target: Target,
        running: Before | None,
        afters: Sequence[Playback],
        began: float,
    ) -> None:
        self._session, self._scenario, self._target = session, scenario, target
        self._running, self._afters, self._began = running, afters, began
        self._booted: list[tuple[Versions, Before | NoBeforeError]] = []
        self._control: Sequence[Playback] | None = None
        self._shown: Before | None = None
        self._notes: list[str] = []
        self._obstacles: list[str] = []  # why no before counts
        self.log = ""

    @property
    def before(self) -> Before | None:
        """The old side, for the report."""
        if self._shown or self._scenario.compares:
            return self._shown
        return self._running

    @property
    def notes(self) -> list[str]:
        is_shown = self.before is not None
        lead = "The before that is shown does not count." if is_shown else "There is no before."
        return [*(f"{lead} {reason}" for reason in self._obstacles), *self._notes]

    def diff(self) -> list[Difference]:
        """How the answer to the last step differs."""
        if self.before is None or not self.before.playbacks:
            return []
        if not reached((*self.before.playbacks, *self._afters), len(self._scenario.steps) - 1):
            return []
        olds, news = responses(self.before.playbacks, -1), responses(self._afters, -1)
        return steady_diff(olds, news, self._scenario.steps[-1].masks)

    def compare(self) -> Iterator[Outcome]:
        """The outcome of each `--changed` and `--unchanged`."""
        afters, old = self._afters, self._base_to_compare_with()
        for position, played in enumerate(afters[0]):
            step, number = played.step, self._scenario.number(position)
            for subject, changed in step.comparisons:
                if old is None or not reached((*old.playbacks, *afters), position):
                    text = f"{'changed' if changed else 'unchanged'} {subject}"
                    note = _BROKE_OFF if old else "there is no before"
                    yield Outcome(text, False, note=note, step=number, conclusive=False)
                    continue
                before, after = responses(old.playbacks, position), responses(afters, position)
                found = compare(
                    subject, changed=changed, before=before, after=after, masks=step.masks
                )
                present = bool(subject.select(after[0]))
                outcome = Outcome(found.expect, found.passed, found.actual, present, found.note)
                yield replace(outcome, step=number, conclusive=found.conclusive)

    def _base_to_compare_with(self) -> Before | None:
        edit, running = self._target.edit, self._running
        if running and running.is_base and not self._fails_on_new_tables(running):
            if running.holds_ignored_files or not self._has_no_old_side():
                self._shown = running
                return running
        steps = self._scenario.steps
        asks_for_unchanged = any(not changed for s in steps for _, changed in s.comparisons)
        if asks_for_unchanged and self._has_no_old_side():  # the copy would have the edit too
            self._obstacles.append(_UNVERSIONED.format(path=edit[0].path))
            return None
        old = self._for_the_report(self._target.places)
        if old and asks_for_unchanged and (table := self._left_by_the_new_code(old)):
            self._obstacles.append(_READ_NEW_ROWS.format(table=table))
            return None
        return old

    def _left_by_the_new_code(self, old: Before) -> str:
        """A table, such as a cache, in which the old code may have found the new code's answer."""
        if self._session.sandbox or self._scenario.reset or old.copied_at < self._began:
            return ""
        olds, news = _effects_of(old.playbacks), _effects_of(self._afters)
        for table in (table for each in news for table in each.writes):
            is_written = any(table in each.writes for each in olds)
            if not is_written and any(each.names(table) for each in olds):
                return table
        return ""

    def entered_before(self, deleted: Sequence[Canary]) -> list[set[Mark]]:
        """For each step, the marks of those deleted branches and handlers that the base enters.

        Ask it first. A running server will not do: canaries go only into code that is on its disk.
        """
        marks = [mark for canary in deleted for mark in canary.old_marks]
        old = self._for_the_report(self._target.places, marks)
        found = []
        for played in old.playbacks[0] if old else ():
            met = played.answer.fired.union(each.mark for each in played.answer.raised)
            found.append({c.mark for c in deleted if not met.isdisjoint(c.old_marks)})
        return found

    def breaks_on_base(self, position: int) -> bool | None:
        """Whether the step crashes there with the same exception. None if that is not known."""
        old: Before | NoBeforeError | None = self._running
        if not (self._running and self._running.is_base):
            old = self._boot(self._target.places)
        if not isinstance(old, Before) or not reached(old.playbacks, position):
            return None
        if self._fails_on_new_tables(old):
            return None
        now = flips.crash_of(self._afters[0][position])
        return all(flips.crash_of(each[position]) == now for each in old.playbacks)

    def flipped(self, *, confirm: bool) -> set[int] | None:
        """The steps with an expectation that the edit made true. None if there is no before."""
        edit = self._target.edit
        running = self._running if self._running and self._running.is_without_the_edit else None
        if running and self._fails_on_new_tables(running):
            running = None
        if self._has_no_old_side() and not (running and running.holds_ignored_files):
            self._obstacles.append(_UNVERSIONED.format(path=edit[0].path))
            return None
        old = running or self._for_the_report(edit)
        if old is None:
            return None
        self._shown = self._shown or old
        found = flips.flipped_steps(old.playbacks, self._afters)
        if not (found and confirm) or old.holds_ignored_files:  # a copy would be given today's
            return found
        copy, control = self._boot(edit), self._boot_the_control()
        copied = copy.playbacks if isinstance(copy, Before) else ()
        if control:
            found = flips.flipped_steps((*old.playbacks, *copied), (*self._afters, *control))
            if not (found or self._scenario.compares or all(each.passed for each in control[0])):
                self._obstacles.append(_COPY_DIFFERS)
                return None
        elif running and not (copied and flips.flipped_steps(running.playbacks, copied)):
            return found  # a copy lacks something that the app needs
        else:
            self._obstacles.append(_COPY_DIFFERS)
            return set() if self._scenario.compares else None
        if not found:
            self._notes.append(_NOT_THE_CODE)
        return found

    def needing(self, places: Sequence[Place]) -> set[int] | None:
        """The steps that go otherwise without these places. None if that tree does not import."""
        old = self._boot(places)
        if isinstance(old, NoBeforeError) or old.broke_import or self._fails_on_new_tables(old):
            return None
        if not flips.differing_steps(old.playbacks, self._afters):
            return set()
        control = self._boot_the_control()
        return flips.differing_steps(old.playbacks, (*self._afters, *control)) if control else set()

    def _for_the_report(self, places: Sequence[Place], marks: Sequence[Mark] = ()) -> Before | None:
        """The tree without these places. The report shows its answer, or why it gave none."""
        old = self._boot(places, marks)
        if isinstance(old, NoBeforeError):
            self.log = old.log
            self._obstacles.append(str(old))
            return None
        if self._fails_on_new_tables(old):
            self._obstacles.append(_MIGRATED)
            return None
        self._shown = self._shown or old
        return old

    def _boot(self, places: Sequence[Place], marks: Sequence[Mark] = ()) -> Before | NoBeforeError:
        session, change = self._session, self._target.change
        try:
            tree = baseline.tree_without(session.config, change, places)
        except NoBeforeError as error:
            return error
        for known, found in self._booted:
            if known == tree:
                return found
        try:
            found = baseline.from_tree(session, self._scenario, change, tree, marks=marks)
        except NoBeforeError as error:
            found = error
        self._booted.append((tree, found))
        return found

    def _boot_the_control(self) -> Sequence[Playback]:
        """Empty if it does not answer with the new code's statuses."""
        if self._control is None:
            try:
                control = baseline.from_control(self._session, self._scenario, self._target.change)
            except NoBeforeError:
                control = []
            self._control = control if _statuses(control) == _statuses(self._afters) else ()
        return self._control

    def _has_no_old_side(self) -> bool:
        """Whether a copy of the tree would have the whole edit, as one to an ignored `.env`."""
        edit, change = self._target.edit, self._target.change
        return bool(edit) and all(change.has_no_old_side(place.path) for place in edit)

    def _fails_on_new_tables(self, old: Before) -> bool:
        survey = self._session.survey
        rebuilt = (self._scenario.reset or bool(survey and survey.ran)) and old.source == "base"
        has_migrations = old.is_base and any(f.migration for f in self._target.change.files)
        return old.crashed and has_migrations and not rebuilt


def _effects_of(playbacks: Sequence[Playback]) -> list[Effects]:
    """Those of the first play."""
    return [played.response.effects for played in playbacks[0] if played.response.effects]


def _statuses(playbacks: Sequence[Playback]) -> list[int]:
    return [played.response.status for each in playbacks[:1] for played in each]
