"""What the checks came to: each one's result, and the verdict on them all."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ..evidence.verdict import Ground, Verdict
from ..expect.comparison import steady_diff
from ..services import commands
from ..verify import advice, junit
from ..verify.result import ProbeResult

_WORST_FIRST = (
    Verdict.STALE,
    Verdict.UNREACHABLE,
    Verdict.FAILED,
    Verdict.UNPROVEN,
    Verdict.VERIFIED,
    None,
)
_CASE_STATES = {
    None: junit.CaseState.SKIPPED,
    Verdict.VERIFIED: junit.CaseState.PASSED,
    Verdict.FAILED: junit.CaseState.FAILED,
}


@dataclass(frozen=True)
class Checked:
    """One check's result. With no verdict, it was skipped."""

    name: str
    kind: str
    verdict: Verdict | None
    reason: str = ""
    log: str = ""
    probe: ProbeResult | None = None
    seconds: float = 0.0

    @property
    def problems(self) -> list[str]:
        failed = (o for o in self.probe.expectations if not o.passed) if self.probe else ()
        details = [f"{o.expect}: {o.note or f'got {o.actual!r:.200}'}" for o in failed]
        steps = self.probe.steps if self.probe else ()
        for number, step in enumerate(steps, 1):
            if step.passed is False:
                if len(steps) > 1:
                    details.insert(0, f"step {number}: {step.request}")
                details += [f"{key}: {value!s:.200}" for key, value in step.details.items()]
        return details or [self.reason]

    def to_json(self) -> dict[str, Any]:
        verdict = self.verdict and self.verdict.value
        optional = {"reason": self.reason, "log": self.log}
        probe = self.probe.to_json() if self.probe else {}
        return {
            "name": self.name,
            "kind": self.kind,
            "verdict": verdict,
            **{key: value for key, value in optional.items() if value},
            **{key: probe[key] for key in ("after", "expectations", "steps") if key in probe},
        }


@dataclass(frozen=True)
class CheckResult(ProbeResult):
    """`differences` are what the second run of `--twice` did otherwise than the first."""

    checks: tuple[Checked, ...] = ()
    differences: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        own = {"checks": [each.to_json() for each in self.checks], "differences": self.differences}
        return super().to_json() | own

    def cases(self) -> Iterator[junit.JunitCase]:
        yield junit.verdict_case(self, "check")
        for each in self.checks:
            state = _CASE_STATES.get(each.verdict, junit.CaseState.ERROR)
            details = "\n".join((*each.problems, each.log))
            yield junit.JunitCase(
                "check", each.name, state, each.problems[0], details, each.seconds
            )
        if self.differences:
            yield junit.judged("check", "the second run agrees", self.differences)


def sum_up(
    whole: ProbeResult, checks: tuple[Checked, ...], failure: ProbeResult | None
) -> CheckResult:
    """The verdict on the run as a `whole`, unless a check's own is worse.

    `failure` says why there was no server.
    """
    probes = [each.probe for each in checks if each.probe]
    passed = sum(each.verdict is Verdict.VERIFIED for each in checks)
    missed = dict.fromkeys(c for p in probes for c in p.canaries if c.demanded and not c.fired)
    lines = {(c.path, c.line) for c in missed}
    # A task need not be Python, so if nothing fired and nothing was probed, silence means nothing.
    is_traced = probes or any(c.fired for c in whole.canaries)
    rest = [c for c in whole.canaries if is_traced and (c.path, c.line) not in lines]
    result = replace(
        CheckResult(**vars(whole), checks=checks),
        summary=f"{passed} of {len(checks)} checks passed.",
        url=probes[-1].url if probes else None,
        after=probes[-1].after if probes else None,
        expectations=tuple(outcome for probe in probes for outcome in probe.expectations),
        canaries=(*missed, *rest),
        notes=tuple(dict.fromkeys(note for each in (whole, *probes) for note in each.notes)),
    )
    if failure:
        names = ("verdict", "ground", "summary", "next", "log", "stale")
        return replace(result, **{name: getattr(failure, name) for name in names})
    rank = _WORST_FIRST.index
    worst = min(checks, key=lambda each: rank(each.verdict), default=None)
    if worst and worst.verdict and rank(worst.verdict) < rank(result.verdict):
        ground = worst.probe.ground if worst.probe else Ground.EXPECTATION
        stale = worst.probe.stale if worst.probe else result.stale
        advised = f"Fix {worst.name!r}, then run `freshcheck check {commands.text([worst.name])}`."
        return replace(result, verdict=worst.verdict, ground=ground, stale=stale, next=advised)
    if result.verdict is Verdict.VERIFIED:
        return replace(result, summary=result.summary + advice.of_the_edit(result.ground))
    if result.ground is Ground.INCONCLUSIVE:
        return replace(result, next="Name the checks to run, or add --full.")
    return replace(result, summary=f"{result.summary} {whole.summary}")


def of_two_runs(first: CheckResult, second: CheckResult) -> CheckResult:
    """Combine the runs of `--twice`. A check must pass in both; a differing field is noted."""
    differences = []
    for one, two in zip(first.checks, second.checks, strict=True):
        if one.verdict is not two.verdict:
            was, now = (each.verdict.value if each.verdict else "skipped" for each in (one, two))
            differences.append(f"{one.name}: {was} the first time, {now} the second")
        elif one.probe and two.probe and one.probe.response and two.probe.response:
            paths = [d.path for d in steady_diff([one.probe.response], [two.probe.response])]
            if paths:
                differences.append(f"{one.name}: the answers differ at {', '.join(paths[:5])}")
    worse = second if first.verdict is Verdict.VERIFIED else first
    return replace(worse, before=first.after, after=second.after, differences=tuple(differences))
