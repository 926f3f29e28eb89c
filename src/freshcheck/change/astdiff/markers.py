"""Which calls in a file are freshcheck's own `canary`, and which imports bring it in."""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field

from .source import DEFINITIONS, ParsedFile, statements

_SCOPES = (*DEFINITIONS, ast.Lambda)
_EFFECTS = (ast.Call, ast.Await, ast.Yield, ast.YieldFrom, ast.NamedExpr)
_FUNCTION, _PACKAGE, _OTHER = "function", "package", "other"


@dataclass
class Markers:
    """The hand-placed canaries of one file."""

    calls: list[ast.Call] = field(default_factory=list)
    #: The calls that are whole statements and do nothing else.
    removable: list[ast.Expr] = field(default_factory=list)
    #: Each name that imports the function or the bare package, with its statement.
    imports: dict[ast.alias, ast.Import | ast.ImportFrom] = field(default_factory=dict)
    #: The imported names that something refers to.
    used: set[str] = field(default_factory=set)

    def nodes(self) -> set[ast.AST]:
        """What is no part of the program."""
        whole = (s for s in self.imports.values() if all(a in self.imports for a in s.names))
        return {*self.removable, *self.imports, *whole}


def find_markers(source: ParsedFile) -> Markers:
    markers = Markers()
    if "freshcheck" in source.text and any(
        _meaning(statement, alias) != _OTHER
        for _, _, statement in statements(source.tree)
        if isinstance(statement, (ast.Import, ast.ImportFrom))
        for alias in statement.names
    ):
        _visit(source.tree, ChainMap(), markers)
        markers.calls.sort(key=lambda call: (call.lineno, call.col_offset))
    return markers


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _meaning(statement: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    if isinstance(statement, ast.Import):
        package = alias.name if alias.asname else bound_name(alias)
        return _PACKAGE if package == "freshcheck" else _OTHER
    ours = statement.module == "freshcheck" and not statement.level
    return _FUNCTION if ours and alias.name in ("canary", "*") else _OTHER


def _visit(scope: ast.AST, outer: ChainMap[str, str], markers: Markers) -> None:
    nodes = list(_own_nodes(scope))
    names = outer.new_child(_bindings(nodes))
    for node in nodes:
        if isinstance(node, _SCOPES):
            _visit(node, outer if isinstance(scope, ast.ClassDef) else names, markers)
        elif isinstance(node, ast.Name) and names.get(node.id, _OTHER) != _OTHER:
            markers.used.add(node.id)
        elif isinstance(node, ast.Call) and _is_marker(node, names):
            markers.calls.append(node)
        elif isinstance(node, ast.Expr) and _is_marker(node.value, names):
            if sum(isinstance(part, _EFFECTS) for part in ast.walk(node)) == 1:
                markers.removable.append(node)
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            for alias in node.names:
                if _meaning(node, alias) != _OTHER and alias.name in ("canary", "freshcheck"):
                    markers.imports[alias] = node


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    nodes = list(ast.iter_child_nodes(scope))
    for node in nodes:
        yield node
        if not isinstance(node, _SCOPES):
            nodes += ast.iter_child_nodes(node)


def _bindings(nodes: list[ast.AST]) -> dict[str, str]:
    """What each name in a scope stands for: freshcheck's function, its package, or another thing.

    A name that is also bound to something else is not ours, unless that is an import's fallback.
    """
    fallbacks = {
        part for node in nodes if isinstance(node, ast.ExceptHandler) for part in ast.walk(node)
    }
    ours, others = {}, {}
    for node in nodes:
        if node in fallbacks and not isinstance(node, (ast.Import, ast.ImportFrom)):
            continue
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            for alias in node.names:
                if (meaning := _meaning(node, alias)) != _OTHER:
                    ours["canary" if alias.name == "*" else bound_name(alias)] = meaning
                elif node not in fallbacks:
                    others[bound_name(alias)] = _OTHER
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            others[node.id] = _OTHER
        elif isinstance(node, ast.arg):
            others[node.arg] = _OTHER
        elif isinstance(node, DEFINITIONS):
            others[node.name] = _OTHER
    return ours | others


def _is_marker(node: ast.expr, names: ChainMap[str, str]) -> bool:
    match node:
        case ast.Call(func=ast.Name(id=name)):
            return names.get(name) == _FUNCTION
        case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="canary")):
            return names.get(name) == _PACKAGE
    return False
