"""An `if` with its `elif`s and `else` as one flat list.

The syntax tree nests them, so that one new `elif` would seem to move all that follow it.
"""

from __future__ import annotations

import ast
from collections.abc import Container
from dataclasses import dataclass

from .shapes import Shapes


@dataclass(frozen=True)
class IfBranch:
    """One `if`, `elif` or `else`, with its statements."""

    node: ast.If
    block: str  # "body", or "orelse" for the closing `else`
    statements: list[ast.stmt]

    @property
    def test(self) -> ast.expr | None:
        return self.node.test if self.block == "body" else None


def branches(node: ast.If, other: ast.If, shapes: Shapes) -> list[IfBranch]:
    """The branches of `node`, unfolded no further than those of the `if` it is compared with."""
    closing = unfold(other, shapes)[-1]
    nested = [] if closing.test else closing.statements
    return unfold(node, shapes, {shapes.of(s.test) for s in nested if isinstance(s, ast.If)})


def branch_key(branch: IfBranch, shapes: Shapes) -> tuple[int, ...]:
    return tuple(map(shapes.of, (branch.test, *branch.statements)))


def branch_score(old: IfBranch, new: IfBranch, shapes: Shapes) -> float:
    """How alike two branches are. An `else` pairs with a test only by a shared statement."""
    shared = set(map(shapes.of, old.statements)) & set(map(shapes.of, new.statements))
    if old.block != new.block and not shared:
        return 0
    tests = shapes.parts([old.test]) & shapes.parts([new.test])
    bodies = shapes.parts(old.statements) & shapes.parts(new.statements)
    return 0.1 + 2 * len(tests) + len(bodies)


def unfold(node: ast.If, shapes: Shapes, folded: Container[int] = ()) -> list[IfBranch]:
    """The branches of an `if`. An `elif` whose test has a `folded` shape stays inside an `else`."""
    found = []
    while True:
        found.append(IfBranch(node, "body", shapes.live(node.body)))
        match rest := shapes.live(node.orelse):
            case []:
                return found
            case [ast.If() as inner] if shapes.of(inner.test) not in folded:
                node = inner
            case _:
                return [*found, IfBranch(node, "orelse", rest)]
