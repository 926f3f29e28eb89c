"""Sets the new code's answers against the old code's: comparisons, and flipped expectations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..change.place import Canary
from ..expect.comparison import Comparison, compare, steady, steady_diff
from ..expect.diff import Difference
from ..expect.expectation import Outcome
from ..protocol import Mark
from ..sides.session import DataSession
from . import baseline
from .baseline import Before, NoBeforeError
from .playback import Playback, reached, responses
from .scenario import Scenario
from .target import Target

_NOT_THE_CODE = (
    "The old server answered differently, but not because of its code: two servers that were "
    "started alike, one old and one new, do not show that difference."
)
_AS_THE_BASE = (
    "The base gives this answer too: the before that differs has only a part of your change. If "
    "the answer should be as on the base, use --unchanged."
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
_BROKE_OFF = "there is no before: the old code, or a repeat, did not get as far as this step"


class Contrast:
    """Boots the old code only when it is asked for and `running` will not do."""

    def __init__(
        self, session: DataSession, scenario: Scenario, target: Target, running: Before | None
    ) -> None:
        self._session, self._scenario, self._change = session, scenario, target.with_start
        self._edit = target.edit
        self._running = running
        paths = [place.path for place in self._edit.places]
        self._unversioned = paths if all(map(self._change.has_no_old_side, paths)) else []
        self._befores = [running] if running and self._is_old(running) else []
        self._used: Before | None = None
        self._unbootable = False
        self._notes: list[str] = []
        self._obstacles: list[str] = []  # why no before counts
        self.log = ""
        self.shows_only_an_undo = False  # the flip is no evidence for any place

    @property
    def before(self) -> Before | None:
        """The old side, for the report."""
        if self._used or self._scenario.compares:
            return self._used
        return self._running

    @property
    def notes(self) -> list[str]:
        is_shown = self.before is not None
        lead = "The before that is shown does not count." if is_shown else "There is no before."
        return [*(f"{lead} {reason}" for reason in self._obstacles), *self._notes]

    def diff(self, afters: Sequence[Playback]) -> list[Difference]:
        """How the answer to the last step differs."""
        if self.before is None or not self.before.playbacks:
            return []
        if not reached((*self.before.playbacks, *afters), len(self._scenario.steps) - 1):
            return []
        masks = self._scenario.steps[-1].masks
        return steady_diff(responses(self.before.playbacks, -1), responses(afters, -1), masks)

    def compare(self, afters: Sequence[Playback]) -> Iterator[tuple[Outcome, bool]]:
        """The outcome of each `--changed` and `--unchanged`, and whether it is conclusive."""
        old = None
        # A copy that has the edit itself would make any `--unchanged` hold.
        has_an_old_side = not self._unversioned or any(b.is_base for b in self._befores)
        if has_an_old_side or not self._asks_for_unchanged():
            old = self._old(start=False)
        else:
            self._obstacles.append(_UNVERSIONED.format(path=self._unversioned[0]))
        for position, played in enumerate(afters[0]):
            step, number = played.step, self._scenario.number(position)
            for subject, changed in step.comparisons:
                if old is None or not reached((*old.playbacks, *afters), position):
                    text = f"{'changed' if changed else 'unchanged'} {subject}"
                    note = _BROKE_OFF if old else "there is no before"
                    yield Outcome(text, False, note=note, step=number), False
                    continue
                before, after = responses(old.playbacks, position), responses(afters, position)
                found = compare(
                    subject, changed=changed, before=before, after=after, masks=step.masks
                )
                present = bool(subject.select(after[0]))
                outcome = Outcome(
                    found.expect, found.passed, found.actual, present, found.note, number
                )
                yield outcome, found.conclusive

    def _asks_for_unchanged(self) -> bool:
        return any(not changed for step in self._scenario.steps for _, changed in step.comparisons)

    def entered_before(self, deleted: Sequence[Canary], *, start: bool) -> set[Mark]:
        """The marks of those deleted branches and handlers that the old code enters."""
        if not deleted or self._unbootable:
            return set()
        # A running server will not do: canaries go only into code that is on its disk.
        old = self._boot(start, [mark for canary in deleted for mark in canary.old_marks])
        fired = old.fired if old else set()
        return {canary.mark for canary in deleted if not fired.isdisjoint(canary.old_marks)}

    def flipped(self, afters: Sequence[Playback]) -> bool | None:
        """Whether the edit made a false expectation true. None if there is no before."""
        if self._edit.mixed and self._edit.start:
            old = self._old(start=True)
            # Proven files may not work with the old version of the others.
            if old is None or old.crashed:
                self._used, self._unbootable = None, False
                return self._flipped_since(afters, start=False)
        found = self._flipped_since(afters, start=True)
        if found and self._edit.start and (self._edit.mixed or self._edit.also_undoes):
            # That tree differs by more than the open places, or may not work as a whole.
            base = self._old(start=False)
            if base and _has_flipped(base.playbacks, afters):
                return True
            self.shows_only_an_undo = self._edit.also_undoes
            if base and not self.shows_only_an_undo:
                self._notes.append(_AS_THE_BASE)
                return False
        if found or not self._edit.undoes:
            return found
        # After an undo, the request may show either that or the work which is left.
        return self._flipped_since(afters, start=False) or found

    def flipped_since_the_base(self, afters: Sequence[Playback]) -> bool:
        """Whether the change as a whole made a false expectation true, proven work included."""
        shown, self._used = self._used, None
        if self._flipped_since(afters, start=False):
            return True
        self._used = shown
        return False

    def _flipped_since(self, afters: Sequence[Playback], *, start: bool) -> bool | None:
        """The old code is the base, or with `start` the tree as the edit found it."""
        old = self._old(start=start)
        if old is None:
            return None
        if not _has_flipped(old.playbacks, afters):
            return False
        if old.source == "base":
            confirmed = self._confirm_for_copy(old, afters, start)
        else:
            confirmed = self._confirm_for_running(old, afters, start)
        if confirmed:
            return True
        if confirmed is None:
            self._obstacles.append(_COPY_DIFFERS)
        else:
            self._notes.append(_NOT_THE_CODE)
        # A comparison has no meaning without a before.
        return False if self._scenario.compares else confirmed

    def _confirm_for_copy(
        self, old: Before, afters: Sequence[Playback], start: bool
    ) -> bool | None:
        """Rule out the copy's port and the files that it lacks. None if it may be those."""
        rebooted: Sequence[Playback] = ()
        if not _has_flipped(old.playbacks, afters, exact=True):
            # A pid, or a set's order, differs between any two boots.
            rebooted = _playbacks(self._boot_old(start))
        control = self._boot_new()
        if not _has_flipped((*old.playbacks, *rebooted), afters):
            return False
        return True if control and _has_flipped(old.playbacks, control) else None

    def _confirm_for_running(self, old: Before, afters: Sequence[Playback], start: bool) -> bool:
        """Rule out what the running server remembered, and a restart forgot."""
        if old.holds_ignored_files:  # a copy would be given today's
            return True
        again = self._boot_old(start)
        rebooted = _playbacks(again)
        control = self._boot_new() if again and not again.was_early else ()
        if _has_flipped((*old.playbacks, *rebooted), afters):
            return True
        if not _has_flipped(old.playbacks, afters, exact=True):
            return False
        if again and again.was_early:
            control = self._boot_new()
        if not control or _statuses(control) != _statuses(afters):
            # A copy lacks something that the app needs.
            return not (rebooted and _has_flipped(old.playbacks, rebooted))
        # A value that only this one boot gives, such as a count of boots, is not the edit's doing.
        return _has_flipped(old.playbacks, control) and _has_flipped(rebooted, control)

    def _boot_old(self, start: bool) -> Before | None:
        try:
            return baseline.from_base(self._session, self._scenario, self._change, start=start)
        except NoBeforeError:
            return None

    def _boot_new(self) -> Sequence[Playback]:
        try:
            return baseline.from_control(self._session, self._scenario, self._change)
        except NoBeforeError:
            return ()

    def _is_old(self, running: Before) -> bool:
        has_todays_files = self._unversioned and not running.holds_ignored_files
        return not (has_todays_files or self._fails_on_new_tables(running))

    def _fails_on_new_tables(self, old: Before) -> bool:
        survey = self._session.survey
        rebuilt = (self._scenario.reset or bool(survey and survey.ran)) and old.source == "base"
        return old.crashed and not rebuilt and any(file.migration for file in self._change.files)

    def _boot(self, start: bool, marks: Sequence[Mark] = ()) -> Before | None:
        session, scenario = self._session, self._scenario
        try:
            found = baseline.from_base(session, scenario, self._change, start=start, marks=marks)
        except NoBeforeError as error:
            self._unbootable, self.log = True, error.log
            self._obstacles.append(str(error))
            return None
        self._befores.append(found)
        return found

    def _old(self, *, start: bool) -> Before | None:
        found = next((b for b in self._befores if (b.is_edit_start if start else b.is_base)), None)
        if found is None and start and self._unversioned:
            self._obstacles.append(_UNVERSIONED.format(path=self._unversioned[0]))
        elif found is None and not self._unbootable:
            found = self._boot(start)
        if found and self._fails_on_new_tables(found):
            self._obstacles.append(_MIGRATED)
            return None
        self._used = self._used or found
        return found


