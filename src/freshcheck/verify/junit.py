"""Results as JUnit XML, which CI systems show."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from ..errors import UsageError
from ..evidence.verdict import Verdict
from .result import ProbeResult

# XML 1.0 cannot hold these even as entities, and a CI system may print the rest to a terminal.
_UNFIT = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class CaseState(str, enum.Enum):
    """Each value is the name of an XML element. A case that passed has none."""

    PASSED = "passed"
    FAILED = "failure"
    ERROR = "error"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class JunitCase:
    group: str
    name: str
    state: CaseState = CaseState.PASSED
    message: str = ""
    details: str = ""
    seconds: float = 0.0


def judged(group: str, name: str, problems: Sequence[str], seconds: float = 0.0) -> JunitCase:
    if not problems:
        return JunitCase(group, name, seconds=seconds)
    return JunitCase(group, name, CaseState.FAILED, problems[0], "\n".join(problems), seconds)


def verdict_case(result: ProbeResult, group: str) -> JunitCase:
    """An error if the run says nothing either way, so that such a report is never green."""
    name = "the server is fresh and the run counts"
    if result.verdict in (Verdict.VERIFIED, Verdict.FAILED):
        return JunitCase(group, name)
    faults = (f"{fault.path}: {fault.reason}" for fault in result.stale)
    details = "\n".join(filter(None, (*faults, result.log, f"next: {result.next}")))
    return JunitCase(
        group, name, CaseState.ERROR, f"{result.verdict.value}: {result.summary}", details
    )


def render(suite: str, cases: Iterable[JunitCase]) -> bytes:
    cases = list(cases)
    states = [case.state for case in cases]
    totals = {
        "name": suite,
        "tests": str(len(cases)),
        "failures": str(states.count(CaseState.FAILED)),
        "errors": str(states.count(CaseState.ERROR)),
        "skipped": str(states.count(CaseState.SKIPPED)),
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    parent = ElementTree.SubElement(root, "testsuite", totals)
    for case in cases:
        names = {"classname": _text(case.group), "name": _text(case.name)}
        element = ElementTree.SubElement(parent, "testcase", names, time=f"{case.seconds:.3f}")
        if case.state is not CaseState.PASSED:
            reason = ElementTree.SubElement(element, case.state.value, message=_text(case.message))
            reason.text = _text(case.details)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def write(path: Path, suite: str, cases: Iterable[JunitCase]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(render(suite, cases))
    except OSError as error:
        raise UsageError(
            f"Cannot write {path}: {error.strerror}.",
            next="Give --junit a file that can be written.",
        ) from None


def begin(path: Path, suite: str) -> None:
    """Replace the last run's report now, so that a run which breaks off leaves no green one."""
    write(
        path,
        suite,
        [JunitCase(suite, "the run finished", CaseState.ERROR, "The run did not finish.")],
    )


def _text(text: str) -> str:
    return _UNFIT.sub(lambda match: ascii(match[0])[1:-1], text)
