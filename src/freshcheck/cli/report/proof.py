"""The proof for people: on a terminal, at the end of a run's report, and as Markdown."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...change.place import PlaceKind
from ...evidence.records import Failure, PlaceState, PlaceStatus
from ...proof.api import Proof
from ...receipts.markdown import code, escaped
from ..terminal import evidence_lines, plain, styled

_STYLES = {"proven": "verified", "open": "unproven", "failed": "failed"}
_MOST_AFTER_A_RUN = 3


def lines(proof: Proof) -> Iterator[str]:
    yield f"{styled(proof.verdict)}  {proof.summary}"
    notes = [f"note: {plain(note)}" for note in proof.notes]
    yield from evidence_lines(
        ([*failure_lines(proof.failures), *place_lines(proof.places)], notes), proof.next
    )


def failure_lines(failures: Sequence[Failure]) -> Iterator[str]:
    for each in failures:
        state = styled("waived", "dim") if each.waiver else styled("failed", "failed")
        yield f"{state}  {plain(each.what)}  {plain(each.waiver or each.error)}"


def place_lines(states: Sequence[PlaceState]) -> Iterator[str]:
    names = [plain(f"{each.where}  {_name(each)}".rstrip()) for each in states]
    width = max(map(len, names), default=0)
    for each, name in zip(states, names, strict=True):
        state = styled(each.state.value.ljust(6), _STYLES.get(each.state.value, "dim"))
        yield f"{state}  {name:<{width}}  {plain(_detail(each))}".rstrip()


def still_open(states: Sequence[PlaceState], failures: Sequence[Failure] = ()) -> list[str]:
    """What is not proven after a run, waivers included."""
    left = [each for each in states if each.state is not PlaceStatus.PROVEN]
    if not (left or failures):
        return []
    unchecked = [each for each in left if each.state is PlaceStatus.UNCHECKED]
    proven, total = len(states) - len(left), len(states) - len(unchecked)
    left = [each for each in left if each not in unchecked]
    most = _MOST_AFTER_A_RUN
    is_cut = left[most:] or failures[most:] or unchecked[most:]
    return [
        f"Of the whole change, {proven} of {total} proven:",
        *failure_lines(failures[:most]),
        *place_lines([*left[:most], *unchecked[:most]]),
        *(["and more; see `freshcheck proof`"] if is_cut else []),
    ]


def markdown(proof: Proof) -> Iterator[str]:
    yield f"### freshcheck proof: {proof.verdict}"
    yield ""
    yield escaped(proof.summary)
    yield from markdown_table(proof)
    for note in proof.notes:
        yield from ("", escaped(plain(note)))


def markdown_table(proof: Proof) -> Iterator[str]:
    if proof.places:
        yield from ("", "| state | place | name | evidence or reason |", "|---|---|---|---|")
    for failure in proof.failures:
        state, detail = "waived" if failure.waiver else "failed", failure.waiver or failure.error
        yield f"| {state} | {code(plain(failure.what))} |  | {escaped(plain(detail))} |"
    for each in proof.places:
        name, detail = escaped(plain(_name(each))), escaped(plain(_detail(each)))
        yield f"| {each.state.value} | {code(plain(each.where))} | {name} | {detail} |"


def _name(state: PlaceState) -> str:
    return f"{state.place.name} (removed)".lstrip() if state.place.removed else state.place.name


def _detail(state: PlaceState) -> str:
    if state.state is PlaceStatus.PROVEN and state.basis not in ("", "ran"):
        return f"{state.basis} by {state.detail}" if state.basis != "applied" else "applied"
    if state.state is not PlaceStatus.OPEN:
        return state.detail
    if state.raised:
        return f"raised {state.raised}"
    if not (state.detail and state.missing):
        return ""
    fate = "not rendered" if state.place.kind is PlaceKind.TEMPLATE else "not run"
    more = f", and {len(state.missing) - 1} more" if state.missing[1:] else ""
    return f"{fate}: {state.missing[0].source[:60]}{more}"
