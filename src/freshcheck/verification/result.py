"""What `freshcheck verify` found."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

from ..checks.result import Checked
from ..evidence.records import Failure, PlaceState
from ..evidence.verdict import Verdict
from ..explore.result import DiffResult, FoundRequest
from ..proof.api import Proof

_A_FEW = 3


class TestOutcome(str, enum.Enum):
    PASSED = "passed"
    FAILED = "failed"
    FLAKY = "flaky"  # it failed, and passed when it was run again
    FAILS_ON_BASE = "fails on the base too"
    NEEDS_A_BROWSER = "needs a browser"
    REFUSED = "refused"  # it is new, and failed after the sandbox had refused it something


@dataclass(frozen=True)
class RanTest:
    id: str
    outcome: TestOutcome
    error: str = ""
    fails_on_old_code: bool = False  # asked only of a changed test that passes

    def to_json(self) -> dict[str, Any]:
        error = {"error": self.error} if self.error else {}
        old = {"fails_on_old_code": self.fails_on_old_code}
        return {"id": self.id, "outcome": self.outcome.value, **error, **old}


@dataclass(frozen=True)
class TestRun:
    __test__ = False  # or pytest would collect it, wherever it is imported

    tests: tuple[RanTest, ...] = ()
    remarks: tuple[str, ...] = ()  # such as why none ran, or that they were stopped
    log: str = ""  # the end of the command's output, if no test explains its failure
    seconds: float = 0.0  # that they took on the new code
    was_cut_short: bool = False  # the time was up before those that have to run had ended

    def having(self, outcome: TestOutcome) -> list[RanTest]:
        return [test for test in self.tests if test.outcome is outcome]

    @property
    def summary(self) -> str:
        parts = []
        for outcome in TestOutcome:
            if count := len(self.having(outcome)):
                parts.append(f"{count} {_in_the_plural(outcome.value, count)}")
            telling = sum(test.fails_on_old_code for test in self.having(outcome))
            if telling:
                parts.append(
                    f"{telling} of them {_in_the_plural('fails', telling)} on the old code"
                )
        if len(self.having(TestOutcome.FAILS_ON_BASE)) > max(len(self.tests) / 2, _A_FEW):
            parts.append("if they pass for you, set `test` to the command that you use")
        return "; ".join((*parts, *self.remarks))


def _in_the_plural(words: str, count: int) -> str:
    return words if count == 1 else words.replace("fails", "fail").replace("needs", "need")


@dataclass(frozen=True)
class Replayed:
    """An earlier probe. With no verdict it was not sent."""

    command: str
    verdict: Verdict | None
    reason: str = ""

    def to_json(self) -> dict[str, Any]:
        reason = {"reason": self.reason} if self.reason else {}
        return {"probe": self.command, "verdict": self.verdict and self.verdict.value, **reason}


@dataclass(frozen=True)
class Obstacle:
    """What kept a part of the work from being judged, so that the proof is not the last word."""

    verdict: str
    summary: str
    next: str
    log: str = ""


@dataclass(frozen=True)
class VerifyResult:
    """`verdict` is that of the proof, unless an `obstacle` is worse."""

    proof: Proof
    test_run: TestRun = TestRun()
    checks: tuple[Checked, ...] = ()
    probes: tuple[Replayed, ...] = ()
    search: DiffResult | None = None  # None if there was no server to ask
    obstacle: Obstacle | None = None
    notes: tuple[str, ...] = ()

    @property
    def verdict(self) -> str:
        if self.obstacle and not (self.obstacle.verdict == "unproven" and self._has_failed):
            return self.obstacle.verdict
        return self.proof.verdict

    @property
    def _has_failed(self) -> bool:
        return self.proof.verdict == "failed"

    @property
    def summary(self) -> str:
        return "Only tests have changed." if self.tests and not self.places else self.proof.summary

    @property
    def tests(self) -> tuple[RanTest, ...]:
        return self.test_run.tests

    @property
    def requests(self) -> tuple[FoundRequest, ...]:
        return self.search.requests if self.search else ()

    @property
    def places(self) -> tuple[PlaceState, ...]:
        return self.proof.places

    @property
    def failures(self) -> tuple[Failure, ...]:
        return self.proof.failures

    @property
    def log(self) -> str:
        return (self.obstacle.log if self.obstacle else "") or self.test_run.log

    @property
    def next(self) -> str:
        if self.obstacle and self.verdict == self.obstacle.verdict:
            return self.obstacle.next
        count = sum(1 for each in self.requests if each.probe and each.proves)
        if self._has_failed and count and not self.proof.standing:
            return "Fix the code. Or, if the new answer is as you meant it, run its probe."
        if self._has_failed:
            return self.proof.next
        if mistakes := [each for each in self.requests if each.has_likely_mistake]:
            then = " If you meant it, run its probe." * any(each.proves for each in mistakes)
            return f"Check each line that is marked with `!`.{then}"
        if count:
            return f"If {'an' if count > 1 else 'that'} answer is as you meant it, run its probe."
        return self.proof.next

    def to_json(self) -> dict[str, Any]:
        proof = self.proof.to_json()
        search = (self.search or DiffResult("", "", "")).to_json()
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            **({"obstacle": self.obstacle.summary} if self.obstacle else {}),
            "tests": [each.to_json() for each in self.tests],
            "tests_summary": self.test_run.summary,
            "tests_seconds": round(self.test_run.seconds, 2),
            "checks": [each.to_json() for each in self.checks],
            "probes": [each.to_json() for each in self.probes],
            **{key: search[key] for key in _OF_THE_SEARCH},
            "places": proof["places"],
            "failures": proof["failures"],
            "steps": self.proof.steps(len(self.places)),
            "notes": list(self.notes),
            **({"log": self.log} if self.log else {}),
            "next": self.next,
        }


_OF_THE_SEARCH = ("requests", "not_reached", "not_tried", "sent_to_real_data", "stale")
