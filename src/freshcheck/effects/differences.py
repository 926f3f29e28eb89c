"""How the effects of the new code differ from those of the old, with the noise left out.

Each side has one or more *samples* of the same work. Something differs only if the samples of each
side agree on it. So values need two samples of one side: one cannot show what varies by itself.
"""

from __future__ import annotations

import functools
import json
import operator
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .. import clock
from .record import VERBS, Effects
from .statements import shortened

#: Stands for a value that was the current time.
NOW = "<now>"

# A statement is in a loop if it runs this often, and at least twice more than it did.
_LOOP = 3
_HAS_A_DIGIT = re.compile(r"[\w-]*\d[\w-]*")
_LISTS = ("mail", "jobs", "calls", "files", "deleted_files", "errors")


@dataclass(frozen=True)
class EffectDifference:
    """`location` leads into the JSON of `effects`, as in `("writes", "shop_order", "deleted")`.

    For a list such as `calls`, `before` and `after` are the items that only that side has.
    """

    location: tuple[str, ...]
    kind: str  # "added", "removed" or "changed"
    before: Any = None
    after: Any = None
    is_likely_mistake: bool = False
    repeated: tuple[str, int] | None = None  # a statement in a loop, and how often it ran
    in_jobs: bool = False

    @property
    def key(self) -> str:
        return self.location[0]


def differences(before: Sequence[Effects], after: Sequence[Effects]) -> list[EffectDifference]:
    """Empty if a side has no sample. What a process could not watch is not compared."""
    if not (before and after):
        return []
    found = [*_writes(before, after), *_rows(before, after), *_queries(before, after)]
    for key in _LISTS:
        found += _listed(key, before, after)
    found += _mail_texts(before, after)
    unwatched = {key for each in (*before, *after) for key in each.unwatched}
    found = [each for each in found if each.key not in unwatched or each.key in ("writes", "rows")]
    old_jobs = [each.in_jobs for each in before if each.in_jobs]
    new_jobs = [each.in_jobs for each in after if each.in_jobs]
    if before[0].jobs == after[0].jobs:
        found += [replace(each, in_jobs=True) for each in differences(old_jobs, new_jobs)]
    return sorted(found, key=lambda each: not each.is_likely_mistake)


def _writes(before: Sequence[Effects], after: Sequence[Effects]) -> Iterator[EffectDifference]:
    tables = dict.fromkeys(table for each in (*before, *after) for table in each.writes)
    for table in tables:
        for verb in VERBS:
            olds, news = (
                [each.writes.get(table, {}).get(verb, 0) for each in side]
                for side in (before, after)
            )
            if min(olds) <= max(news) and min(news) <= max(olds):
                continue
            old, new = olds[0], news[0]
            is_lost = table not in after[0].writes
            hits_more = new > old and (verb == "deleted" or (verb == "updated" and old > 0))
            yield EffectDifference(
                ("writes", table, verb), "changed", old, new, is_lost or hits_more
            )


def _queries(before: Sequence[Effects], after: Sequence[Effects]) -> Iterator[EffectDifference]:
    """A first request may fill a cache, so both the fewest and the most have to differ."""
    olds, news = (sorted(side, key=lambda each: each.queries) for side in (before, after))
    old, new = olds[0], news[0]
    if (new.queries - old.queries) * (news[-1].queries - olds[-1].queries) <= 0:
        return
    repeated = None
    if new.queries > old.queries + 1:
        for shape, more in (new.shapes - old.shapes).most_common(1):
            # A statement that was in a loop already may only have been reworded.
            was_repeated = any(n >= more for n in (old.shapes - new.shapes).values())
            if new.shapes[shape] >= _LOOP and more > 1 and not was_repeated:
                repeated = shortened(shape), new.shapes[shape]
    yield EffectDifference(
        ("queries",), "changed", old.queries, new.queries, repeated is not None, repeated
    )


def _rows(before: Sequence[Effects], after: Sequence[Effects]) -> Iterator[EffectDifference]:
    if len(before) < 2 and len(after) < 2:
        return
    for table, verbs in after[0].rows.items():
        for verb, new_rows in verbs.items():
            old_rows = before[0].rows.get(table, {}).get(verb)
            if not old_rows:
                continue
            for column in dict.fromkeys(name for row in (*old_rows, *new_rows) for name in row):
                location = ("rows", table, verb, column)
                olds = [_column(each, table, verb, column) for each in before]
                news = [_column(each, table, verb, column) for each in after]
                yield from _values(location, olds, news)


