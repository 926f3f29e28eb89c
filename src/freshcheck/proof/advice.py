"""For each kind of open place, a step that can reach it."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path

from ..change.place import Place, PlaceKind
from ..change.reading import is_lock_file
from ..detection import entry_points
from ..evidence.records import Failure, PlaceState, PlaceStatus
from ..system import names
from . import known_requests


def step_for_failure(failure: Failure, tree: str) -> str:
    """`tree` is the digest of today's change."""
    again = f"`{command_of(failure.again)}`" if failure.again else "it"
    if failure.tree != tree:
        return f"{failure.what} failed before your last edit: {failure.error}. Run {again} again."
    return f"{failure.what} fails: {failure.error}. Fix that, and run {again} again."


def command_of(again: Sequence[str]) -> str:
    return shlex.join(("freshcheck", *again))


def step_for(root: Path, state: PlaceState) -> str:
    place, where = state.place, state.where
    base = f" --base {state.base[:12]}" if state.base else ""
    if state.state is PlaceStatus.FAILED:
        return f"The last run to reach {where} `failed`: {state.detail}. Fix it, and run it again."
    if place.kind is PlaceKind.MIGRATION and not place.removed:
        return f"Run any probe with --sandbox{base}, or apply {where} and run one."
    if state.raised:
        return f"{where} raised {state.raised}. Fix it, or send a request for which it does not."
    # Once a pass has run a part of the place, the rest needs another request.
    if not state.receipt and (known := known_requests.probe_for(root, place)):
        return f"Run a probe that reaches {where}, such as `{known}`."
    if place.runs and (step := outside_requests(root, place.path, state.line)):
        return step
    is_declared = place.kind is PlaceKind.DECLARATION
    if is_declared and (command := entry_points.command_for(root, place.path, place.line)):
        return f"Run `freshcheck exec --no-server{base} -- {command}`, so that it uses {where}."
    if state.receipt and state.missing:
        return _for_the_rest(state)
    find = f"Run `{_diff_for(root, place)}{base}` to find"
    if place.kind is PlaceKind.TEMPLATE:
        return f"{find} a page that renders {where}, and probe that."
    if place.runs:
        return f"{find} a request that reaches {where}, and probe that."
    if is_lock_file(place.path):
        return f"Install what {where} lists, then run a probe of any path."
    if place.removed:
        return (
            f"Probe a request whose answer differs without {_named(state)}. If none does, run "
            f"{waiver_of(where)}."
        )
    if names.suffix(place.path) in names.ASSET_SUFFIXES:
        return f"{find} the path that serves {where}, and probe that."
    return f"{find} a request that reads {_named(state)} or depends on it, and probe that."


def _for_the_rest(state: PlaceState) -> str:
    """The step for a function or a template of which a part has run."""
    first = state.missing[0]
    if first.old_marks:
        return (
            f"Send a request that the old code led into `{first.source}`, deleted at "
            f"{state.where}. It has to be a GET, or have --sandbox."
        )
    what = f"evaluates `{first.source}` at {state.where}" if first.is_a_side else ""
    return (
        f"Vary `{state.detail}` so that it {what or f'reaches {state.where}'}. If no input can, "
        f"run {waiver_of(state.where)}."
    )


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
    for known in filter(None, (known_requests.probe_for(root, place) for place in places)):
        return f" This one does: `{known}`."
    return f" `{_diff_for(root, *places)}` looks for one."


def _diff_for(root: Path, *places: Place) -> str:
    known = (known_requests.access_flags(root, place) for place in places)
    return shlex.join(("freshcheck", "diff", *next(filter(None, known), ())))


def waiver_of(where: str) -> str:
    return f"`freshcheck proof --waive {shlex.quote(where)} --why REASON`"
