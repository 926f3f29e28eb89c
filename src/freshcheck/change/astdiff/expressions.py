"""Narrow a changed statement to the parts of it that only sometimes run.

When only a lambda's body changed, that its statement ran proves nothing. The same goes for the
inside of a comprehension, a branch of `a if b else c`, and whatever a short circuit can skip.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from .shapes import Shapes

#: An expression of the old file, if there is one, and what the new file has in its stead.
Replacement = tuple[ast.AST | None, ast.expr]

_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
_OPTIONAL = {
    (ast.IfExp, "body"),
    (ast.IfExp, "orelse"),
    (ast.Assert, "msg"),
    (ast.match_case, "guard"),
}


def narrow(old: ast.AST, new: ast.AST, shapes: Shapes) -> list[Replacement] | None:
    """The expressions that hold every difference, or None if one is in a part that always runs.

    Of a compound statement, only the header is looked at.
    """
    if isinstance(new, ast.expr) and shapes.same(old, new):
        return []
    if isinstance(new, ast.BoolOp):
        return _operands(old, new, shapes)
    if others := _other_arms(old, new, shapes):
        return others
    if type(old) is not type(new):
        return None
    if isinstance(old, ast.Lambda) and isinstance(new, ast.Lambda):
        return _lambda(old, new, shapes)
    if isinstance(old, _Comprehension) and isinstance(new, _Comprehension):
        return _comprehension(old, new, shapes)
    spots = []
    for (name, before), (_, after) in zip(shapes.header(old), shapes.header(new), strict=True):
        if len(before) != len(after):
            return None
        for position, (was, now) in enumerate(zip(before, after, strict=True)):
            if shapes.same(was, now):
                continue
            optional = (type(new), name) in _OPTIONAL or (name == "comparators" and position > 0)
            if optional and now is not None:
                spots += _within(was, now, shapes)
                continue
            both = isinstance(was, ast.AST) and isinstance(now, ast.AST)
            inner = narrow(was, now, shapes) if both else None
            if inner is None:
                return None
            spots += inner
    return spots


def lambda_spots(old: ast.AST | None, new: ast.AST, shapes: Shapes) -> list[Replacement]:
    """What changed inside the lambdas of a statement that itself can hold no canary."""
    after = list(_lambdas(new, shapes))
    if not after:
        return []
    spots = narrow(old, new, shapes) if old else None
    if spots is not None:
        inside = {part for function in after for part in ast.walk(function.body)}
        if all(now in inside for _, now in spots):
            return spots
    before = list(_lambdas(old, shapes)) if old else []
    known, kept = set(map(shapes.of, before)), set(map(shapes.of, after))
    gone = [function for function in before if shapes.of(function) not in kept]
    fresh = [function for function in after if shapes.of(function) not in known]
    if len(gone) != len(fresh):
        return [(None, function.body) for function in fresh]
    pairs = zip(gone, fresh, strict=True)
    return [spot for was, now in pairs for spot in _within(was.body, now.body, shapes)]


def _lambdas(node: ast.AST, shapes: Shapes) -> Iterator[ast.Lambda]:
    """The outermost lambdas in a statement's header."""
    pending: list[object] = [node]
    while pending:
        part = pending.pop()
        if isinstance(part, ast.Lambda):
            yield part
        elif isinstance(part, ast.AST):
            pending += (value for _, values in shapes.header(part) for value in values)


def _within(old: ast.AST | None, new: ast.expr, shapes: Shapes) -> list[Replacement]:
    """The changed parts of an expression that only sometimes runs, or else all of it."""
    inner = narrow(old, new, shapes) if old else None
    if inner is None:
        return [(old, unstarred(new))]
    return inner


def unstarred(node: ast.expr) -> ast.expr:
    """The `x` of `*x`, since a canary cannot go around the star."""
    return node.value if isinstance(node, ast.Starred) else node


def _other_arms(old: ast.AST, new: ast.AST, shapes: Shapes) -> list[Replacement]:
    """The rest of a new `a if b else c`, if the old expression is one of its arms."""
    if isinstance(new, ast.IfExp):
        for kept, other in ((new.orelse, new.body), (new.body, new.orelse)):
            if shapes.same(old, kept):
                return [(None, other)]
            if inner := _other_arms(old, kept, shapes):
                return [(None, other), *inner]
    return []


def _operands(old: ast.AST, new: ast.BoolOp, shapes: Shapes) -> list[Replacement] | None:
    before: list[ast.AST] = [old]
    if isinstance(old, ast.BoolOp) and type(old.op) is type(new.op):
        before = list(old.values)
    first = narrow(before[0], new.values[0], shapes)
    return None if first is None else first + _in_turn(before[1:], new.values[1:], shapes)


def _lambda(old: ast.Lambda, new: ast.Lambda, shapes: Shapes) -> list[Replacement] | None:
    def defaults(function: ast.Lambda) -> list[int]:
        return list(
            map(shapes.of, filter(None, function.args.defaults + function.args.kw_defaults))
        )

    if defaults(old) != defaults(new):
        return None
    return _within(old.body if shapes.same(old.args, new.args) else None, new.body, shapes)


def _comprehension(
    old: _Comprehension, new: _Comprehension, shapes: Shapes
) -> list[Replacement] | None:
    def loops(node: _Comprehension) -> list[tuple[int, int]]:
        return [(shapes.of(loop.target), loop.is_async) for loop in node.generators]

    first = narrow(old.generators[0].iter, new.generators[0].iter, shapes)
    if first is None or old.generators[0].is_async != new.generators[0].is_async:
        return None
    before, after = steps_of(old), steps_of(new)
    steps = [*after, *results_of(new)]
    if len(before) == len(after):
        later = _in_turn([*before, *results_of(old)], steps, shapes)
    else:
        later = _within(None, steps[_shared(before, after, shapes)], shapes)
    if not later and (loops(old) != loops(new) or not first):
        later = _within(None, steps[0], shapes)
    return first + later


def steps_of(node: _Comprehension) -> list[ast.expr]:
    """What is evaluated for each item on the way to a result, in order."""
    return [step for loop in node.generators for step in (loop.iter, *loop.ifs)][1:]


def results_of(node: _Comprehension) -> list[ast.expr]:
    results = (node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,)
    return [result for result in results if result is not None]


def _in_turn(old: Sequence[ast.AST], new: Sequence[ast.expr], shapes: Shapes) -> list[Replacement]:
    """The differences between two runs of expressions, of which each may be the last to run."""
    if len(old) != len(new):
        return _within(None, new[min(_shared(old, new, shapes), len(new) - 1)], shapes)
    return [spot for was, now in zip(old, new, strict=True) for spot in _within(was, now, shapes)]


def _shared(old: Sequence[ast.AST], new: Sequence[ast.AST], shapes: Shapes) -> int:
    """How many are the same before the first that is not."""
    count = 0
    for was, now in zip(old, new, strict=False):
        if not shapes.same(was, now):
            break
        count += 1
    return count