def _column(effects: Effects, table: str, verb: str, column: str) -> Counter[str]:
    """Its values, each as JSON text."""
    rows = effects.rows.get(table, {}).get(verb, ())
    values = (_plain(row[column], effects) for row in rows if column in row)
    return Counter(json.dumps(value, sort_keys=True) for value in values)


def _values(
    location: tuple[str, ...], olds: Sequence[Counter[str]], news: Sequence[Counter[str]]
) -> Iterator[EffectDifference]:
    if not (_alike(olds) and _alike(news)):
        return
    gone = [json.loads(text) for text in olds[0] - news[0]]
    come = [json.loads(text) for text in news[0] - olds[0]]
    if gone and come:
        yield EffectDifference(location, "changed", gone[0], come[0])
    elif come and not olds[0]:
        yield EffectDifference(location, "added", after=come[0])
    elif gone and not news[0]:
        yield EffectDifference(location, "removed", before=gone[0])


def _mail_texts(before: Sequence[Effects], after: Sequence[Effects]) -> Iterator[EffectDifference]:
    """The first line that differs, in mail that both sides send."""
    if before[0].mail and after[0].mail and max(len(before), len(after)) > 1:
        olds, news = ([_lines(each) for each in side] for side in (before, after))
        if not (_alike(olds) and _alike(news)):
            olds, news = ([_masked(each) for each in side] for side in (olds, news))
        yield from _values(("mail", "text"), olds, news)


def _lines(effects: Effects) -> Counter[str]:
    lines = (line.strip() for each in effects.mail for line in each.text.splitlines())
    return Counter({json.dumps(_plain(line, effects), ensure_ascii=False) for line in lines})


def _listed(
    key: str, before: Sequence[Effects], after: Sequence[Effects]
) -> Iterator[EffectDifference]:
    olds, news = ([_items(each, key) for each in side] for side in (before, after))
    if not (_alike(olds) and _alike(news)) or len(olds) + len(news) < 3:
        olds, news = ([_masked(each) for each in side] for side in (olds, news))
    gone, come = _only_in(olds, news), _only_in(news, olds)
    # A side with one sample cannot show which of its items vary. As many do as on the other side.
    if len(olds) == 1:
        gone = gone[_varying(news) :]
    if len(news) == 1:
        come = come[_varying(olds) :]
    more = min(each.total() for each in news) - max(each.total() for each in olds)
    if more > 0 and not come:  # they are new, although each has a name of its own
        come = [json.loads(text) for text in (news[0] - olds[0]).elements()][:more]
    if not (gone or come):
        return
    is_likely_mistake = bool(come) and key in ("deleted_files", "errors")
    if key == "mail":
        old_to, new_to = ([each["to"] for each in items] for items in (gone, come))
        is_likely_mistake = bool(gone) and old_to != new_to
    kind = "changed" if gone and come else "added" if come else "removed"
    yield EffectDifference((key,), kind, gone, come, is_likely_mistake)


def _items(effects: Effects, key: str) -> Counter[str]:
    """The items of a list, each as JSON text."""
    items: list[Any] = []
    if key == "mail":
        for each in effects.mail:
            items.append({"to": sorted(each.to), "subject": _plain(each.subject, effects)})
    else:
        items += (_plain(each, effects) for each in effects.listed(key))
    return Counter(json.dumps(item, ensure_ascii=False) for item in items)


def _masked(items: Counter[str]) -> Counter[str]:
    """Without the words that may be generated, such as an id in a file's name."""

    def mask(item: Any) -> Any:
        if isinstance(item, dict):
            return item | {"subject": mask(item["subject"])}
        return _HAS_A_DIGIT.sub("…", item)

    masked = (mask(json.loads(text)) for text in items.elements())
    return Counter(json.dumps(item, ensure_ascii=False) for item in masked)


def _only_in(side: Sequence[Counter[str]], other: Sequence[Counter[str]]) -> list[Any]:
    extra = functools.reduce(operator.and_, side) - functools.reduce(operator.or_, other)
    return [json.loads(text) for text in extra.elements()]


def _varying(side: Sequence[Counter[str]]) -> int:
    return max(each.total() for each in side) - functools.reduce(operator.and_, side).total()


def _alike(samples: Sequence[Counter[str]]) -> bool:
    return all(each == samples[0] for each in samples)


def _plain(value: Any, effects: Effects) -> Any:
    """Without the current time, and the server's address: each side has a port of its own."""
    if clock.is_now(value, effects.at):
        return NOW
    if not isinstance(value, str):
        return value
    if effects.address:
        value = value.replace(effects.address, "<server>")
    return clock.without_now(value, effects.at).replace("\0now", NOW)
