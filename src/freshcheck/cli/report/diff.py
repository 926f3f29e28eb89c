"""What `diff` found, for people: each request with its changes and its probe, then the rest."""

from __future__ import annotations

from collections.abc import Iterator

from ...expect.diff import Difference
from ...explore.result import NOT_COMPARED, DiffResult, FoundRequest, Unreached
from .. import terminal
from ..terminal import evidence_lines, plain, styled, value
from .printout import fault_lines

_MOST = 8


def lines(result: DiffResult) -> Iterator[str]:
    has_no_answers = result.verdict in ("stale", "unreachable")
    yield (f"{styled(result.verdict)}  " if has_no_answers else "") + plain(result.summary)
    width = max((len(f"{each.method} {each.path}") for each in result.requests), default=0)
    sections = (
        *([*_request(each, min(width, 40))] for each in result.requests),
        [*map(_unreached, result.not_reached)],
        [*fault_lines(result.stale)],
        [*_not_tried(result), *_sent(result), *(f"note: {plain(n)}" for n in result.notes)],
        terminal.block(result.log, "| "),
    )
    yield from evidence_lines(sections, result.next)


def _request(request: FoundRequest, width: int) -> Iterator[str]:
    name = plain(f"{request.method} {request.path}")
    places = [plain(place.where) for place in request.places]
    more = f" and {len(places) - 3} more" if len(places) > 3 else ""
    yield f"{styled(name.ljust(width), 'bold')}    {', '.join(places[:3])}{more}"
    differences = [each for each in request.diff if each.path != "status"]
    if request.old_status not in (None, request.status):
        yield f"  status {request.old_status} -> {request.status}  {plain(request.crash)}".rstrip()
    elif request.crash or request.status >= 400:
        yield f"  status {request.status}  {plain(request.crash)}".rstrip()
    yield from (f"  {_difference(each)}" for each in differences[:_MOST])
    if len(differences) > _MOST:
        yield f"  and {len(differences) - _MOST} more"
    if request.old_status and not (request.diff or request.crash):
        yield "  the answer is as it was"
    if request.probe:
        yield f"  {plain(request.command)}"


def _difference(found: Difference) -> str:
    path = plain(found.path)
    if found.kind == "changed":
        return f"~ {path}  {value(found.before, 60)} -> {value(found.after, 60)}"
    if found.kind == "added":
        return f"+ {path}  {value(found.after)}"
    return f"- {path}  {value(found.before)}"


def _unreached(missed: Unreached) -> str:
    text = f"not reached  {missed.place.where}  {missed.place.name}".rstrip()
    text += f" ({', '.join(missed.routes)})" if missed.routes else ""
    return plain(f"{text}; {missed.advice}" if missed.advice else text)


def _not_tried(result: DiffResult) -> Iterator[str]:
    """Only when something is missing: otherwise they would not have mattered."""
    by_reason: dict[str, list[str]] = {}
    for name, why in result.not_tried:
        if result.not_reached or why == NOT_COMPARED:
            by_reason.setdefault(why.rstrip("."), []).append(name)
    for why, names in by_reason.items():
        more = f" and {len(names) - 2} more" if len(names) > 2 else ""
        yield plain(f"not tried  {', '.join(names[:2])}{more}: {why}")


def _sent(result: DiffResult) -> Iterator[str]:
    count = sum(result.sent.values())
    if count and not result.is_sandboxed:
        yield f"{count} GET{'s were' if count > 1 else ' was'} sent to your dev data:"
        yield from (f"  {plain(name)}" for name in dict.fromkeys(result.requests_sent))
