"""`proof --waive`: excuse a line, a place, a file, the files of a folder, or a failure."""

from __future__ import annotations

import difflib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..change.place import Canary, Place
from ..errors import UsageError
from ..evidence.records import PlaceState
from ..evidence.store import Store
from . import advice
from .book import Book

_CLAUSES = ("ExceptHandler", "match_case")


def waive(book: Book, store: Store, root: Path, folder: Path, where: str, why: str) -> None:
    """`where` is what a failure is called, `PATH` or `PATH:LINE`, from the root or `folder`."""
    failures = store.branch.failures
    if named := [failure for failure in book.failures() if failure.what == where]:
        if not why:
            step = f"Run {advice.waiver_of(where)}."
            raise UsageError("A waiver needs a reason.", next=step)
        failures.update({failure.key: replace(failure, waiver=why) for failure in named})
        return
    name, colon, number = where.rpartition(":")
    line = int(number) if colon and number.isdecimal() else None
    chosen = _choose(root, folder, where if line is None else name, line, book.states())
    if not why:
        raise UsageError(
            f"A waiver needs a reason. The nearest place is {chosen[0].place.where}.",
            next=f"Run {advice.waiver_of(chosen[0].where)}.",
        )
    for place in (each.place for each in chosen):
        record = book.record_of(place)
        if record.failed:  # what passed before no longer speaks for the place
            record = replace(record, evidence=(), failed="", receipt="")
        if keys := _keys_on(place, line, set(record.waived_lines)):
            record = replace(record, waived_lines=record.waived_lines | dict.fromkeys(keys, why))
        else:
            record = replace(record, waiver=why)
        store.put(place, record)
    settled = {each.place.label for each in book.states() if each.is_settled}
    excused = settled.intersection(each.place.label for each in chosen)
    for failure in book.failures():
        if failure.blamed and excused.issuperset(failure.blamed):
            failures[failure.key] = replace(failure, waiver=why)


def _keys_on(place: Place, line: int | None, waived: set[str]) -> list[str]:
    """The changed statements on a line. An `except` or a `case` goes with what is under it."""
    if line is None or not place.runs:
        return []
    pairs = list(zip(place.canaries, place.keys, strict=True))
    own = [canary for canary in place.canaries if canary.line <= line <= canary.end_line]
    # The sides of a statement over several lines go with it.
    own += [side for side in place.canaries if any(_holds(each, side) for each in own)]
    marks = {canary.mark for canary in own}
    marks.update(*(canary.guards for canary in own if canary.mark.node in _CLAUSES))
    marks.update(canary.mark for canary, key in pairs if own and key in waived)
    for clause in (canary for canary in place.canaries if canary.mark.node in _CLAUSES):
        if clause.guards and marks.issuperset(clause.guards):
            marks.add(clause.mark)
    return [key for canary, key in pairs if canary.mark in marks and key not in waived] or [
        key for canary, key in pairs if canary in own
    ]


def _holds(statement: Canary, side: Canary) -> bool:
    return side.is_a_side and statement.line <= side.line <= statement.end_line


def _choose(
    root: Path, folder: Path, name: str, line: int | None, states: Sequence[PlaceState]
) -> list[PlaceState]:
    where = name if line is None else f"{name}:{line}"
    paths = {Path(os.path.relpath(start / name, root)).as_posix() for start in (root, folder)}
    in_file = [each for each in states if each.place.path in paths]
    if line is None and not in_file:
        folders = tuple(f"{path}/" for path in paths)
        files = (each for each in states if advice.is_a_plain_file(each) and not each.is_settled)
        in_file = [each for each in files if each.place.path.startswith(folders)]
    chosen = [each for each in in_file if line is None or line in each.place.lines]
    if line is not None and chosen:
        exact = [each for each in chosen if line in (each.place.line, each.line)]
        chosen = exact or [min(chosen, key=lambda each: len(each.place.lines))]
    if chosen:
        return chosen
    if not states:
        raise UsageError(f"{where} is no place: there is no change.", next="Leave out --waive.")
    if not in_file:
        path = difflib.get_close_matches(name, [each.place.path for each in states], 1, 0)[0]
        in_file = [each for each in states if each.place.path == path]
    nearest = min(in_file, key=lambda each: abs(each.place.line - (line or 0)))
    raise UsageError(
        f"{where} is no place of the change. The nearest is {nearest.place.where}.",
        next=f"Run {advice.waiver_of(nearest.where)}.",
    )
