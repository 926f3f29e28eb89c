"""Follow the order in which a changed statement is evaluated, to find where the change begins.

That a statement was begun says little. In `find(x).upper()`, `find` may raise before the changed
method is called, and the body of a new `key=lambda` never runs for an empty list.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Set

from .expressions import results_of, steps_of, unstarred
from .shapes import Shapes
from .source import COMPREHENSIONS

# A changed one of these may raise or have an effect, so nothing after it need run.
_ACTS = (ast.Call, ast.Await, ast.Subscript, ast.Yield, ast.YieldFrom)
_MAY_RAISE = (*_ACTS, ast.Attribute, ast.BinOp)
# Python tests the truth of their operands once. With a canary after them it would be twice.
_JUMPS = (ast.BoolOp, ast.IfExp, ast.Compare, ast.UnaryOp)
_TESTS = (ast.BoolOp, ast.IfExp, ast.UnaryOp, ast.If, ast.While, ast.Assert)


def last_obstacle(old: ast.AST | None, new: ast.AST, shapes: Shapes) -> ast.expr | None:
    """The last unchanged expression that could raise before the change takes effect."""
    known = _known(old, shapes)
    obstacle = None
    for part in _in_order(new, None, known, shapes):
        is_known = shapes.of(part) in known
        if not is_known and isinstance(part, _ACTS):
            break
        is_whole = is_known or isinstance(part, ast.JoinedStr)
        if is_whole and any(isinstance(inner, _MAY_RAISE) for inner in ast.walk(part)):
            obstacle = part
    return obstacle


def deferred_parts(old: ast.AST | None, new: ast.AST, shapes: Shapes) -> Iterator[ast.expr]:
    """What each new lambda evaluates first when called, and each new comprehension per item."""
    known = _known(old, shapes)
    for part in _in_order(new, None, known, shapes):
        if shapes.of(part) in known:
            continue
        if isinstance(part, ast.Lambda) and shapes.of(part.body) not in known:
            yield part.body
        elif isinstance(part, COMPREHENSIONS):
            steps = [*steps_of(part), *results_of(part)]
            fresh = [step for step in steps if shapes.of(step) not in known]
            if fresh:
                yield unstarred(fresh[0])


def _known(old: ast.AST | None, shapes: Shapes) -> Set[int]:
    """The shapes of all the expressions in the old expression or header."""
    if old is None:
        return frozenset()
    if isinstance(old, ast.expr):
        return shapes.parts([old])
    return shapes.parts(value for _, values in shapes.header(old) for value in values)


def _in_order(
    node: ast.AST, parent: ast.AST | None, known: Set[int], shapes: Shapes
) -> Iterator[ast.expr]:
    """The expressions that always run, each after its operands. An unchanged one comes whole."""
    is_tested = isinstance(node, _JUMPS) and (parent is None or isinstance(parent, _TESTS))
    is_method = isinstance(node, ast.Attribute) and getattr(parent, "func", None) is node
    is_a_value = not (is_tested or is_method or isinstance(node, (ast.Starred, ast.Slice)))
    if isinstance(node, ast.Tuple) and isinstance(parent, ast.Subscript):
        is_a_value = False  # it may hold slices
    if not (isinstance(node, ast.expr) and is_a_value and shapes.of(node) in known):
        for operand in _operands(node):
            yield from _in_order(operand, node, known, shapes)
    if isinstance(node, ast.expr) and is_a_value:
        yield node


def _operands(node: ast.AST) -> list[ast.AST]:
    """The parts that are always evaluated, in their order."""
    match node:
        case ast.If(test=one) | ast.While(test=one) | ast.IfExp(test=one) | ast.Assert(test=one):
            return [one]
        case ast.For(iter=one) | ast.AsyncFor(iter=one) | ast.Match(subject=one):
            return [one]
        case ast.With(items=items) | ast.AsyncWith(items=items):
            return [items[0].context_expr]
        case ast.Assign() | ast.AnnAssign() | ast.AugAssign() | ast.NamedExpr():
            return [node.value] if node.value else []
        case ast.BoolOp():
            return [node.values[0]]
        case ast.Compare():
            return [node.left, node.comparators[0]]
        case ast.Dict():
            return [
                part for pair in zip(node.keys, node.values, strict=True) for part in pair if part
            ]
    if isinstance(node, COMPREHENSIONS):
        return [node.generators[0].iter]
    # Python versions disagree on the positions inside an f-string.
    if isinstance(node, (ast.Lambda, ast.JoinedStr)) or type(node).__name__ == "TemplateStr":
        return []
    if isinstance(node, (ast.expr, ast.keyword, ast.Expr, ast.Return, ast.Raise)):
        return [n for n in ast.iter_child_nodes(node) if isinstance(n, (ast.expr, ast.keyword))]
    return []
