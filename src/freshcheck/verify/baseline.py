"""The before: what the old code answers. It counts only with proof that the code was the old."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..change.export import old_versions, require_unmoved
from ..change.listing import project_files
from ..change.place import FileChange, Place, PlaceKind
from ..change.reading import Change
from ..change.revert import Versions, taken_back
from ..config import Config
from ..errors import FreshcheckError, NoSandboxError, UnreachableError
from ..protocol import Cause, Fault, Kind, Mark, Report
from ..services import cmdline
from ..sides.session import DataSession
from ..sides.side import Side
from ..stamp import Stamp, State
from ..system import disk, names
from . import playback
from .exchange import Answer
from .playback import Playback
from .result import Answered
from .scenario import Scenario
from .target import Target

# The running server is asked before it is known whether a before is needed, so no stream and no
# `--wait` gets long there.
_PATIENCE = 2.0


@dataclass(frozen=True)
class Before:
    source: str  # "running" or "base"
    stamp: Stamp | None
    playbacks: tuple[Playback, ...] = ()  # none for a scenario that is played only once
    is_base: bool = False
    is_without_the_edit: bool = False  # a running server that has all of the change but the edit
    holds_ignored_files: bool = False  # old ones, such as a .env file or a build's output
    copied_at: float = 0.0  # when a side last copied a database

    @property
    def crashed(self) -> bool:
        return any(answer.response.status >= 500 for answer in _answers(self.playbacks))

    @property
    def broke_import(self) -> bool:
        reports = (answer.freshness.report for answer in _answers(self.playbacks))
        return any(report.broke_import for report in reports if report)

    @property
    def side(self) -> Answered:
        status = self.playbacks[0][-1].response.status if self.playbacks else None
        return Answered(status, self.stamp, self.source)


class NoBeforeError(FreshcheckError):
    """The old code could not be made to answer. `log` is the end of its output."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


def _answers(playbacks: Sequence[Playback]) -> list[Answer]:
    return [played.answer for each in playbacks for played in each]


def from_running(session: DataSession, scenario: Scenario, target: Target) -> Before | None:
    """Ask the server that is about to be replaced, in case it holds an old tree."""
    running, change = session.running, target.change
    if running is None or running.greeting is None or session.sandbox:
        return None
    unasked = Before("running", running.greeting.stamp)
    # A watched server has the new code already, and a request would spoil its clean boot.
    if running.is_watched:
        return None
    if not scenario.repeatable:
        return unasked
    trees = (change.differing(), _files_of_the_edit(target))
    replay = partial(playback.replay, session, running, scenario, patience=_PATIENCE)
    try:
        playbacks = [replay()]
        if any(played.timed_out or played.login for played in playbacks[0]):
            return unasked
        if any(_holds(_answers(playbacks), change, paths) for paths in trees):
            playbacks.append(replay())
    except FreshcheckError:
        return unasked
    answers = _answers(playbacks)
    report = answers[0].freshness.report
    return Before(
        "running",
        answers[0].freshness.stamp,
        tuple(playbacks),
        is_base=_holds(answers, change, trees[0]),
        is_without_the_edit=_holds(answers, change, trees[1]),
        holds_ignored_files=bool(report and change.revision and _ignored_faults(report, change)),
    )


def _files_of_the_edit(target: Target) -> list[str] | None:
    """None if one of them has proven work too, which no running server has by itself."""
    keys = {place.key for place in target.edit}
    if not target.change.revision:
        return None
    proven = {place.path for place in target.places if place.key not in keys}
    if any(place.path in proven for place in target.edit):
        return None
    return [path for path in target.change.differing() if path not in proven]


def _holds(answers: list[Answer], change: Change, old: Collection[str] | None) -> bool:
    """Whether each answer came from today's tree, with the `old` files as the base has them."""
    if old is None:
        return False
    for answer in answers:
        report, faults = answer.freshness.report, answer.freshness.faults
        if report is None or answer.jobs:  # a worker may have imported the new code
            return False
        if change.revision is None:
            # With no commit to go back to, the code that was running is all the old code there is.
            if answer.freshness.state is not State.STALE:
                return False
        elif faults != report.faults or not _ledger_matches(report, change, old):
            return False
    return True


def _served(report: Report, change: Change) -> list[FileChange]:
    """The change, without the tests and docs that this server never took."""
    taken = {each.path for each in report.inputs}
    return [file for file in change.files if file.path in taken or not names.is_aside(file.path)]


def _ignored_faults(report: Report, change: Change) -> list[str]:
    known = set(change.differing())
    return [fault.path for fault in report.faults if fault.path not in known]


