"""Finds the declarations that were reordered, where their order has an effect.

Each of them is as it was, so no other place stands for such an edit.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, combinations, groupby

from .declarations import Declaration, QualifiedName, origin_of
from .source import DEFINITIONS, FUNCTIONS, is_prose, names_in, span

_IMPORTS = (ast.Import, ast.ImportFrom)
_Declared = Mapping[QualifiedName, Sequence[Declaration]]


def reordered(old: _Declared, new: _Declared) -> Iterator[dict[str, Declaration]]:
    """For the module and each class, those that moved, in their new order and by their labels."""
    before = _by_scope(old, new)
    for scope, after in _by_scope(new, old).items():
        rank = {label: number for number, label in enumerate(before.get(scope, ()))}
        kept = [label for label in after if label in rank]
        if kept == sorted(kept, key=rank.__getitem__):
            continue
        moved: set[str] = set()
        for one, other in combinations(kept, 2):
            if rank[one] > rank[other] and _order_matters(after[one], after[other], new):
                moved.update((one, other))
        if moved:
            yield {label: after[label] for label in kept if label in moved}


def only_sorts_imports(old: ast.Module, new: ast.Module) -> bool:
    """Whether they differ only as isort makes them, within each top-level block of imports."""
    return list(_with_sorted_imports(old)) == list(_with_sorted_imports(new))


def _with_sorted_imports(module: ast.Module) -> Iterator[list[str]]:
    statements = (node for node in module.body if not is_prose(node))
    for _, group in groupby(statements, lambda node: isinstance(node, _IMPORTS)):
        block = list(group)
        imports = [node for node in block if isinstance(node, _IMPORTS)]
        bound = [
            (alias.asname or alias.name, origin_of(node, alias))
            for node in imports
            for alias in node.names
        ]
        # Of two imports of one name the last wins, and `*` may be any name.
        if bound and len(dict(bound)) == len(set(bound)) and "*" not in dict(bound):
            yield sorted(map(" from ".join, set(bound)))
        else:
            yield list(map(ast.dump, block))


def _by_scope(own: _Declared, other: _Declared) -> dict[QualifiedName, dict[str, Declaration]]:
    """Each scope's declarations in the order written, under labels that both files share.

    The label is the name, or the text if several have that name.
    """
    found: dict[QualifiedName, dict[str, Declaration]] = {}
    seen: Counter[tuple[QualifiedName, str]] = Counter()
    for each in sorted(chain.from_iterable(own.values()), key=lambda each: span(each.node)):
        is_alone = len(own[each.name]) == len(other.get(each.name, ())) == 1
        label = each.name[-1] if is_alone else each.text
        seen[each.name, label] += 1
        found.setdefault(each.name[:-1], {})[f"{label} {seen[each.name, label]}"] = each
    return found


def _order_matters(one: Declaration, other: Declaration, declared: _Declared) -> bool:
    if len(one.name) == 1 and _registers(one) and _registers(other):
        return True  # the first route that matches wins
    if isinstance(one.node, DEFINITIONS) or isinstance(other.node, DEFINITIONS):
        return False
    if one.is_import and other.is_import:
        return False
    if len(one.name) > 1:  # the fields of a dataclass, a form or an enum
        return True
    if isinstance(one.node, ast.Expr) or isinstance(other.node, ast.Expr):  # `load_dotenv()`
        return True
    return _reads_a_rebound(one, other, declared) or _reads_a_rebound(other, one, declared)


def _registers(declaration: Declaration) -> bool:
    """Whether it is a call like `app.include_router(...)`, or has a decorator like `@app.get`."""
    node = declaration.node
    calls = [node.value] if isinstance(node, ast.Expr) else []
    if isinstance(node, FUNCTIONS):
        calls = node.decorator_list
    callees = (call.func if isinstance(call, ast.Call) else call for call in calls)
    return any(isinstance(callee, ast.Attribute) for callee in callees)


def _reads_a_rebound(reader: Declaration, binder: Declaration, declared: _Declared) -> bool:
    """Whether `reader` uses a name that `binder` gives a second value, or changes in place.

    Reading a name before its only assignment would fail on import, for all to see.
    """
    read = names_in(reader.node)
    is_rebound = len(declared[binder.name]) > 1 or binder.name[-1] not in binder.binds
    return is_rebound and not read.isdisjoint(binder.binds)
