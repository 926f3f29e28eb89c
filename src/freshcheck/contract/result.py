"""What a contract check found, and its forms as JSON and as JUnit cases."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from ..evidence.verdict import Ground, Verdict
from ..redaction import Redactor
from ..verify import junit
from ..verify.result import ProbeResult

_TEXT_LIMIT = 300


@dataclass(frozen=True)
class Violation:
    """`path` is a subject, as in an expectation: `status`, `header NAME`, `body` or a JSONPath."""

    path: str
    promised: str
    actual: str
    count: int = 1  # of the items of an array that are wrong in the same way

    def __str__(self) -> str:
        more = f" (and {self.count - 1} more like it)" if self.count > 1 else ""
        return f"{self.path}: promised {self.promised}, got {self.actual}{more}"


@dataclass(frozen=True)
class OperationResult:
    """One request, and whether its answer was as described."""

    operation: str
    request: str
    status: int
    violations: tuple[Violation, ...] = ()
    refused: bool = False  # an error that nobody asked for, so the success was not seen
    note: str = ""
    check: str = ""  # the saved check that it came from
    seconds: float = 0.0

    @property
    def outcome(self) -> str:
        if self.violations:
            return "failed"
        return "refused" if self.refused else "passed"


@dataclass(frozen=True)
class Skip:
    operation: str
    reason: str
    check: str = ""


@dataclass(frozen=True)
class DescriptionChange:
    """One difference between two descriptions. None stands for the side that has no such thing."""

    operation: str
    path: str
    old: str | None
    new: str | None
    breaks: bool

    @property
    def kind(self) -> str:
        if self.old is None:
            return "added"
        return "removed" if self.new is None else "changed"

    def as_drift(self) -> str:
        if self.kind == "changed":
            return self._at(f"{self.new} in the tree, {self.old} as published")
        where = "in the tree" if self.old is None else "published"
        return self._at(f"{self.old or self.new} is only {where}")

    def as_change(self) -> str:
        if self.kind == "changed":
            return self._at(f"was {self.old}, is now {self.new}")
        return self._at(f"{self.old or self.new} was {self.kind}")

    def _at(self, text: str) -> str:
        return ": ".join(filter(None, (self.operation, self.path, text)))


@dataclass(frozen=True)
class ContractResult(ProbeResult):
    """`after` is the last answer. In `drift`, old is the published side and new the tree's."""

    description: str | None = None  # the one that the answers were held to
    published: str | None = None  # the one that it was compared with
    base: str | None = None  # the revision that it was compared with
    operations: tuple[OperationResult, ...] = ()
    skipped: tuple[Skip, ...] = ()
    drift: tuple[DescriptionChange, ...] = ()
    breaking: tuple[DescriptionChange, ...] = ()
    breaking_allowed: bool = False
    described: int = 0  # how many operations the description has

    @property
    def checked(self) -> frozenset[str]:
        """The operations with an answer that passed or failed."""
        return frozenset(each.operation for each in self.operations if not each.refused)

    def redacted(self, redactor: Redactor) -> ContractResult:
        redactor.suspect(*self.secrets)

        def text(words: str) -> str:
            # Cut only afterwards: half a secret would not be recognised.
            words = redactor.text(words)
            return words if len(words) <= _TEXT_LIMIT else words[: _TEXT_LIMIT - 1] + "…"

        own = _with_texts(self, text, "description", "published", "operations", "skipped")
        result: ContractResult = ProbeResult.redacted(
            _with_texts(own, text, "drift", "breaking"), redactor
        )
        return result

    def to_json(self) -> dict[str, Any]:
        shared = super().to_json()
        advice = shared.pop("next")
        return {
            **shared,
            "description": self.description,
            "published": self.published,
            "base": self.base,
            "coverage": {"checked": len(self.checked), "described": self.described},
            "operations": [_checked_json(each) for each in self.operations],
            "violations": [
                {"operation": each.operation, "request": each.request, **vars(violation)}
                for each in self.operations
                for violation in each.violations
            ],
            "skipped": [{k: v for k, v in vars(each).items() if v} for each in self.skipped],
            "drift": [_mismatch_json(each, "published", "tree") for each in self.drift],
            "breaking": [_mismatch_json(each, "before", "after") for each in self.breaking],
            "next": advice,
        }

    def cases(self) -> Iterator[junit.JunitCase]:
        yield junit.verdict_case(self, "contract")
        # What old code answered neither passes nor fails.
        void = self.verdict is Verdict.STALE or self.ground in (Ground.UNKNOWN, Ground.MOVED)
        for case in self._findings():
            yield (
                replace(case, state=junit.CaseState.SKIPPED, message=self.summary) if void else case
            )

    def _findings(self) -> Iterator[junit.JunitCase]:
        for each in self.operations:
            name = each.check or each.request
            if each.outcome == "refused":
                yield junit.JunitCase(each.operation, name, junit.CaseState.SKIPPED, each.note)
            else:
                problems = [str(violation) for violation in each.violations]
                yield junit.judged(each.operation, name, problems, each.seconds)
        for skip in self.skipped:
            name = skip.check or skip.operation
            yield junit.JunitCase(skip.operation, name, junit.CaseState.SKIPPED, skip.reason)
        if self.published:
            yield junit.judged("contract", "drift", [each.as_drift() for each in self.drift])
        if self.base and not self.breaking_allowed:
            problems = [each.as_change() for each in self.breaking]
            yield junit.judged("contract", "breaking changes", problems)


def _with_texts(record: Any, text: Callable[[str], str], *names: str) -> Any:
    """The record with `text` applied to the named fields, and to all that they hold."""

    def treated(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(_with_texts(item, text, *vars(item)) for item in value)
        return text(value) if isinstance(value, str) else value

    return replace(record, **{name: treated(getattr(record, name)) for name in names})


def _checked_json(checked: OperationResult) -> dict[str, Any]:
    names = ("operation", "request", "status", "outcome", "note", "check")
    return {name: value for name in names if (value := getattr(checked, name))}


def _mismatch_json(mismatch: DescriptionChange, old: str, new: str) -> dict[str, Any]:
    place = {"operation": mismatch.operation, "path": mismatch.path, "kind": mismatch.kind}
    return {**place, old: mismatch.old, new: mismatch.new}
