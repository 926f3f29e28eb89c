"""What a probe found, and its form as JSON."""

from __future__ import annotations

import json
import re
import time
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ..client.response import Response
from ..errors import StrangerError, UnreachableError
from ..evidence.records import Failure, PlaceState
from ..evidence.verdict import Ground, Verdict
from ..expect.diff import Difference
from ..expect.expectation import Outcome
from ..protocol import Crash, Fault, Mark, Report
from ..redaction import Redactor
from ..services.state.freshness import responder_fault
from ..services.state.survey import ServiceState
from ..stamp import Stamp, State, rfc3339
from .jobs import JobResult

SCHEMA = 1
_DIFF_LIMIT = 100
_VALUE_LIMIT = 2000

_Result = TypeVar("_Result", bound="ProbeResult")


def _new_id() -> str:
    now = time.time()
    return time.strftime("%Y%m%dT%H%M%S", time.gmtime(now)) + f".{int(now % 1 * 1e6):06d}"


@dataclass(frozen=True)
class Answered:
    """The before or the after. A request that is sent only once has no status before."""

    status: int | None
    stamp: Stamp | None
    source: str = ""  # for a before: "running" or "base"

    def to_json(self) -> dict[str, Any]:
        source = {"source": self.source} if self.source else {}
        return {"status": self.status, "stamp": stamp_json(self.stamp), **source}


@dataclass(frozen=True)
class CanaryResult:
    path: str
    line: int
    fired: bool
    source: str = ""
    in_edit: bool = False  # as opposed to earlier work that was already verified
    deleted: bool = False
    demanded: bool = False
    name: str | None = None  # of a hand-placed one
    mark: Mark | None = field(default=None, repr=False)  # of any other
    watched: bool = True  # False if it may have run without firing
    service: str = ""  # where it ran, if the run went beyond the web server

    def to_json(self) -> dict[str, Any]:
        shape = {"path": self.path, "line": self.line, "fired": self.fired}
        flags = {"edit": self.in_edit, "deleted": self.deleted, "demanded": self.demanded}
        extra = {
            **flags,
            "unwatched": not self.watched,
            "name": self.name,
            "service": self.service,
            "source": self.source[:120],
        }
        return shape | {key: value for key, value in extra.items() if value}


@dataclass(frozen=True)
class StepResult:
    """`passed` is None for a step that was not reached. Only a failed one has `details`."""

    request: str
    passed: bool | None
    status: int | None = None
    details: dict[str, Any] = field(default_factory=dict)

    def redacted(self, redactor: Redactor) -> StepResult:
        details = {key: redactor.data(value) for key, value in self.details.items()}
        return replace(self, request=redactor.text(self.request), details=details)


@dataclass(frozen=True)
class Bystander:
    """A running server that the probe left alone."""

    url: str
    state: State
    files: tuple[str, ...]