def _playbacks(old: Before | None) -> Sequence[Playback]:
    return old.playbacks if old else ()


def _statuses(playbacks: Sequence[Playback]) -> list[int]:
    return [played.response.status for played in playbacks[0]]


def _has_flipped(
    olds: Sequence[Playback], news: Sequence[Playback], *, exact: bool = False
) -> bool:
    """With `exact`, only a flip counts that no mere difference in a value could give."""
    for position, played in enumerate(news[0]):
        if not reached(news, position):
            return False
        if _is_a_dead_end(olds, position) and not any(new[position].dead_ends for new in news):
            return True
        if not reached(olds, position):
            return False
        before = responses(olds, position)
        for number, expectation in enumerate(played.step.expectations):
            was_true = any(old[position].outcomes[number].passed for old in olds)
            is_true = all(new[position].outcomes[number].passed for new in news)
            if was_true or not is_true:
                continue
            if expectation.is_about_presence:  # which can be steady while the value is not
                return True
            if steady(expectation.subject, before) and (expectation.is_exact or not exact):
                return True
        after, masks = responses(news, position), played.step.masks
        for subject in (subject for subject, changed in played.step.comparisons if changed):
            found = compare(subject, changed=True, before=before, after=after, masks=masks)
            if _differs_in_kind(found) if exact else found.differences:
                return True
    return False


def _is_a_dead_end(olds: Sequence[Playback], position: int) -> bool:
    """Whether the old code always lacks what this step captures, or the form that it submits."""
    return all(position < len(old) and old[position].dead_ends for old in olds)


def _differs_in_kind(found: Comparison) -> bool:
    return any(each.kind != "changed" or each.path == "status" for each in found.differences)
