"""What `diff` found, for people: each request with its changes and its probe, then the rest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ...explore.result import NOT_COMPARED, DiffResult, FoundRequest, Unreached
from ...receipts.markdown import code, escaped, fenced
from .. import terminal
from ..terminal import evidence_lines, plain, styled
from .changes import changes
from .printout import fault_lines

# These keep a report within one screen. Markdown and JSON have the rest.
_LINES_FOR_REQUESTS, _LINES_OF_A_REQUEST, _UNREACHED, _REASONS = 26, 6, 5, 3
_LINES_IN_MARKDOWN = 40  # of a request
_THE_REST = "--markdown and --json list them"


@dataclass
class _Fold:
    """Requests with the same changes."""

    changes: list[str]
    requests: list[FoundRequest] = field(default_factory=list)

    @property
    def probes(self) -> list[str]:
        """The first one's, and those that run further lines of the edit."""
        first, *others = self.requests
        wanted = [first, *(each for each in others if each.adds_evidence)]
        return [plain(each.command) for each in wanted if each.probe]


def lines(result: DiffResult) -> Iterator[str]:
    has_no_answers = result.verdict in ("stale", "unreachable")
    yield (f"{styled(result.verdict)}  " if has_no_answers else "") + plain(result.summary)
    sections = (
        *request_sections(result),
        _shortened([*map(_unreached, result.not_reached)], _UNREACHED, "are not reached"),
        [*fault_lines(result.stale)],
        [*remarks(result), *_sent(result)],
        terminal.block(result.log, "| "),
    )
    yield from evidence_lines(sections, result.next)


def request_sections(result: DiffResult) -> list[list[str]]:
    """The lines of each group of like requests, as many as fit on a screen."""
    sections: list[list[str]] = []
    folds, room = _folded(result.requests), _LINES_FOR_REQUESTS
    for position, fold in enumerate(folds):
        section = _section(fold, result)
        room -= len(section) + 1
        if room < 0 and sections:
            left = [request for each in folds[position:] for request in each.requests]
            mistakes = sum(each.has_likely_mistake for each in left)
            among = f", {mistakes} with a likely mistake" if mistakes else ""
            return [*sections, [f"and {_names(left, result)}{among}; {_THE_REST}"]]
        sections.append(section)
    return sections


def _folded(requests: Sequence[FoundRequest]) -> list[_Fold]:
    folds: dict[tuple[str, ...], _Fold] = {}
    for request in requests:
        found = changes(request)
        folds.setdefault(tuple(found), _Fold(found)).requests.append(request)
    return list(folds.values())


def _section(fold: _Fold, result: DiffResult) -> list[str]:
    first, *others = fold.requests
    body = _shortened(fold.changes, _LINES_OF_A_REQUEST, "")
    if others:
        body.append(f"the same in {_names(others, result)}")
    body += _shortened(fold.probes, _LINES_OF_A_REQUEST // 2, "probes are in --json")
    head = f"{styled(_name(first, result), 'bold')}    {_places(first)}".rstrip()
    return [head, *(f"  {line}" for line in body)]


def _name(request: FoundRequest, result: DiffResult) -> str:
    """With its login, unless that is the only one."""
    name = f"{request.method} {request.path}"
    if request.is_anonymous:
        name += ", not logged in"
    elif request.login and len(result.logins) > 1:
        name += f", as {request.login}"
    return plain(name)


def _names(requests: Sequence[FoundRequest], result: DiffResult) -> str:
    more = f" and {len(requests) - 2} more" if len(requests) > 2 else ""
    return "; ".join(_name(each, result) for each in requests[:2]) + more


def _places(request: FoundRequest) -> str:
    places = [plain(place.where) for place in request.places]
    more = f" and {len(places) - 3} more" if len(places) > 3 else ""
    return ", ".join(places[:3]) + more


def _shortened(listed: Sequence[str], most: int, rest: str) -> list[str]:
    if len(listed) <= most + 1:
        return list(listed)
    return [*listed[:most], f"and {len(listed) - most} more {rest}".rstrip()]


def _unreached(missed: Unreached) -> str:
    text = f"not reached  {missed.place.where}  {missed.place.name}".rstrip()
    text += f" ({', '.join(missed.routes)})" if missed.routes else ""
    return plain(f"{text}; {missed.advice}" if missed.advice else text)


def remarks(result: DiffResult) -> Iterator[str]:
    yield from _shortened([*_not_tried(result)], _REASONS, "reasons are in --json")
    for reason in dict.fromkeys(each.unwatched for each in result.requests if each.unwatched):
        yield plain(f"note: The effects are not all known: {reason}.")
    yield from (f"note: {plain(note)}" for note in result.notes)


def _not_tried(result: DiffResult) -> Iterator[str]:
    """Only when something is missing: otherwise they would not have mattered."""
    by_reason: dict[str, list[str]] = {}
    for name, why in result.cut_short:
        by_reason.setdefault(why, []).append(name)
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


def markdown(result: DiffResult) -> Iterator[str]:
    yield from (f"### freshcheck diff: {result.verdict}", "", escaped(plain(result.summary)))
    yield from markdown_requests(result)
    rest = [*map(_unreached, result.not_reached), *fault_lines(result.stale), *remarks(result)]
    if rest:
        yield from ("", *fenced(rest, "text"))
    yield from ("", f"Next: {code(plain(result.next).replace('`', ''))}")


def markdown_requests(result: DiffResult) -> Iterator[str]:
    """The app's own text stands only in code, where it can be no link, image or mention."""
    for fold in _folded(result.requests):
        first, *others = fold.requests
        places = f" in {code(_places(first))}" if first.places else ""
        yield from ("", f"**{code(_name(first, result))}**{places}")
        if others:
            yield from ("", "The same in " + ", ".join(code(_name(o, result)) for o in others))
        if fold.changes:
            yield from ("", *fenced(_shortened(fold.changes, _LINES_IN_MARKDOWN, ""), "diff"))
        if fold.probes:
            yield from ("", *fenced(fold.probes, "sh"))