@dataclass(frozen=True)
class ProbeResult:
    """`summary` gives the reason in a sentence and `next` what to do. Secrets are redacted."""

    verdict: Verdict
    ground: Ground
    summary: str
    next: str
    request: str = ""
    url: str | None = None
    before: Answered | None = None
    after: Answered | None = None
    stale: tuple[Fault, ...] = ()
    expectations: tuple[Outcome, ...] = ()
    canaries: tuple[CanaryResult, ...] = ()
    diff: tuple[Difference, ...] = ()
    notes: tuple[str, ...] = ()
    log: str = ""
    running: Bystander | None = None
    steps: tuple[StepResult, ...] = ()
    places: tuple[PlaceState, ...] = ()  # the proof of the whole change, after this run
    failures: tuple[Failure, ...] = ()  # that stand in that proof, or are waived
    id: str = field(default_factory=_new_id, compare=False)  # of the run, and of its receipt
    report: Report | None = field(default=None, repr=False)  # the responder's own account
    response: Response | None = field(default=None, repr=False)  # as it came, not redacted
    secrets: frozenset[str] = field(default=frozenset(), repr=False)  # found in the answers
    crashes: tuple[Crash, ...] = ()
    jobs: tuple[JobResult, ...] = ()
    services: tuple[ServiceState, ...] = ()

    def redacted(self: _Result, redactor: Redactor) -> _Result:
        redactor.suspect(*self.secrets)
        text = redactor.text

        def data(value: Any, subject: str) -> Any:
            return redactor.data(value, _field_name(subject))

        return replace(
            self,
            summary=text(self.summary),
            next=text(self.next),
            request=text(self.request),
            log=text(self.log),
            notes=tuple(map(text, self.notes)),
            steps=tuple(step.redacted(redactor) for step in self.steps),
            stale=tuple(fault._replace(reason=text(fault.reason)) for fault in self.stale),
            crashes=tuple(crash._replace(message=text(crash.message)) for crash in self.crashes),
            canaries=tuple(replace(c, source=text(c.source)) for c in self.canaries),
            expectations=tuple(
                replace(
                    o, expect=text(o.expect), actual=data(o.actual, o.expect), note=text(o.note)
                )
                for o in self.expectations
            ),
            diff=tuple(
                replace(
                    d, path=text(d.path), before=data(d.before, d.path), after=data(d.after, d.path)
                )
                for d in self.diff
            ),
        )

    def to_json(self) -> dict[str, Any]:
        optional = {
            "notes": list(self.notes),
            "log": self.log,
            "jobs": [job.to_json() for job in self.jobs],
            "services": [service.to_json() for service in self.services],
            "steps": [_step_json(step) for step in self.steps],
            "diff_omitted": max(0, len(self.diff) - _DIFF_LIMIT),
            "running": self.running and {**vars(self.running), "files": list(self.running.files)},
        }
        return {
            "schema": SCHEMA,
            "verdict": self.verdict.value,
            "ground": self.ground.value,
            "summary": self.summary,
            "url": self.url,
            "before": self.before and self.before.to_json(),
            "after": self.after and self.after.to_json(),
            "stale": [fault_json(fault) for fault in self.stale],
            "expectations": [_outcome_json(outcome) for outcome in self.expectations],
            "canaries": [canary.to_json() for canary in self.canaries],
            "places": [place.to_json() for place in self.places],
            "failures": [failure.to_json() for failure in self.failures],
            "crashes": [crash._asdict() for crash in self.crashes],
            "diff": [
                {key: _bounded(value) for key, value in difference.to_json().items()}
                for difference in self.diff[:_DIFF_LIMIT]
            ],
            **{key: value for key, value in optional.items() if value},
            "next": self.next,
        }


def _field_name(subject: str) -> str:
    """The header, or the last key of the JSON path, that an expectation or a subject names."""
    match = re.search(r"header (\S+)|(\$[.\[]\S*)", subject)
    names = re.findall(r"[A-Za-z_][\w-]*", match[0]) if match else []
    return names[-1] if names else ""


def result_of_error(error: UnreachableError | StrangerError) -> ProbeResult:
    if isinstance(error, UnreachableError):
        advised = error.next or "Read the log, fix the cause, and try again."
        return ProbeResult(
            Verdict.UNREACHABLE, Ground.NO_ANSWER, str(error), advised, log=error.log
        )
    fault = responder_fault(str(error))
    summary = "Something other than this checkout's new server holds the port."
    return ProbeResult(Verdict.STALE, Ground.STRANGER, summary, error.next, stale=(fault,))


def crash_text(crash: Crash) -> str:
    """The exception, and then the project's own frame."""
    what = f"{crash.type}: {crash.message}" if crash.message else crash.type
    inside = f" in {crash.function}" if crash.function else ""
    return f"{what} ({crash.path}:{crash.line}{inside})" if crash.path else what


def stamp_json(stamp: Stamp | None) -> dict[str, str] | None:
    if stamp is None:
        return None
    names = ("build", "loaded", "boot", "project")
    return {name: getattr(stamp, name) for name in names} | {"state": stamp.state.value}


def fault_json(fault: Fault) -> dict[str, Any]:
    times = {"loaded": fault.loaded, "changed": fault.changed}
    return {
        "path": fault.path,
        "reason": fault.reason,
        "state": fault.state.value,
        "cause": fault.cause.value,
        **{key: rfc3339(at) for key, at in times.items() if at},
    }


def _outcome_json(outcome: Outcome) -> dict[str, Any]:
    shape = {"expect": outcome.expect, "passed": outcome.passed, "actual": _bounded(outcome.actual)}
    optional = {"note": outcome.note, "step": outcome.step}
    return shape | {key: value for key, value in optional.items() if value}


def _step_json(step: StepResult) -> dict[str, Any]:
    details = {key: _bounded(value) for key, value in step.details.items()}
    return {"request": step.request, "passed": step.passed, "status": step.status, **details}


def _bounded(value: Any) -> Any:
    text = value if isinstance(value, str) else json.dumps(value)
    return value if len(text) <= _VALUE_LIMIT else text[:200] + "…"
