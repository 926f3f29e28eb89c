"""What `verify` found, for people: what it ran, what the requests show, and what is left."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...evidence.records import PlaceStatus
from ...evidence.verdict import Verdict
from ...explore.result import DiffResult
from ...receipts.markdown import code, escaped, fenced
from ...verification.result import TestOutcome, VerifyResult
from .. import terminal
from ..terminal import evidence_lines, plain, styled
from . import diff, proof
from .printout import fault_lines

_MOST_OF_A_KIND, _MOST_OPEN, _LINES_OF_A_LOG = 3, 6, 12
_INDENT = " " * 9


def lines(result: VerifyResult) -> Iterator[str]:
    yield f"{styled(result.verdict)}  {plain(result.summary)}"
    search = _as_shown(result)
    sections = (
        [plain(result.obstacle.summary), *fault_lines(search.stale)] if result.obstacle else [],
        [*_work(result)],
        *diff.request_sections(search),
        [*_what_is_left(result)],
        [*diff.remarks(replace(search, notes=result.notes))],
        _log(result),
    )
    yield from evidence_lines(sections, result.next)


def markdown(result: VerifyResult) -> Iterator[str]:
    yield from (f"### freshcheck verify: {result.verdict}", "", escaped(plain(result.summary)))
    work = [*([plain(result.obstacle.summary)] if result.obstacle else []), *_work(result)]
    yield from ("", *fenced(work, "text")) if work else ()
    yield from diff.markdown_requests(_as_shown(result))
    yield from proof.markdown_table(result.proof)
    for note in result.notes:
        yield from ("", escaped(plain(note)))
    yield from ("", f"Next: {code(plain(result.next).replace('`', ''))}")


def _as_shown(result: VerifyResult) -> DiffResult:
    """A request for places that are proven needs no probe, and is shown only if it differs."""
    search = result.search or DiffResult("", "", "")
    shown = [r for r in search.requests if r.proves or r.differs or r.crash or r.has_likely_mistake]
    return replace(search, requests=tuple(r if r.proves else replace(r, probe=()) for r in shown))


def _work(result: VerifyResult) -> Iterator[str]:
    """A line for the tests, the checks and the probes, and below each what did not pass."""
    if summary := result.test_run.summary:
        yield f"tests    {plain(summary)}"
    is_told_below = (TestOutcome.PASSED, TestOutcome.FAILED)
    odd = [test for test in result.tests if test.outcome not in is_told_below]
    yield from _some([f"{test.id}, {test.outcome.value}: {test.error}" for test in odd])
    if result.checks:
        yield f"checks   {_counted([each.verdict for each in result.checks])}"
    unmet = (each for each in result.checks if each.verdict is not Verdict.VERIFIED)
    yield from _some([f"{each.name}: {each.problems[0]}" for each in unmet])
    if result.probes:
        yield f"probes   {_counted([each.verdict for each in result.probes])}"
    yield from _some([f"{each.command}: {each.reason}" for each in result.probes if each.reason])
    if count := len(result.requests) - len(_as_shown(result).requests):
        requests = "requests reach it and do" if count > 1 else "request reaches it and does"
        yield f"diff     {count} {requests} as before"


def _counted(verdicts: Sequence[Verdict | None]) -> str:
    words = {Verdict.VERIFIED: "passed", None: "not run"}
    named = [words.get(each) or (each.value if each else "") for each in verdicts]
    order = sorted(set(named), key=lambda word: (word != "passed", word))
    return "; ".join(f"{named.count(word)} {word}" for word in order)


def _some(details: Sequence[str]) -> Iterator[str]:
    yield from (_INDENT + plain(each) for each in details[:_MOST_OF_A_KIND])
    if rest := details[_MOST_OF_A_KIND:]:
        yield f"{_INDENT}and {len(rest)} more, in --json"


def _what_is_left(result: VerifyResult) -> Iterator[str]:
    """But for what stands beside a request: its crash, and the places that its probe proves."""
    crashes = {each.crash for each in result.requests}
    failures = [each for each in result.failures if each.waiver or each.error not in crashes]
    told = {label for failure in result.proof.standing for label in failure.blamed}
    told.update(place.label for each in result.requests if each.probe for place in each.proves)
    left = [each for each in result.proof.unsettled if each.place.label not in told]
    settled = (PlaceStatus.WAIVED, PlaceStatus.UNCHECKED)
    aside = [each for each in result.places if each.state in settled]
    yield from proof.failure_lines(failures[:_MOST_OPEN])
    yield from proof.place_lines([*left[:_MOST_OPEN], *aside[:_MOST_OF_A_KIND]])
    rest = (*failures[_MOST_OPEN:], *left[_MOST_OPEN:], *aside[_MOST_OF_A_KIND:])
    if rest:
        yield f"and {len(rest)} more; see `freshcheck proof`"


def _log(result: VerifyResult) -> list[str]:
    return terminal.block(result.log, "| ")[-_LINES_OF_A_LOG:]
