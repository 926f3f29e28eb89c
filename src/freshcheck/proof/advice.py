"""For each kind of open place, a step that can reach it."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Sequence
from pathlib import Path

from ..change.place import Place, PlaceKind
from ..change.reading import is_lock_file
from ..detection import entry_points
from ..evidence.records import Failure, PlaceState, PlaceStatus
from ..system import names
from .searches import Known, Searches

_WIDEST, _MANY_FILES = 60, 10


def step_for_failure(failure: Failure, tree: str) -> str:
    """`tree` is the digest of today's change."""
    again = f"`{command_of(failure.again)}`" if failure.again else "it"
    error = failure.error.rstrip(".")
    if failure.tree != tree:
        return f"{failure.what} failed before your last edit: {error}. Run {again} again."
    return f"{failure.what} fails: {error}. Fix that, and run {again} again."


def command_of(again: Sequence[str]) -> str:
    return shlex.join(("freshcheck", *again))


def step_for(root: Path, state: PlaceState, known: Known) -> str:
    """Each step is named only until it has been tried. The last ones are for a person to write."""
    place, where = state.place, state.where
    base = ("--base", state.base[:12]) if state.base else ()
    if state.state is PlaceStatus.FAILED:
        remedy = "Fix the code or that probe, and run it again."
        return f"The last run to reach {where} `failed`: {state.detail}. {remedy}"
    if state.raised:
        return f"{where} raised {state.raised}. Fix it, or send a request for which it does not."
    if known.probe:
        return f"Run a probe that reaches {where}, such as `{shlex.join(known.probe)}`."
    if is_lock_file(place.path):
        return f"Install what {where} lists, then run a probe of any path."
    if place.kind is PlaceKind.MIGRATION and not place.removed:
        return (
            f"Run any probe with {shlex.join(('--sandbox', *base))}, or apply {where} and run one."
        )
    if place.runs and (step := outside_requests(root, place.path, state.line)):
        return step
    is_declared = place.kind is PlaceKind.DECLARATION
    if is_declared and (command := entry_points.command_for(root, place.path, place.line)):
        flags = shlex.join(("--no-server", *base))
        return f"Run `freshcheck exec {flags} -- {command}`, so that it uses {where}."
    if not (known.was_searched or known.was_tested):
        command = command_of(("verify", *known.access, *base))
        return f"Run `{command}`, which looks for a test or a request that {_goal(state)}."
    if known.step_for_tests:
        return known.step_for_tests
    if known.step:
        step = known.step.replace("`freshcheck diff", "`freshcheck verify").rstrip(".")
        return f"{step}. Or write a test that {_goal(state)}."
    return _by_hand(state, known)


def is_a_plain_file(state: PlaceState) -> bool:
    return state.place.kind is PlaceKind.FILE and not names.is_python(state.place.path)


def about_its_folder(state: PlaceState, unsettled: Sequence[PlaceState]) -> str:
    """A sentence to append, if the file is one of too many to prove one by one."""
    folder = state.place.path.partition("/")[0]
    paths = (each.place.path for each in unsettled if is_a_plain_file(each))
    inside = [path for path in paths if path.startswith(f"{folder}/")]
    if not is_a_plain_file(state) or len(inside) < _MANY_FILES:
        return ""
    folder = posixpath.commonpath(inside)
    return f" If the {len(inside)} open files in {folder} are generated, run {waiver_of(folder)}."


def _by_hand(state: PlaceState, known: Known) -> str:
    """A test to write, a request to fill in, or a waiver."""
    there = f" in {known.test_file}" if known.test_file else ""
    ways = [f"Write a test{there} that {_goal(state)}, and run `freshcheck verify`."]
    if names.suffix(state.place.path) in names.ASSET_SUFFIXES and not state.place.removed:
        ways = [f"Probe the path that serves {state.where}, and expect something of its new text."]
    elif known.route:
        ways.append(f"Or fill in `freshcheck probe {known.route} --expect '...'`.")
    elif state.detail:
        ways.append(f"Or vary `{state.detail}`.")
    return " ".join((*ways, f"If nothing can, run {waiver_of(state.where)}."))


def _goal(state: PlaceState) -> str:
    """What a test or a request has to do for the place. It follows "that"."""
    place, where = state.place, state.where
    if place.removed:
        return f"goes otherwise without {_named(state)}"
    if not (place.runs and state.missing):
        verb = "serves" if names.suffix(place.path) in names.ASSET_SUFFIXES else "depends on"
        return f"{verb} {_named(state)}"
    first = state.missing[0]
    source = first.source if len(first.source) <= _WIDEST else first.source[:_WIDEST] + "…"
    if first.old_marks:
        return f"would have entered `{source}`, deleted at {where}"
    if place.kind is PlaceKind.TEMPLATE:
        return f"renders {where}"
    return f"{'evaluates' if first.is_a_side else 'runs'} `{source}` at {where}"


def _named(state: PlaceState) -> str:
    return f"{state.place.name} ({state.where})" if state.place.name else state.where


def outside_requests(root: Path, path: str, line: int) -> str | None:
    """The step for a line of a command or of a job, which no request runs by itself."""
    if command := entry_points.command_for(root, path, line):
        return f"Run `freshcheck exec --no-server -- {command}`, so that it reaches {path}:{line}."
    if entry_points.is_a_job(root, path, line):
        return (
            f"Probe the request that enqueues the job, with an input that reaches {path}:{line}. "
            "Its worker has to be in [services.NAME], as `freshcheck init --workers` saves it."
        )
    return None


def where_to_look(root: Path, places: Sequence[Place]) -> str:
    """A sentence to append, for a probe whose request missed these places."""
    known = list(map(Searches(root).of, places))
    for each in (each for each in known if each.probe):
        return f" This one does: `{shlex.join(each.probe)}`."
    if known and all(each.was_searched for each in known):
        return " No search has found one, so `freshcheck proof` says what is left."
    access = next(filter(None, (each.access for each in known)), ())
    return f" `{command_of(('verify', *access))}` looks for one."


def waiver_of(where: str) -> str:
    return f"`freshcheck proof --waive {shlex.quote(where)} --why REASON`"
