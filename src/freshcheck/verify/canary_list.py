"""The canaries of a run, each with whether it fired, for its report."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ..change.hand_placed import find_placed
from ..change.place import Canary
from ..protocol import Mark
from .result import CanaryResult
from .scenario import Demands
from .seen import Seen
from .target import Target


def canary_results(target: Target, demands: Demands, seen: Seen) -> tuple[CanaryResult, ...]:
    found = (
        *_results(target, seen.fired, demands.canaries),
        *_placed(target.config.root, demands.names, seen.named),
    )
    return tuple(replace(each, watched=each.fired or _was_watched(each, seen)) for each in found)


def _was_watched(canary: CanaryResult, seen: Seen) -> bool:
    return seen.report is not None and canary.mark not in seen.unwatched


def _results(
    target: Target, fired: Collection[Mark], demanded: Collection[Canary]
) -> list[CanaryResult]:
    in_edit = {canary.mark for place in target.edit for canary in place.canaries}
    wanted = {canary.mark for canary in demanded}
    changed = (canary for file in target.change.files for canary in file.canaries)
    canaries = {c.mark: c for c in (*demanded, *changed)}.values()
    return [
        CanaryResult(
            c.path,
            c.line,
            c.mark in fired,
            c.source,
            c.mark in in_edit,
            c.deleted,
            c.mark in wanted,
            mark=c.mark,
        )
        for c in sorted(canaries, key=lambda canary: (canary.path, canary.line))
    ]


def _placed(root: Path, wanted: Collection[str], fired: Collection[str]) -> list[CanaryResult]:
    """The hand-placed canaries that were demanded or that fired."""
    places = {placed.name: placed for placed in find_placed(root)} if wanted or fired else {}
    return [
        CanaryResult(
            path=places[name].path if name in places else "",
            line=places[name].line if name in places else 0,
            fired=name in fired,
            source=f'canary("{name}")',
            demanded=name in wanted,
            name=name,
        )
        for name in sorted({*wanted, *fired})
    ]
