"""A contract check for people: the verdict, then the evidence, then the next thing to do."""

from __future__ import annotations

from collections.abc import Iterator

from ...contract.result import ContractResult
from ...evidence.verdict import Verdict
from .. import terminal
from ..terminal import evidence_lines, plain, styled
from . import printout
from .proof import still_open

_MOST = 12


def lines(result: ContractResult) -> Iterator[str]:
    heading = f"{styled(result.verdict.value)}  contract {plain(result.description or '')}".rstrip()
    if result.described and result.verdict is not Verdict.STALE:
        heading += f"  {len(result.checked)} of {result.described} operations checked"
    yield heading
    yield plain(result.summary)
    stamp = [printout.stamp_text(result.after.stamp)] if result.after else []
    sections = [stamp, [*printout.fault_lines(result.stale)]]
    # What old code answered is beside the point.
    if result.verdict is not Verdict.STALE:
        sections += [
            _some([*_violations(result)], 3 * _MOST),
            _some([f"drift   {plain(each.as_drift())}" for each in result.drift]),
            _some([f"breaks  {plain(each.as_change())}" for each in result.breaking]),
            _some([*_gaps(result)]),
            [*printout.canary_lines(result.canaries)],
        ]
    notes = [f"note: {plain(note)}" for note in (*_comparisons(result), *result.notes)]
    sections += [[*notes, *printout.bystander_lines(result)], terminal.block(result.log, "| ")]
    sections.append(still_open(result.places))
    yield from evidence_lines(sections, result.next)


def _violations(result: ContractResult) -> Iterator[str]:
    told = set()
    for each in result.operations:
        new = [v for v in each.violations if (each.operation, v.path, v.promised) not in told]
        told |= {(each.operation, v.path, v.promised) for v in new}
        if new:
            sent = f"  (sent {each.request})" if each.request != each.operation else ""
            yield f"{styled('FAIL', 'failed')}  {plain(each.operation + sent)}"
            yield from (f"      {plain(violation)}" for violation in new)


def _gaps(result: ContractResult) -> Iterator[str]:
    """Operations that share a reason share a line."""
    groups: dict[tuple[str, str], dict[str, None]] = {}
    for each in result.operations:
        if each.note:
            groups.setdefault(("partly ", each.note), {})[each.request] = None
    for skip in result.skipped:
        name = f"the check {skip.check!r}" if skip.check else skip.operation
        groups.setdefault(("skipped", skip.reason), {})[name] = None
    for (mark, reason), names in groups.items():
        more = f" and {len(names) - 2} more" if len(names) > 2 else ""
        yield f"{styled(mark, 'unproven')}  {plain(', '.join([*names][:2]))}{more}: {plain(reason)}"


def _comparisons(result: ContractResult) -> Iterator[str]:
    if result.published and not result.drift:
        yield f"The tree's description agrees with the one published at {result.published}."
    if result.base and not result.breaking:
        yield f"No change to the description since {result.base} breaks clients."


def _some(found: list[str], most: int = _MOST) -> list[str]:
    more = [styled(f"and {len(found) - most} more lines; see --json", "dim")]
    return found[:most] + (more if len(found) > most else [])
