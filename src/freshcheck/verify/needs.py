"""Finds the open places that passing observations need, by taking places back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..change.place import Place
from ..evidence import rules
from ..evidence.observation import Observation
from .target import Target

#: The most trees that one run boots for this.
MOST_TREES = 8

#: Gives the positions of the observations that go otherwise without these places, or None if
#: that tree does not import.
TakeBack = Callable[[Sequence[Place]], set[int] | None]


def candidates(target: Target, observations: Sequence[Observation]) -> list[Place]:
    passes = [seen for seen in observations if seen.passed]
    places = [p for p in target.left_open(passes) if not target.change.has_no_old_side(p.path)]
    if not (places and target.book):
        return []
    is_all_that_is_left = not target.book.would_gain(target.places, passes)
    return rules.may_be_needed(places, passes, is_all_that_is_left=is_all_that_is_left)


def with_needs(
    observations: Sequence[Observation],
    places: Sequence[Place],
    take_back: TakeBack,
    has_time: Callable[[], bool] = lambda: True,
    begin: Callable[[Sequence[Place]], None] = lambda places: None,
    *,
    is_likely: bool = False,
) -> list[Observation]:
    """The observations, each with those of the places that it needs.

    Most often it needs none, so unless that `is_likely` they are taken back together, and then by
    halves. Only a place that was taken back alone is needed. `begin` is told what comes next.
    """
    found, groups = list(observations), [list(places)]
    if len(places) <= (MOST_TREES if is_likely else 2):
        groups = [[place] for place in places]
    for _ in range(MOST_TREES):
        if not (groups and has_time()):
            break
        for group in groups[:2]:
            begin(group)
        group = groups.pop(0)
        positions = take_back(group)
        if len(group) > 1 and positions != set():
            groups[:0] = group[: len(group) // 2], group[len(group) // 2 :]
        elif len(group) == 1:
            for position in positions or ():
                seen = found[position]
                found[position] = replace(seen, needed=seen.needed | {group[0].key})
    return found
