"""Names the generated file that may have answered in the place of a changed line."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...change.listing import tracked_files
from ...evidence.verdict import Ground
from ...protocol import Report
from ...system import disk, names
from ..result import ProbeResult
from .visitor import Played

_MISSED = (Ground.EXPECTATION, Ground.NOT_RUN, Ground.DEMAND)
_MOST_NAMES = 3


def named_in(result: ProbeResult, playback: Sequence[Played]) -> ProbeResult:
    """The result, with the files named if a changed line did not run."""
    silent = [c for c in result.canaries if c.in_edit and c.watched and not (c.fired or c.deleted)]
    if not silent:
        return result
    found: list[str] = []
    for played in playback:
        reports = [played.answer.freshness.report, *(job.report for job in played.answer.jobs)]
        for report in reports:
            if report and report.opened and not played.login:
                found += _generated_before(silent[0].path, report)
    if not found:
        return result
    listed = ", ".join(list(dict.fromkeys(found))[:_MOST_NAMES])
    hint = (
        f"The request read {listed}, from before the edit. If that is a cache or a built file, "
        "delete it or build it again."
    )
    if result.ground in _MISSED:
        return replace(result, next=f"{result.next} {hint}")
    return replace(result, notes=(*result.notes, hint))


def _generated_before(edited: str, report: Report) -> list[str]:
    """A file counts as generated if the app wrote it, or if git does not track it."""
    root = Path(report.root)
    source = disk.status_of(str(root / edited))
    if source is None:
        return []
    by_hand = set(tracked_files(root)).difference(report.written)
    found = []
    for path in report.opened:
        status = disk.status_of(str(root / path))
        if path in by_hand or names.is_dotenv(path) or status is None:
            continue
        if status.st_mtime_ns < source.st_mtime_ns:
            found.append(path)
    return found
