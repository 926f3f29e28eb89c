"""The ways to say, as an expectation, that an effect is as the new code has it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from ..client import values
from ..effects import EffectDifference, Effects


def subject_of(difference: EffectDifference, *keys: str | int) -> str:
    """The subject `effects`, down to these keys, or else to the difference."""
    start = ("effects $", "in_jobs") if difference.in_jobs else ("effects $",)
    return values.path_of((*start, *(keys or difference.location)))


def wordings(difference: EffectDifference, new: Effects) -> Iterator[str]:
    """The most exact first. Not each of them need hold."""
    if difference.in_jobs and new.in_jobs:
        new = new.in_jobs
    key, subject, after = difference.key, subject_of(difference), difference.after
    if key == "queries":
        # Not the exact number: on a server's first request there may be a few more.
        yield f"{subject} {'<' if after < difference.before else '>'} {difference.before}"
        yield f"{subject} {'<=' if after < difference.before else '>='} {after}"
    elif key == "writes":
        yield f"{subject} == {after}"
        yield f"{subject_of(difference, *difference.location[:2])} absent"
    elif key == "rows":
        _, table, verb, column = difference.location
        for position, row in enumerate(new.rows.get(table, {}).get(verb, ())):
            cell = subject_of(difference, key, table, verb, position, column)
            if difference.kind == "removed":
                yield f"{cell} absent"
            elif column in row and row[column] == after:
                yield f"{cell} == {_json(after)}"
            elif difference.kind == "added":
                yield f"{cell} exists"
            else:
                yield f"{cell} != {_json(difference.before)}"
    elif difference.location == (key,):
        yield from (f"{subject} contains {_json(item)}" for item in after[:1])
        for item in (item for item in after[:1] if isinstance(item, str)):
            steady = max(re.split(r"…|<now>|<server>", item), key=len)
            yield f"{subject}[?search(@, {_json(literal(steady))})] exists"
        yield f"{subject} == {_json(new.to_json().get(key, []))}"
        yield f"{subject} absent"
        yield f"{subject}[{len(new.to_json().get(key, ())) - 1}] exists"


def literal(text: str) -> str:
    """A regular expression for the text, with no more backslashes than it needs."""
    return re.sub(r"[][\\.*+?(){}|^$]", r"\\\g<0>", text)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