def _has_old_ignored_files(report: Report, change: Change, paths: Collection[str]) -> bool:
    """Whether the server still holds git-ignored files, such as `.env` or what a build made.

    A boot of the base would be given the new ones. Beside a change that the server takes itself,
    they could take its credit.
    """
    kept = all(fault.state is State.STALE for fault in report.faults)
    taken = {each.path for each in report.inputs if not each.path.endswith(".po")}
    beside = [f for f in _served(report, change) if f.path not in paths]
    is_alone = not any(file.path in taken or names.is_python(file.path) for file in beside)
    if not (kept and is_alone) or any(path.startswith("..") for path in paths):
        return False
    # A file that a later commit removed is not among the project's either.
    present = all(os.path.exists(os.path.join(report.root, path)) for path in paths)
    return present and set(paths).isdisjoint(project_files(Path(report.root)))


def _ledger_matches(report: Report, change: Change, paths: Collection[str]) -> bool:
    old = {path: change.old_digest(path) for path in paths}
    if any(fault.cause is not Cause.CHANGED for fault in report.faults):
        return False
    others = [fault.path for fault in report.faults if fault.path not in old]
    if others and not _has_old_ignored_files(report, change, others):
        return False
    for taken in report.inputs:
        if taken.kind is Kind.LISTING:
            prefix = "" if taken.path == "." else taken.path + "/"
            if any(old.get(prefix + name) == disk.ABSENT for name in taken.digests):
                return False
        elif then := old.get(taken.path):
            held = {then if d == disk.PRESENT and then != disk.ABSENT else d for d in taken.digests}
            if held != {then} and taken.path not in report.written:
                return False
    # A file that the old tree had and the process never took may have been gone when it booted.
    taken_paths = {taken.path for taken in report.inputs}
    removed = (file.path for file in _served(report, change) if file.removed)
    return all(path in taken_paths for path in removed if path in old)


def begin_early(
    session: DataSession, scenario: Scenario, target: Target, running: Before | None
) -> None:
    """Boot the old trees that the run is sure to need beside the new code, and not after it."""
    if scenario.reset or not all(step.repeatable for step in scenario.steps):
        return
    if scenario.compares and not (running and running.is_base):
        session.needs_a_new_boot = True  # the base reads today's data, so the new code must too
        begin(session, target.change)
        return
    # No expression reads such a declaration, so it is proven only if it is needed.
    places = [place for place in target.left_open() if place.kind is PlaceKind.DECLARATION]
    unread = [place for place in places if not (place.uses or place.is_used_by_loading)]
    if len(unread) == 1 and not _migrates(target.change):
        begin(session, target.change, unread)
        session.begin_early({})


def begin(session: DataSession, change: Change, places: Sequence[Place] | None = None) -> None:
    """Start to boot the tree without these places, by default the base."""
    if not _migrates(change):
        with contextlib.suppress(FreshcheckError):  # `from_tree` meets it again, and reports it
            session.begin_early(tree_without(session.config, change, places))


def tree_without(
    config: Config, change: Change, places: Collection[Place] | None, *, keeps_tests: bool = False
) -> Versions:
    """Today's tree with these places taken back. Without all of them, or None, it is the base."""
    try:
        base = old_versions(config.root, change, scripts=_scripts(config))
    except FreshcheckError as error:
        raise NoBeforeError(str(error)) from None
    keys = {place.key for place in places or ()}
    if places is None or keys.issuperset(place.key for place in change.places):
        tests = {file.path for file in change.differences if file.is_test} if keeps_tests else ()
        return {path: version for path, version in base.items() if path not in tests}
    versioned = [place for place in places if not change.has_no_old_side(place.path)]
    tree = taken_back(change, versioned)
    if tree is None:
        raise NoBeforeError("The edit cannot be taken back apart from the work that is proven.")
    return tree


def _migrates(change: Change) -> bool:
    return any(file.migration for file in change.files)


def from_base(
    session: DataSession,
    scenario: Scenario,
    change: Change,
    *,
    marks: Sequence[Mark] = (),
    one_boot: bool = False,
) -> Before:
    tree = tree_without(session.config, change, None)
    return from_tree(session, scenario, change, tree, marks=marks, one_boot=one_boot)


def from_tree(
    session: DataSession,
    scenario: Scenario,
    change: Change,
    tree: Versions,
    *,
    marks: Sequence[Mark] = (),
    one_boot: bool = False,
) -> Before:
    """Boot an old tree, and play the scenario on it under `marks`."""
    playbacks, copied_at = _on_a_side(session, scenario, change, tree, marks, one_boot)
    answers = _answers(playbacks)
    for answer in answers:
        _require_old(answer, session.config.root, tree)
    is_base = tree == tree_without(session.config, change, None)
    return Before(
        "base", answers[0].freshness.stamp, tuple(playbacks), is_base, copied_at=copied_at
    )


