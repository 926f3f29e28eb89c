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
    node: ast.AST
    arm: Arm
    old: list[ast.AST]  # the statements that moved into the arm, unchanged


def find_forks(
    old: Sequence[ast.AST], new: Sequence[ast.AST], pairs: Sequence[tuple[int, int]], shapes: Shapes
) -> Iterator[Fork]:
    """`pairs` is the alignment of the two blocks."""
    partners = {new[j]: old[i] for i, j in pairs}
    unchanged = [(i, j) for i, j in pairs if shapes.same(old[i], new[j])]
    for gone, fresh, _ in gaps(old, new, unchanged):
        for node in fresh:
            fork = _fork(node, gone, shapes)
            # An `if` that was there already, and took in its neighbours, changes when they run.
            if fork and (node not in partners or partners[node] in fork.old):
                gone = [statement for statement in gone if statement not in fork.old]
                yield fork


def _fork(node: ast.AST, gone: Sequence[ast.AST], shapes: Shapes) -> Fork | None:
    arms = _arms(node, gone, shapes)
    held = {arm: set(map(shapes.of, shapes.live(getattr(*arm)))) for arm in arms}
    if len(held) < 2:
        return None
    wanted = set(map(shapes.of, gone))
    arm = max(held, key=lambda each: likeness(wanted, held[each]))
    moved = [statement for statement in gone if shapes.of(statement) in held[arm]]
    return Fork(node, arm, moved) if moved else None


def _arms(node: ast.AST, gone: Sequence[ast.AST], shapes: Shapes) -> list[Arm]:
    if isinstance(node, ast.If):
        tests = {shapes.of(statement.test) for statement in gone if isinstance(statement, ast.If)}
        return [(branch.node, branch.block) for branch in unfold(node, shapes, tests)]
    return [(case, "body") for case in getattr(node, "cases", ())]
