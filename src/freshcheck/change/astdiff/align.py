"""Pair the items of an old and a new collection."""

from __future__ import annotations

import difflib
import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from typing import TypeVar

T = TypeVar("T")

#: Weighing every pair is quadratic. Past the first size, equal runs are taken as they come;
#: past the second, what is left is weighed a window at a time.
_EXACT_PAIRS = 2_500
_WINDOW = 100
_RARE_PARTS, _CANDIDATES = 3, 5


def align(
    old: Sequence[T], new: Sequence[T], key: Callable[[T], Hashable], score: Callable[[T, T], float]
) -> list[tuple[int, int]]:
    """Pair old items with new ones, in order, for the highest total score. Return their positions.

    Items with an equal `key` are the same. A score of 0 never pairs.
    """
    old_keys, new_keys = list(map(key, old)), list(map(key, new))
    pairs: list[tuple[int, int]] = []
    i = j = 0
    for next_i, next_j, size in _equal_runs(old_keys, new_keys):
        # First what differs before this run, and then the run itself.
        while i < next_i and j < next_j:
            old_window = old[i : min(next_i, i + _WINDOW)]
            new_window = new[j : min(next_j, j + _WINDOW)]
            pairs += ((i + a, j + b) for a, b in _weigh(old_window, new_window, score))
            i, j = i + _WINDOW, j + _WINDOW
        pairs += ((next_i + step, next_j + step) for step in range(size))
        i, j = next_i + size, next_j + size
    return pairs


def gaps(
    old: Sequence[T], new: Sequence[T], pairs: Sequence[tuple[int, int]]
) -> Iterator[tuple[Sequence[T], Sequence[T], int]]:
    """Each stretch between pairs: its old items, its new items, and where it ends in `new`."""
    i = j = 0
    for next_i, next_j in (*pairs, (len(old), len(new))):
        if i < next_i or j < next_j:
            yield old[i:next_i], new[j:next_j], next_j
        i, j = next_i + 1, next_j + 1


def best_pairs(
    old: Sequence[T],
    new: Sequence[T],
    score: Callable[[T, T], float],
    parts: Callable[[T], Set[Hashable]],
) -> list[tuple[T, T]]:
    """Pairs in any order, the best first. A score of 0 never pairs.

    Among many items, only those are weighed that share one of their rarest `parts`.
    """
    candidates: Iterable[tuple[int, int]] = itertools.product(range(len(old)), range(len(new)))
    if len(old) * len(new) > _EXACT_PAIRS:
        candidates = _sharing_rare_parts(list(map(parts, old)), list(map(parts, new)))
    best_first = []
    for i, j in candidates:
        if points := score(old[i], new[j]):
            best_first.append((-points, i, j))
    best_first.sort()
    taken_old, taken_new, pairs = set(), set(), []
    for _, i, j in best_first:
        if i not in taken_old and j not in taken_new:
            taken_old.add(i)
            taken_new.add(j)
            pairs.append((old[i], new[j]))
    return pairs


def _sharing_rare_parts(
    old: Sequence[Set[Hashable]], new: Sequence[Set[Hashable]]
) -> Iterator[tuple[int, int]]:
    """The positions of the pairs that are worth scoring: a few for each new item."""
    holders: dict[Hashable, list[int]] = defaultdict(list)
    for i, parts in enumerate(old):
        # The whole is a part too, for items that are made of common parts only.
        for part in (frozenset(parts), *parts):
            holders[part].append(i)
    used: Counter[Hashable] = Counter()
    for j, parts in enumerate(new):
        shared = [part for part in (frozenset(parts), *parts) if part in holders]
        found: set[int] = set()
        for part in heapq.nsmallest(_RARE_PARTS, shared, key=lambda part: len(holders[part])):
            # Items that are all alike each get other candidates.
            start = max(0, min(used[part], len(holders[part]) - _CANDIDATES))
            found.update(holders[part][start : start + _CANDIDATES])
            used[part] += 1
        yield from ((i, j) for i in found)


def likeness(old: Set[Hashable], new: Set[Hashable]) -> float:
    """How much two sets overlap, from 0 for nothing shared to 1 for equal sets."""
    return 2 * len(old & new) / (len(old) + len(new)) if old or new else 1.0


def common_ends(old: Sequence[object], new: Sequence[object]) -> tuple[int, int]:
    """How many items are equal at the start of both lists, and how many others at their end."""
    shorter = min(len(old), len(new))
    head = tail = 0
    while head < shorter and old[head] == new[head]:
        head += 1
    while head + tail < shorter and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    return head, tail


def _equal_runs(old: list[Hashable], new: list[Hashable]) -> list[tuple[int, int, int]]:
    """The runs that both lists have, each as its old position, its new position and its length.

    Those are the common start and the common end, and in long lists the runs between them too.
    """
    head, tail = common_ends(old, new)
    old_end, new_end = len(old) - tail, len(new) - tail
    runs = [(0, 0, head)]
    if (old_end - head) * (new_end - head) > _EXACT_PAIRS:
        matcher = difflib.SequenceMatcher(None, old[head:old_end], new[head:new_end], False)
        runs += ((head + i, head + j, size) for i, j, size in matcher.get_matching_blocks())
    return [*runs, (old_end, new_end, tail)]


def _weigh(
    old: Sequence[T], new: Sequence[T], score: Callable[[T, T], float]
) -> Iterator[tuple[int, int]]:
    """The best pairs that keep their order. `best[i][j]` is the score of `old[i:]`, `new[j:]`."""
    scores = [[score(a, b) for b in new] for a in old]
    best = [[0.0] * (len(new) + 1) for _ in range(len(old) + 1)]
    for i in reversed(range(len(old))):
        for j in reversed(range(len(new))):
            best[i][j] = max(best[i + 1][j], best[i][j + 1], scores[i][j] + best[i + 1][j + 1])
    i = j = 0
    while i < len(old) and j < len(new):
        if scores[i][j] and best[i][j] == scores[i][j] + best[i + 1][j + 1]:
            yield i, j
            i, j = i + 1, j + 1
        elif best[i][j] == best[i + 1][j]:
            i += 1
        else:
            j += 1