def from_control(
    session: DataSession, scenario: Scenario, change: Change, *, one_boot: bool = False
) -> list[Playback]:
    """What the new code answers where the base ran: on a side, on another port, newly booted."""
    return _on_a_side(session, scenario, change, {}, (), one_boot)[0]


def _on_a_side(
    session: DataSession,
    scenario: Scenario,
    change: Change,
    versions: Versions,
    marks: Sequence[Mark],
    one_boot: bool,
) -> tuple[list[Playback], float]:
    """Two plays, the first under `marks`, and the time at which its data was copied."""
    if not change.in_git:
        raise NoBeforeError("Outside git there is no old code to boot.")
    if session.recipe is None:
        raise NoBeforeError("There is no `command` to boot the old code with.")
    resets_real_data = scenario.reset and not session.sandbox
    playbacks: list[Playback] = []
    try:
        with contextlib.ExitStack() as cleanup:
            if resets_real_data and _migrates(change):
                cleanup.callback(session.reset)  # or the data would keep the old migrations
            side = cleanup.enter_context(session.side(versions))
            for armed in (marks, ()):
                if resets_real_data:
                    side.reset_the_real_data()
                elif playbacks and session.sandbox and not one_boot:
                    side.start_over()
                playbacks.append(_play(session, side, scenario, armed))
            require_unmoved(session.config.root, change)
    except NoBeforeError:
        raise
    except NoSandboxError as error:
        raise NoBeforeError(f"The old code runs only in a sandbox. {error} {error.next}") from None
    except FreshcheckError as error:
        log = error.log if isinstance(error, UnreachableError) else ""
        raise NoBeforeError(f"The base did not boot or answer. {error}", log) from None
    return playbacks, side.copied_at


def _play(session: DataSession, side: Side, scenario: Scenario, marks: Sequence[Mark]) -> Playback:
    server = session.serve_beside(side)
    if scenario.reset and session.sandbox and session.config.reset:
        side.run("reset", session.config.reset)
    played = playback.play(session, server, scenario, marks, side=side, go_on=True)
    side.require_copies()
    # What the new code was refused as well makes no difference between the two.
    alike = set(session.sandbox.refusals if session.sandbox else ())
    if not alike.issuperset(side.refusals):
        raise NoBeforeError("The old code's answer is the sandbox's doing.")
    if played[0].login:
        raise NoBeforeError(f"On the base, the login failed at {played[0].step.name}.")
    return tuple(replace(each, answer=as_if_in(each.answer, side, session)) for each in played)


def _scripts(config: Config) -> list[str]:
    """The shell scripts that the settings run, and all that `reset` names: no part of the edit."""
    programs = (*cmdline.parse(config.command), *cmdline.parse(config.build))
    scripts = [*cmdline.words(config.reset), *(each.script for each in programs if each.script)]
    return list(map(os.path.normpath, scripts))


def _require_old(answer: Answer, working_tree: Path, tree: Versions) -> None:
    report, faults = answer.freshness.report, answer.freshness.faults
    for fault in (fault for fault in faults if not _comes_with_a_copy(fault)):
        if fault.cause is Cause.JOB:
            raise NoBeforeError(f"The base did not run the old code. {fault.reason}")
        raise NoBeforeError(f"The base did not run the old code: {fault.path}: {fault.reason}.")
    new = {os.path.normpath(working_tree / path) for path in tree}
    for taken in report.inputs if report else ():
        if report and os.path.realpath(os.path.join(report.root, taken.path)) in new:
            raise NoBeforeError(f"The base took {taken.path} from the working tree.")


def _comes_with_a_copy(fault: Fault) -> bool:
    """A copy has today's packages, and its file times say nothing about what was built."""
    unbuilt_by_time = fault.cause is Cause.UNBUILT and fault.state is not State.STALE
    return unbuilt_by_time or fault.cause is Cause.UNSYNCED


def as_a_before(session: DataSession, side: Side, tree: Versions, answer: Answer) -> Answer:
    """An answer from a side with this old tree. Raises NoBeforeError if other code made it."""
    _require_old(answer, session.config.root, tree)
    return as_if_in(answer, side, session)


def as_if_in(answer: Answer, side: Side, session: DataSession) -> Answer:
    """With the side's path in the body replaced by the new code's, since that is no difference."""
    copy, root = os.fsencode(side.config.tree), os.fsencode(session.config.tree)
    body = answer.response.body.replace(copy, root)
    return replace(answer, response=replace(answer.response, body=body))
