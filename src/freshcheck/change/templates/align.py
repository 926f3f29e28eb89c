"""Pairs the nodes of an old body with those of the new one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from ..astdiff.align import common_ends
from .parser import TEXT, Element

#: An old node and its new self. One side is None for a node that was added or deleted.
Pair = tuple[Element | None, Element | None]


def align(old: Sequence[Element], new: Sequence[Element]) -> list[Pair]:
    """Every node of both, in order. Tags pair by content, or else by header, or else by name."""
    head, tail = common_ends([node.content for node in old], [node.content for node in new])
    old_end, new_end = len(old) - tail, len(new) - tail
    return [
        *zip(old[:head], new[:head], strict=True),
        *_by_header(old[head:old_end], new[head:new_end]),
        *zip(old[old_end:], new[new_end:], strict=True),
    ]


def _by_header(old: Sequence[Element], new: Sequence[Element]) -> Iterator[Pair]:
    matcher = SequenceMatcher(None, [n.header for n in old], [n.header for n in new])
    steps = matcher.get_opcodes()
    for step, i, j, k, m in steps:
        if step == "equal":
            yield from zip(old[i:j], new[k:m], strict=True)
        elif len(steps) > 1:
            # In a long body the matcher skips common words such as `<`, so look closer.
            yield from align(old[i:j], new[k:m])
        else:
            yield from _by_name(old, new)


def _by_name(old: Sequence[Element], new: Sequence[Element]) -> Iterator[Pair]:
    left = list(old)
    for node in new:
        index = next((n for n, each in enumerate(left) if _is_same_tag(each, node)), None)
        if index is None:
            yield None, node
            continue
        yield from ((gone, None) for gone in left[:index])
        yield left[index], node
        del left[: index + 1]
    yield from ((gone, None) for gone in left)


def _is_same_tag(old: Element, new: Element) -> bool:
    return old.name == new.name != TEXT and bool(old.branches) == bool(new.branches)
