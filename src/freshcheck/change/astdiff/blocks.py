"""Compare two versions of one scope, block by block.

The statements of a block are aligned. A pair that differs is compared further in, a new
statement with no partner is changed throughout, and an old one with no partner and nothing in its
place is a deletion. A `try` or `with` that only one side has is seen through, because the
statements in it run just as they did. So is the arm of a new `if` or `match` that old statements
moved into, when the edit is in another arm.

The rule behind every choice: a canary must not fire for a request that met only unchanged code.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ...protocol import Anchor
from .align import align, gaps
from .branches import IfBranch, branch_key, branch_score, branches
from .collector import Collector
from .deletions import Way, lost_condition, ways_in
from .evaluation import deferred_parts, last_obstacle
from .expressions import Replacement, lambda_spots, narrow
from .forks import Arm, find_forks
from .shapes import Shapes
from .skippable import sides_in
from .source import DEFINITIONS, EXITS, block_names, extent, first_line, runs_nothing, span

_WRAPPERS = ("Try", "TryStar", "With", "AsyncWith")
_STRAIGHT = ("body", "orelse", "finalbody")


@dataclass(frozen=True, eq=False)
class _Unwrapped:
    """Stands where an old `try` or `with` began, once its statements are laid out after it."""

    node: ast.AST


_Item = ast.AST | _Unwrapped
_Pairs = list[tuple[int, int]]


class Blocks:
    """Compares the blocks of one scope, and tells the collector what changed.

    Only a function's statements can hold canaries, and nothing can if it is `compiled`.
    """

    def __init__(
        self,
        shapes: Shapes,
        collector: Collector,
        *,
        in_function: bool,
        compiled: bool = False,
        local_names: Collection[str] = (),
    ) -> None:
        self._local_names = local_names
        self._shapes = shapes
        self._collector = collector
        self._in_function = in_function and not compiled
        self._compiled = compiled
        self._forked: set[ast.AST] = set()
        self._moved_into: dict[Arm, list[ast.AST]] = {}

    def compare(self, old: Sequence[ast.AST], owner: ast.AST, block: str) -> None:
        """Compare old statements, handlers or cases with that block of a new node."""
        before: list[_Item] = self._shapes.live(old)
        after: list[_Item] = self._shapes.live(getattr(owner, block))
        before, pairs = self._aligned(before, after)
        while wrappers := self._lone_wrappers(before, after, pairs):
            before = [part for item in before for part in self._unwrap_old(item, wrappers)]
            after = [part for item in after for part in self._unwrap_new(item, wrappers)]
            before, pairs = self._aligned(before, after)
        for i, j in pairs:
            self._pair(_node(before[i]), _node(after[j]))
        for gone, fresh, end in gaps(before, after, pairs):
            if lost := lost_condition(_nodes(gone), _nodes(fresh), self._shapes):
                self._missing(lost, _node(fresh[0]), Anchor.BEFORE, ways=[(lost, "orelse")])
                continue
            for item in fresh:
                self._added(_node(item))
            if gone and not any(self._runs(_node(item)) for item in fresh):
                self._deleted(gone, after, end, owner, block, replaced=bool(fresh))

    def _aligned(self, old: list[_Item], new: list[_Item]) -> tuple[list[_Item], _Pairs]:
        """The old items without those that moved into a fork, and their pairs with the new."""
        pairs = align(old, new, self._key, self._score)
        forks = list(find_forks(_nodes(old), _nodes(new), pairs, self._shapes))
        if not forks:
            return old, pairs
        for fork in forks:
            self._forked.add(fork.node)
            for arm in fork.arms:
                self._moved_into.setdefault(arm, []).extend(fork.old)
            old = [item for item in old if _node(item) not in fork.old]
        return old, align(old, new, self._key, self._score)

    def _key(self, item: _Item) -> object:
        return item if isinstance(item, _Unwrapped) else self._shapes.of(item)

    def _score(self, old: _Item, new: _Item) -> float:
        if type(old) is not type(new) or new in self._forked:
            return 0
        return 0.1 + len(self._shapes.parts([old]) & self._shapes.parts([new]))

    def _lone_wrappers(self, old: list[_Item], new: list[_Item], pairs: _Pairs) -> set[_Item]:
        """The `try` and `with` statements to see through next."""
        only_old: list[_Item] = []
        only_new: list[_Item] = []
        for gone, fresh, _ in gaps(old, new, pairs):
            only_old.extend(filter(_is_wrapper, gone))
            only_new.extend(filter(_is_wrapper, fresh))
        for i, j in pairs:
            was, now = old[i], new[j]
            # One `try` put around another looks much like it, and is not it.
            if _is_wrapper(was) and self._frame(was) != self._frame(now):
                if self._holds(was, now):
                    only_old.append(was)
                elif self._holds(now, was):
                    only_new.append(now)
        # One that lies inside a wrapper of the other side will find its partner in a later round.
        outermost = self._outside_of(only_new, only_old) | self._outside_of(only_old, only_new)
        return outermost or {*only_old, *only_new}

    def _outside_of(self, others: list[_Item], wrappers: list[_Item]) -> set[_Item]:
        """The wrappers that none of `others` holds."""
        return {each for each in wrappers if not any(self._holds(other, each) for other in others)}

    def _holds(self, outer: _Item, wrapper: _Item) -> bool:
        """Whether a `try` or `with` like `wrapper` stands in `outer`, with only others between."""
        return any(
            self._frame(inner) == self._frame(wrapper) or self._holds(inner, wrapper)
            for inner in filter(_is_wrapper, self._laid_out(outer))
        )

    def _frame(self, wrapper: _Item) -> list[int]:
        """The shapes of its header and its `except` lines: the wrapper without its content."""
        handlers = getattr(wrapper, "handlers", ())
        return list(map(self._shapes.of_header, (_node(wrapper), *handlers)))

    def _laid_out(self, wrapper: _Item) -> list[_Item]:
        """Its statements, in the order in which they run when nothing raises."""
        return self._shapes.live(s for name in _STRAIGHT for s in getattr(wrapper, name, ()))

    def _unwrap_old(self, item: _Item, wrappers: set[_Item]) -> list[_Item]:
        return [_Unwrapped(_node(item)), *self._laid_out(item)] if item in wrappers else [item]

    def _unwrap_new(self, item: _Item, wrappers: set[_Item]) -> list[_Item]:
        if item not in wrappers:
            return [item]
        self._header(None, _node(item))
        for handler in getattr(item, "handlers", ()):
            self._added(handler)
        return self._laid_out(item)

    def _pair(self, old: ast.AST, new: ast.AST) -> None:
        """Compare a statement with its old self."""
        if self._shapes.same(old, new):
            return
        if isinstance(old, ast.If) and isinstance(new, ast.If):
            self._branches(old, new)
        elif isinstance(new, DEFINITIONS):
            self._header(old, new)
        else:
            if self._shapes.of_header(old) != self._shapes.of_header(new):
                self._header(old, new)
            for block in block_names(new):
                self.compare(getattr(old, block), new, block)

    def _branches(self, old: ast.If, new: ast.If) -> None:
        """Compare two `if` statements, with their `elif` and `else`, branch by branch."""
        shapes = self._shapes
        before, after = branches(old, new, shapes), branches(new, old, shapes)
        pairs = align(
            before, after, lambda b: branch_key(b, shapes), lambda a, b: branch_score(a, b, shapes)
        )
        for was, now in ((before[i], after[j]) for i, j in pairs):
            if now.test is None:
                if was.test is not None:
                    self._missing(was.node, now.node, Anchor.START, "orelse")
            elif not shapes.same(was.test, now.test):
                self._header(was.node if was.test else None, now.node)
            self.compare(was.statements, now.node, now.block)
        for gone, fresh, end in gaps(before, after, pairs):
            for branch in fresh:
                if branch.test:
                    self._header(None, branch.node)
                self._added_block(branch.node, branch.block)
            if gone:
                self._deleted_branches(gone, after, end)

    def _deleted_branches(self, gone: Sequence[IfBranch], after: list[IfBranch], end: int) -> None:
        """The branches `gone` stood just before `after[end]`, or last."""
        following = after[min(end, len(after) - 1)]
        if following.test is None:
            anchor, block = Anchor.START, "orelse"
        elif end < len(after):
            anchor, block = Anchor.BEFORE, ""
        else:
            anchor, block = Anchor.END, "orelse"
        if gone[-1].test is None:  # whatever gets here took one of them
            first = gone[0].node if gone[0].test else gone[0].statements[0]
            self._missing(first, following.node, anchor, block)
            return
        for branch in gone:
            self._missing(branch.node, following.node, anchor, block, ways=[(branch.node, "body")])

    def _runs(self, node: ast.AST) -> bool:
        """Whether the statement can hold a canary."""
        return self._in_function and not runs_nothing(node) and not isinstance(node, DEFINITIONS)

    def _header(self, old: ast.AST | None, new: ast.AST) -> None:
        """A simple statement has changed, or the header of a compound one."""
        shapes = self._shapes
        narrowed = narrow(old, new, shapes) if old else None
        spots: list[Replacement] = narrowed or []
        if not self._runs(new):
            spots = lambda_spots(old, new, shapes) if not self._compiled else []
            if not spots or spots != narrowed:
                self._collector.outside(shapes.first_difference(old, new) if old else span(new)[0])
        elif not spots:
            self._changed(new, old, new)
        for was, now in spots:
            # A lambda in a default or a decorator is not the header of what the body does.
            statement = new if self._runs(new) else ast.copy_location(ast.Expr(now), now)
            self._changed(statement, was, now)

    def _changed(self, statement: ast.AST, old: ast.AST | None, new: ast.AST) -> None:
        shapes = self._shapes
        after = last_obstacle(old, new, shapes)
        deferred = list(deferred_parts(old, new, shapes))
        self._collector.changed(statement, new, shapes.first_difference(old, new), after, deferred)
        for side in sides_in(old, new, shapes, self._local_names):
            self._collector.side(side)

    def _added(self, node: ast.AST) -> None:
        if not (isinstance(node, ast.match_case) and (node, "body") in self._moved_into):
            self._header(None, node)
        if not isinstance(node, DEFINITIONS):
            for block in block_names(node):
                self._added_block(node, block)

    def _added_block(self, owner: ast.AST, block: str) -> None:
        if old := self._moved_into.get((owner, block)):
            self.compare(old, owner, block)
            return
        written = getattr(owner, block)
        live = self._shapes.live(written)
        for node in live:
            self._added(node)
        # `except KeyError: pass` is a changed body too, and must guard its header.
        if written and self._in_function and block == "body" and not any(map(self._runs, live)):
            self._collector.changed(written[-1], written[-1], span(written[-1])[0])

    def _deleted(
        self,
        gone: Sequence[_Item],
        after: list[_Item],
        end: int,
        owner: ast.AST,
        block: str,
        *,
        replaced: bool,
    ) -> None:
        """The statements `gone` stood just before `after[end]`, or last in the owner's block."""
        if end < len(after):
            target, anchor, name = _node(after[end]), Anchor.BEFORE, ""
        else:
            target, anchor, name = owner, Anchor.END, block
        running = [item for item in gone if self._runs(_node(item))]
        is_unreachable = end > 0 and isinstance(after[end - 1], EXITS)
        if running and not is_unreachable:
            neighbours = _nodes(after[max(end - 1, 0) : end + 1])
            for item in running:
                ways = ways_in(_node(item), is_unwrapped=isinstance(item, _Unwrapped))
                self._missing(_node(item), target, anchor, name, neighbours, ways)
        elif not replaced:
            self._collector.outside(_nearest_line(target, anchor, name))

    def _missing(
        self,
        gone: ast.AST,
        node: ast.AST,
        anchor: Anchor,
        block: str = "",
        neighbours: Sequence[ast.AST] | None = None,
        ways: Sequence[Way] = (),
    ) -> None:
        """Note that the old node `gone` is missing at this spot of the new file."""
        line = _nearest_line(node, anchor, block)
        if self._in_function:
            beside = [node] if neighbours is None else neighbours
            self._collector.deleted(span(gone)[0], line, (node, anchor, block), beside, ways)
        else:
            self._collector.outside(line)


def _node(item: _Item) -> ast.AST:
    return item.node if isinstance(item, _Unwrapped) else item


def _nodes(items: Sequence[_Item]) -> list[ast.AST]:
    return [_node(item) for item in items]


def _is_wrapper(item: _Item) -> bool:
    return type(item).__name__ in _WRAPPERS


def _nearest_line(node: ast.AST, anchor: Anchor, block: str) -> int:
    if anchor is Anchor.BEFORE:
        return first_line(node)
    written = getattr(node, block)
    if not written:
        return extent(node)[2]
    return first_line(written[0]) if anchor is Anchor.START else extent(written[-1])[2]
