"""The parts of a changed statement that may be skipped, and that could raise if they ran."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator

from .expressions import results_of, steps_of, unstarred
from .shapes import Shapes
from .source import COMPREHENSIONS


def local_names(node: ast.AST) -> set[str]:
    """The parameters and variables of a function, with those of its lambdas and comprehensions."""
    found = set()
    for part in ast.walk(node):
        if isinstance(part, ast.arg):
            found.add(part.arg)
        elif isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
            found.add(part.id)
    for part in ast.walk(node):
        if isinstance(part, ast.Global):
            found.difference_update(part.names)
    return found


def sides_in(
    old: ast.AST | None, new: ast.AST, shapes: Shapes, own: Collection[str]
) -> Iterator[ast.expr]:
    """The expressions in `new` that need a canary of their own. `own` are the local names.

    Of a compound statement, only the header is looked at.
    """
    unchanged = shapes.parts([old]) if old else frozenset()
    pending = [new]
    while pending:
        node = pending.pop()
        is_deferred = isinstance(node, (ast.Lambda, *COMPREHENSIONS))
        if is_deferred and shapes.of(node) in unchanged:
            continue
        if is_deferred:
            own = {*own, *local_names(node)}
        for side in _sides_of(node):
            value = unstarred(side)
            if not _cannot_raise(value, own):
                yield value
        for field, values in shapes.header(node):
            is_an_assert_message = isinstance(node, ast.Assert) and field == "msg"
            if field != "annotation" and not is_an_assert_message:
                pending += [value for value in values if isinstance(value, ast.AST)]


def _sides_of(node: ast.AST) -> list[ast.expr]:
    """The node's own operands that may be skipped."""
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.BoolOp):
        return node.values[1:]
    if isinstance(node, ast.Compare):
        return node.comparators[1:]
    if isinstance(node, ast.Lambda):
        return [node.body]
    if isinstance(node, COMPREHENSIONS):
        return [*steps_of(node), *results_of(node)]
    if isinstance(node, ast.match_case) and node.guard:
        return [node.guard]
    return []


def _cannot_raise(node: ast.expr, own: Collection[str]) -> bool:
    """Whether it is a literal or a local name."""
    match node:
        case ast.Constant() | ast.UnaryOp(operand=ast.Constant(value=int() | float())):
            return True
        case ast.Name(id=name):
            return name in own
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return all(_cannot_raise(item, own) for item in items)
        case ast.Dict(keys=keys, values=values):
            has_plain_keys = all(isinstance(key, ast.Constant) for key in keys)
            return has_plain_keys and all(_cannot_raise(value, own) for value in values)
    return False
