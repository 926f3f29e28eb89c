"""Which deleted statements matter only to a request that the old code sent into them."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from .shapes import Shapes

#: A node of the old file, and the name of one of its blocks.
Way = tuple[ast.AST, str]


def ways_in(gone: ast.AST, *, is_unwrapped: bool) -> list[Way]:
    """The blocks of a deleted branch or handler. There are none if passing its spot is enough.

    With `is_unwrapped`, it is a `try` or a `with` whose own statements are still there.
    """
    if is_unwrapped:
        return [(handler, "body") for handler in getattr(gone, "handlers", ())]
    match gone:
        case ast.If(orelse=[]) | ast.For(orelse=[]) | ast.While(orelse=[]) | ast.match_case():
            return [(gone, "body")]
        case ast.If(orelse=[ast.If() as following]):
            rest = ways_in(following, is_unwrapped=False)
            return [(gone, "body"), *rest] if rest else []
        case ast.Match():
            return [(case, "body") for case in gone.cases]
        case ast.ExceptHandler(type=None | ast.Name(id="Exception" | "BaseException")):
            return []
        case ast.ExceptHandler():
            return [(gone, "body")]
    return []


def lost_condition(
    gone: Sequence[ast.AST], fresh: Sequence[ast.AST], shapes: Shapes
) -> ast.If | None:
    """The deleted `if`, if `fresh` is its body, which now always runs."""
    match gone:
        case [ast.If(orelse=[]) as lost] if fresh:
            body = shapes.live(lost.body)
            if list(map(shapes.of, body)) == list(map(shapes.of, fresh)):
                return lost
    return None
