"""What changed in one request, as lines of plain text.

Each starts with a sign: `!` for a likely mistake, then `+` added, `-` removed and `~` changed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ...effects import EffectDifference
from ...effects.statements import WHERE
from ...expect.diff import Difference
from ...explore import cookies
from ...explore.assertions import is_a_cache_buster
from ...explore.result import FoundRequest
from ..terminal import plain, value

_SIGNS = {"added": "+", "removed": "-", "changed": "~"}
_NOUNS = {"jobs": "job", "calls": "call", "files": "file", "deleted_files": "deleted file"}
_NOUNS |= {"errors": "logged error", "mail": "mail"}
_ITEMS = 2  # of a list
_COLUMNS = 3


def changes(request: FoundRequest) -> list[str]:
    """Likely mistakes first, then the status, the effects and the answer."""
    differences = [each for each in request.diff if each.path != "status"]
    found = [*_status(request), *_effects(request.effects)]
    found += map(_difference, sorted(differences, key=is_a_cache_buster))
    if request.caught:
        sign = "! " if request.caught_a_slip else ""
        found.append(f"{sign}a changed line raised, and the app went on: {request.caught[:100]}")
    found.sort(key=lambda line: not line.startswith("!"))
    if request.old_status and request.was_compared and not (request.differs or request.crash):
        end = "; its effects are not all known" if request.unwatched else ", and so are its effects"
        found.append(f"the answer is as it was{end}")
    return [plain(line) for line in found]


def _status(request: FoundRequest) -> Iterator[str]:
    status, crash = request.status, f"  {request.crash}".rstrip()
    if request.old_status not in (None, status):
        sign = "!" if request.is_broken or request.lost_check else "~"
        why = f": {request.lost_check}" if request.lost_check else crash
        yield f"{sign} status {request.old_status} -> {status}{why}"
    elif request.lost_check:
        yield f"! {request.lost_check}"
    elif request.crash or request.is_broken or (status >= 400 and request.places):
        yield f"{'! ' if request.is_broken else ''}status {status}{crash}"


def _difference(found: Difference) -> str:
    sign = "!" if cookies.drops_a_protection(found) else _SIGNS[found.kind]
    if found.path.startswith(cookies.PREFIX) and True in (found.before, found.after):
        return f"{sign} {found.path}{' is gone' if found.kind == 'removed' else ''}"
    return f"{sign} {found.path}  {_values(found)}"


def _values(found: Difference | EffectDifference) -> str:
    if found.kind == "changed":
        return f"{value(found.before, 60)} -> {value(found.after, 60)}"
    return value(found.after if found.kind == "added" else found.before)


def _effects(found: Sequence[EffectDifference]) -> Iterator[str]:
    """Where a statement has gained or lost many columns, those after the first share a line."""
    columns: dict[tuple[str, str], list[EffectDifference]] = {}
    for each in found:
        if each.key == "rows" and each.kind != "changed" and each.location[-1] != WHERE:
            columns.setdefault((each.location[1], each.kind), []).append(each)
        else:
            yield _effect(each)
    for (table, kind), alike in columns.items():
        if len(alike) <= _COLUMNS:
            yield from map(_effect, alike)
            continue
        named = ", ".join(each.location[-1] for each in alike[1:_COLUMNS])
        more = f"{named} and {len(alike) - _COLUMNS} more"
        yield _effect(alike[0])
        yield f"{_SIGNS[kind]} {table}: {'also' if kind == 'added' else 'nor are'} {more}"


def _effect(found: EffectDifference) -> str:
    sign = "!" if found.is_likely_mistake else _SIGNS[found.kind]
    return f"{sign} {'in a job, ' if found.in_jobs else ''}{_effect_text(found)}"


def _effect_text(found: EffectDifference) -> str:
    match found.location:
        case ("queries",):
            repeated = ": {}, {} times".format(*found.repeated) if found.repeated else ""
            return f"queries {found.before} -> {found.after}{repeated}"
        case ("writes", table, verb):
            rows = {0: "no row", 1: "1 row"}.get(found.after, f"{found.after} rows")
            return f"{table}: {rows} {verb}, {found.before or 'none'} before"
        case ("rows", table, verb, column) if column == WHERE and found.kind == "removed":
            return f"{table}: rows are {verb} with no WHERE; it was {_values(found)}"
        case ("rows", table, verb, column) if column == WHERE:
            return f"{table}: rows {verb} where  {_values(found)}"
        case ("rows", table, _, column) if found.kind == "removed":
            return f"{table}.{column} is no longer written; it got {_values(found)}"
        case ("rows", table, _, column):
            return f"{table}.{column}  {_values(found)}"
        case ("mail", "text"):
            return f"mail text  {_values(found)}"
    sides = [_items(each) for each in (found.before, found.after) if each]
    is_dropped = found.kind == "removed" and found.is_likely_mistake
    return f"{_NOUNS[found.key]}  {' -> '.join(sides)}{' is no longer sent' * is_dropped}"


def _items(items: list[Any]) -> str:
    texts = []
    for item in items[:_ITEMS]:
        if isinstance(item, dict):
            item = f"{value(item['subject'], 50)} to {', '.join(item['to'])}"
        texts.append(item if len(item) <= 100 else item[:99] + "…")
    more = f" and {len(items) - _ITEMS} more" if len(items) > _ITEMS else ""
    return ", ".join(texts) + more
