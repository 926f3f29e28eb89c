"""Old statements that became one arm of a new `if` or `match`, whose edit is in another arm."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .align import gaps, likeness
from .branches import unfold
from .shapes import Shapes

#: The node that owns a block, and the block's name.
Arm = tuple[ast.AST, str]


@dataclass(frozen=True)
class Fork:
    """A new `if` or `match` that old statements have moved into."""

    node: ast.AST
    arms: list[Arm]  # more than one, if the old code was copied
    old: list[ast.AST]  # what ran in the arm's stead, some of which it still holds


def find_forks(
    old: Sequence[ast.AST], new: Sequence[ast.AST], pairs: Sequence[tuple[int, int]], shapes: Shapes
) -> Iterator[Fork]:
    """The forks in a new block. `pairs` is its alignment with the old one."""
    partners = {new[j]: old[i] for i, j in pairs}
    unchanged = [(i, j) for i, j in pairs if shapes.same(old[i], new[j])]
    for gone, fresh, _ in gaps(old, new, unchanged):
        for node in fresh:
            arms, moved = _likest_arms(node, gone, shapes)
            # An `if` that was there already, and took in its neighbours, changes when they run.
            if moved and (node not in partners or partners[node] in moved):
                old_arm = [s for s in gone if s in moved or s not in partners.values()]
                gone = [statement for statement in gone if statement not in old_arm]
                yield Fork(node, arms, old_arm)


def _likest_arms(
    node: ast.AST, gone: Sequence[ast.AST], shapes: Shapes
) -> tuple[list[Arm], list[ast.AST]]:
    """The arms of `node` that are most like `gone`, and those of `gone` that they still hold."""
    arms = _arms(node, gone, shapes)
    held = {arm: set(map(shapes.of, shapes.live(getattr(*arm)))) for arm in arms}
    if len(held) < 2:
        return [], []
    wanted = set(map(shapes.of, gone))
    arm = max(held, key=lambda each: likeness(wanted, held[each]))
    moved = [statement for statement in gone if shapes.of(statement) in held[arm]]
    return [each for each in held if held[each] == held[arm]], moved


def _arms(node: ast.AST, gone: Sequence[ast.AST], shapes: Shapes) -> Iterator[Arm]:
    """The arms of an `if` or a `match`, and those of the new branches inside them."""
    arms: list[Arm] = [(case, "body") for case in getattr(node, "cases", ())]
    tests = {shapes.of(statement.test) for statement in gone if isinstance(statement, ast.If)}
    if isinstance(node, ast.If):
        arms = [(branch.node, branch.block) for branch in unfold(node, shapes, tests)]
    for arm in arms:
        yield arm
        for inner in getattr(*arm):
            if not (isinstance(inner, ast.If) and shapes.of(inner.test) in tests):
                yield from _arms(inner, gone, shapes)
