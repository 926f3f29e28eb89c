"""What differs between two HTML pages, element by element.

A page is taken as a bag of facts: this element has this text, or this attribute. A fact counts if
every answer of one side has it and no answer of the other does, which leaves out CSRF tokens and
whatever else varies by itself.
"""

from __future__ import annotations

import functools
import operator
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from ..client.response import Response
from ..expect import css
from ..expect.comparison import without_circumstances
from ..expect.diff import Difference

_NAME = re.compile(r"[A-Za-z][A-Za-z_-]*\d?")  # more digits suggest a row's id
_LISTED = 50


class _Fact(NamedTuple):
    within: str  # the nearest id around it
    tag: str
    attribute: str  # empty for the element's own text
    value: str


class _Spot(NamedTuple):
    element: LexborNode
    within: str
    value: str  # as the page has it


def element_diff(before: Sequence[Response], after: Sequence[Response]) -> list[Difference]:
    olds, news = [_facts(each) for each in before], [_facts(each) for each in after]
    added, removed = _only_in(news, olds), _only_in(olds, news)
    # The old code has had one boot and one login, so the new code's answers show what varies.
    for subject, shapes in _varying(news).items():
        steady = [value for value in removed.get(subject, ()) if _shape(value) not in shapes]
        removed[subject] = steady if len(olds) > 1 else []
    differences = []
    for subject, values in added.items():
        gone = removed.get(subject, [])
        for value in values:
            if gone:
                differences.append(Difference(subject, "changed", gone.pop(0), value))
            else:
                differences.append(Difference(subject, "added", after=value))
    for subject, values in removed.items():
        differences += [Difference(subject, "removed", before=value) for value in values]
    return differences


def _only_in(
    side: Sequence[dict[_Fact, list[_Spot]]], other: Sequence[dict[_Fact, list[_Spot]]]
) -> dict[str, list[str]]:
    """The values by their subject. An element is listed once, by its text if that differs."""
    ours, theirs = (
        [Counter({fact: len(spots) for fact, spots in page.items()}) for page in pages]
        for pages in (side, other)
    )
    extra = functools.reduce(operator.and_, ours) - functools.reduce(operator.or_, theirs)
    found: dict[str, list[str]] = {}
    listed = set()
    for fact in sorted(extra, key=lambda fact: (not fact.value, bool(fact.attribute)))[:_LISTED]:
        spot = side[0][fact][-1]
        if spot.element.mem_id not in listed:
            listed.add(spot.element.mem_id)
            found.setdefault(_subject(fact, spot), []).append(spot.value)
    return found


def _varying(pages: Sequence[dict[_Fact, list[_Spot]]]) -> dict[str, set[str]]:
    """By their subjects, the shapes of the facts that only some of these pages have."""
    found: dict[str, set[str]] = {}
    for page in pages:
        for fact, spots in page.items():
            if any(fact not in other for other in pages):
                found.setdefault(_subject(fact, spots[-1]), set()).add(_shape(spots[-1].value))
    return found


def _shape(value: str) -> str:
    """The value without the words that may be generated."""
    return re.sub(r"\w+", lambda word: "…" if re.search(r"\d", word[0]) else word[0], value)


def _subject(fact: _Fact, spot: _Spot) -> str:
    subject = f"css {_selector(spot, fact.attribute)}"
    return f"{subject} @{fact.attribute}" if fact.attribute else subject


def _facts(response: Response) -> dict[_Fact, list[_Spot]]:
    found: dict[_Fact, list[_Spot]] = {}
    for element, within in _elements(response):
        text = " ".join(element.text(deep=False, separator=" ").split())
        for attribute, value in (("", text), *element.attributes.items()):
            plain = without_circumstances(value or "", response)
            fact = _Fact(within, element.tag or "", attribute, plain)
            found.setdefault(fact, []).append(_Spot(element, within, value or ""))
    return found


def _elements(response: Response) -> Iterator[tuple[LexborNode, str]]:
    root = css.parse(response.text).root
    pending = [(root, "")] if root else []
    while pending:
        element, within = pending.pop()
        yield element, within
        within = _id_of(element) or within
        children = (child for child in element.iter() if (child.tag or "-")[0].isalpha())
        pending += [(child, within) for child in children][::-1]


def _id_of(element: LexborNode) -> str:
    name = element.attributes.get("id") or ""
    return f"#{name}" if _NAME.fullmatch(name) else ""


def _selector(spot: _Spot, attribute: str) -> str:
    """It does not rest on the attribute that differs."""
    element = spot.element
    tag = element.tag if re.fullmatch(r"[\w-]+", element.tag or "") else "*"
    if _id_of(element) and attribute != "id":
        return f"{tag}{_id_of(element)}"
    name = element.attributes.get("name") or ""
    classes = list(filter(_NAME.fullmatch, (element.attributes.get("class") or "").split()))
    detail = ""
    if _NAME.fullmatch(name) and attribute != "name":
        detail = f"[name={name}]"
    elif classes and attribute != "class":
        detail = f".{classes[0]}"
    return f"{spot.within} {tag}{detail}".strip()
