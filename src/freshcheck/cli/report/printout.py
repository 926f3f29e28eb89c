"""A probe's result for people: the verdict, then the evidence, then the next thing to do."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from ...evidence.verdict import Verdict
from ...expect.diff import Difference
from ...expect.expectation import Outcome
from ...protocol import Fault
from ...stamp import Stamp
from ...verify.result import Answered, CanaryResult, ProbeResult, StepResult, crash_text
from .. import terminal
from ..terminal import evidence_lines, plain, styled, value
from .proof import still_open

_MOST = 8
_MOST_UNRUN = 5


def print_result(result: ProbeResult, *, as_json: bool) -> None:
    if as_json:
        terminal.print_json(result.to_json())
    else:
        terminal.print_lines(lines(result))


def lines(result: ProbeResult) -> Iterator[str]:
    yield f"{styled(result.verdict.value)}  {plain(result.request)}".rstrip()
    yield plain(result.summary)
    # An answer from old code says nothing about the edit, so its canaries are beside the point.
    canaries = result.canaries if result.verdict is not Verdict.STALE else ()
    sections = (
        [f"also {plain(crash_text(crash))}" for crash in result.crashes[1:_MOST]],
        [*_side("before", result.before), *_side("after", result.after)],
        [*fault_lines(result.stale)],
        [*_step_lines(result.steps, result.expectations), *_diff(result.diff)],
        [*canary_lines(canaries)],
        [*(f"note: {plain(note)}" for note in result.notes), *bystander_lines(result)],
        terminal.block(result.log, "| "),
        still_open(result.places, result.failures),
    )
    yield from evidence_lines(sections, result.next)


def stamp_text(stamp: Stamp | None) -> str:
    if stamp is None:
        return "no stamp"
    state = styled(stamp.state.value) + " " * (7 - len(stamp.state.value))
    build = plain(f"{stamp.build[:6]}…{stamp.build[-4:]}")
    return f"{state}  build {build}  boot {plain(stamp.boot[:6])}  loaded {plain(stamp.loaded)}"


def _side(name: str, side: Answered | None) -> Iterator[str]:
    if side:
        source = "  (the base)" if side.source == "base" else ""
        yield f"{name:<6}  {side.status or '---'}  {stamp_text(side.stamp)}{source}"


def fault_lines(faults: Sequence[Fault], *, times: bool = False) -> Iterator[str]:
    most = 3 * _MOST if times else _MOST
    for fault in faults[:most]:
        where = "" if fault.path == "." else f"{plain(fault.path)}: "
        yield where + plain(fault.reason)
        known = (("loaded", fault.loaded), ("changed", fault.changed)) if times else ()
        if moments := [f"{what} {_clock(at)}" for what, at in known if at]:
            yield "  " + styled(", ".join(moments), "dim")
    yield from _more(len(faults) - most, "inputs")


def _clock(at: float) -> str:
    today = time.localtime(at)[:3] == time.localtime()[:3]
    return time.strftime("%H:%M:%S" if today else "%Y-%m-%d %H:%M:%S", time.localtime(at))


def _step_lines(steps: Sequence[StepResult], outcomes: Sequence[Outcome]) -> Iterator[str]:
    """A line for each step, and detail for one that failed. A lone step is all detail."""
    if len(steps) <= 1:
        yield from _outcome_lines(outcomes)
        yield from (line for step in steps for line in _detail_lines(step))
        return
    marks = {True: styled("pass", "verified"), False: styled("FAIL", "failed"), None: "skip"}
    # A login has a line only if it failed, and then it comes before step 1.
    first = 0 if any(outcome.step == 0 and not outcome.passed for outcome in outcomes) else 1
    for number, step in enumerate(steps, first):
        status = step.status or "---"
        yield f"{marks[step.passed]}  {number or ' '}  {status}  {plain(step.request)}"
        if step.passed is False:
            own = [outcome for outcome in outcomes if outcome.step == number]
            yield from (f"      {line}" for line in (*_outcome_lines(own), *_detail_lines(step)))


def _detail_lines(step: StepResult) -> Iterator[str]:
    for key, detail in step.details.items():
        label = {"url": "ended at", "location": "Location"}.get(key, key)
        yield f"{label}: {plain(detail) if isinstance(detail, str) else value(detail, 400)}"


def _outcome_lines(outcomes: Sequence[Outcome]) -> Iterator[str]:
    for outcome in outcomes:
        mark = styled("pass", "verified") if outcome.passed else styled("FAIL", "failed")
        implied = outcome.passed and " == " in outcome.expect
        got = [f"got {value(outcome.actual)}"] if outcome.found and not implied else []
        details = "; ".join(filter(None, [*got, plain(outcome.note)]))
        yield f"{mark}  {plain(outcome.expect)}" + (f"  ({details})" if details else "")


def _diff(differences: Sequence[Difference]) -> Iterator[str]:
    for each in differences[:_MOST]:
        old, new = value(each.before, 50), value(each.after, 50)
        if each.kind == "added":
            change = f"added {new}"
        elif each.kind == "removed":
            change = f"removed, was {old}"
        else:
            change = f"{old} -> {new}"
        yield f"diff  {plain(each.path)}: {change}"
    yield from _more(len(differences) - _MOST, "differences")


def canary_lines(canaries: Sequence[CanaryResult]) -> Iterator[str]:
    """The lines that matter most as source, and the rest as a count for each file."""
    ranked = sorted(canaries, key=lambda c: (not c.demanded, not c.in_edit))
    silent = [c for c in ranked if not c.fired]
    fired = [c for c in ranked if c.fired]
    most_fired = _MOST // 2 if silent else _MOST
    # Beside lines that ran, those of other files are most likely another request's.
    files_run = {c.path for c in fired}
    listed = [c for c in silent if c.demanded or c.path in files_run or not fired][:_MOST_UNRUN]
    shown = [*fired[:most_fired], *listed]
    places = {c: plain(f"{c.path}:{c.line}" if c.line else "?") for c in shown}
    width = max(map(len, places.values()), default=0)
    for canary in sorted(shown, key=lambda c: (c.path, c.line)):
        source = plain(("deleted: " if canary.deleted else "") + canary.source)
        if len(source) > 70:
            source = source[:69] + "…"
        where = f"  (in {plain(canary.service)})" if canary.service else ""
        yield f"{_fate(canary)}  {places[canary]:<{width}}  {source}{where}"
    if len(shown) < len(canaries):
        yield f"{len(fired)} of {len(canaries)} changed statements ran."
        files = Counter(canary.path for canary in silent if canary not in listed)
        for path, count in files.most_common(_MOST // 2):
            is_known = all(canary.watched for canary in silent if canary.path == path)
            fate = "did not run" if is_known else "may not have run"
            yield f"{count} more {fate} in {plain(path)}"
        yield from _more(len(files) - _MOST // 2, "files")
    if not all(canary.watched for canary in canaries):
        yield "A line that is not watched may have run. No canary works in a server with no stamp,"
        yield "in another process, or in code that is compiled, pickled or inspected."


def _fate(canary: CanaryResult) -> str:
    if not canary.watched:
        return styled("not watched", "unproven")
    return styled("ran        ", "verified") if canary.fired else styled("did not run", "unproven")


def bystander_lines(result: ProbeResult) -> Iterator[str]:
    if server := result.running:
        files = f": {plain(', '.join(server.files[:3]))}" if server.files else ""
        yield f"note: The running server on {server.url} is {styled(server.state.value)}{files}."


def _more(count: int, what: str) -> Iterator[str]:
    if count > 0:
        what = what.removesuffix("s") if count == 1 else what
        yield styled(f"and {count} more {what}; see --json", "dim")
