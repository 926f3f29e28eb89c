"""A contract check's verdict in words: why it is so, and the next thing to do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..evidence.verdict import Ground, Verdict
from ..verify.advice import of_the_edit
from .result import ContractResult

_NAMED = 5


def explained(result: ContractResult, missed: Sequence[str]) -> ContractResult:
    """`missed` names the edited operations that were not checked."""
    if result.verdict is Verdict.VERIFIED:
        summary, advice = _passed(result)
    elif result.ground is Ground.CRASHED:
        summary, advice = result.summary, result.next
    elif result.verdict is Verdict.FAILED:
        summary, advice = _failed(result)
    elif result.ground is Ground.INCONCLUSIVE:
        summary, advice = _inconclusive(result)
    elif result.verdict is Verdict.UNPROVEN:
        summary, advice = result.summary, result.next
    else:
        return result
    if missed:
        more = f" and {len(missed) - _NAMED} more" if len(missed) > _NAMED else ""
        summary += f" Edited, but not checked: {', '.join(missed[:_NAMED])}{more}."
        if result.verdict is Verdict.VERIFIED:
            advice = (
                f"Check {missed[0]}: the report says why it was not. Or use `freshcheck probe`."
            )
    return replace(result, summary=summary, next=advice)


def no_drift(misses: Sequence[str]) -> str:
    note = "No published description was found to compare with; --published PATH names one."
    return " ".join([note, *misses[:1]])


def _passed(result: ContractResult) -> tuple[str, str]:
    kept = result.checked
    others = {each.operation for each in result.operations} - kept
    others |= {skip.operation for skip in result.skipped if not skip.check} - kept
    total = _count(len(kept | others), "operation")
    summary = f"The server is fresh, and {len(kept)} of {total} answered as described."
    summary += " The rest went unchecked." * bool(others) + of_the_edit(result.ground)
    if others:
        return summary, "Nothing, unless an unchecked one matters."
    if silent := next((c for c in result.canaries if c.watched and not c.fired), None):
        return summary, f"Nothing, unless {silent.path}:{silent.line} matters: no operation ran it."
    return summary, "Nothing: the contract holds."


def _failed(result: ContractResult) -> tuple[str, str]:
    problems = []
    if broken := {each.operation for each in result.operations if each.violations}:
        what = f"{_count(len(broken), 'operation')} did not answer as described"
        problems.append((what, "Fix the code or the description, then check again."))
    if result.drift:
        what = f"what it publishes at {result.published} differs from the tree's description"
        problems.append((what, "Bring the older of the two descriptions up to date."))
    if result.breaking and not result.breaking_allowed:
        what = f"{_count(len(result.breaking), 'change')} since {result.base} would break clients"
        problems.append((what, "Restore what clients rely on, or pass --allow-breaking."))
    return f"The server is fresh, and {'; '.join(p[0] for p in problems)}.", problems[0][1]


def _inconclusive(result: ContractResult) -> tuple[str, str]:
    if result.checked:
        return (
            "The answers are as described, but the base has no description to compare with.",
            "Choose a --base that has one, or leave --base out.",
        )
    if not result.operations and not result.skipped:
        return "Nothing was checked: the description has no operation.", "Describe an operation."
    return (
        "Nothing was checked: every operation was skipped, or answered with an error.",
        "Add examples or saved checks that succeed, or credentials with -H.",
    )


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
