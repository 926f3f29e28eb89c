"""What a module declares outside its function bodies, by name."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from .markers import bound_name
from .source import (
    DEFINITIONS,
    FUNCTIONS,
    block_names,
    extent,
    first_line,
    is_prose,
    last_line,
    names_in,
)

#: The classes and functions around a declaration, and then its own name.
QualifiedName = tuple[str, ...]


@dataclass(frozen=True)
class Declaration:
    """A statement, an imported name, or the header of a `def` or a `class`."""

    name: QualifiedName
    node: ast.AST
    text: str  # with the conditions that it stands under
    binds: frozenset[str]
    conditions: str  # the headers and the blocks around it

    @cached_property
    def lines(self) -> range:
        has_a_body = isinstance(self.node, DEFINITIONS)
        last = last_line(self.node) if has_a_body else extent(self.node)[2]
        return range(first_line(self.node), last + 1)

    @property
    def is_unconditional(self) -> bool:
        """Whether it stands under no `if`, `match` or `except`."""
        return not re.search(r"(body|orelse)(If|Match)\[|handlersExceptHandler\[", self.conditions)

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, (ast.Import, ast.ImportFrom))


def find_declarations(
    tree: ast.Module, skipped: Collection[ast.AST]
) -> dict[QualifiedName, list[Declaration]]:
    """The module's declarations by name. A name that is assigned to more than once has several."""
    found: dict[QualifiedName, list[Declaration]] = {}
    for each in _under(tree, (), "", skipped, in_function=False):
        found.setdefault(each.name, []).append(each)
    return found


def header_text(node: ast.AST) -> str:
    """A statement without its blocks, in a form that layout does not affect."""
    fields = (value for name, value in ast.iter_fields(node) if name not in block_names(node))
    return f"{type(node).__name__}{[_dump(value) for value in fields]}"


def origin_of(statement: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    """Equal for two imports of the same thing."""
    return f"{getattr(statement, 'level', 0)}{getattr(statement, 'module', '')} {alias.name}"


def _dump(value: object) -> object:
    if isinstance(value, list):
        return [_dump(item) for item in value]
    return ast.dump(value) if isinstance(value, ast.AST) else value


def _under(
    owner: ast.AST,
    scope: QualifiedName,
    conditions: str,
    skipped: Collection[ast.AST],
    *,
    in_function: bool,
) -> Iterator[Declaration]:
    """The declarations in the owner's blocks. In a function, only a `def` or `class` is one."""
    for block in block_names(owner):
        for node in getattr(owner, block):
            if node in skipped or is_prose(node) or isinstance(node, ast.Pass):
                continue
            if isinstance(node, DEFINITIONS):
                name, text = (*scope, node.name), conditions + block + header_text(node)
                yield Declaration(name, node, text, frozenset(name[-1:]), conditions + block)
                yield from _under(node, name, "", skipped, in_function=isinstance(node, FUNCTIONS))
            elif block_names(node):
                inner = "" if in_function else f"{conditions}{block}{header_text(node)}"
                yield from _under(node, scope, inner, skipped, in_function=in_function)
            elif not in_function:
                yield from _simple(node, scope, conditions + block)


def _simple(node: ast.AST, scope: QualifiedName, conditions: str) -> Iterator[Declaration]:
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        for alias in node.names:
            text, bound = conditions + origin_of(node, alias), bound_name(alias)
            name = (*scope, alias.asname or alias.name)
            yield Declaration(name, node, text, frozenset([bound]), conditions)
        return
    subject = _subject(node)
    binds = frozenset(names_in(subject))
    name = (*scope, ast.unparse(subject)[:60])
    yield Declaration(name, node, conditions + ast.dump(node), binds, conditions)


def _subject(node: ast.AST) -> ast.AST:
    """What the statement assigns to or calls."""
    match node:
        case ast.Assign(targets=[target, *_]):
            return target
        case ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            return target
        case ast.Expr(value=ast.Call(func=called)):
            return called
    return node
