"""Follow each `def` and `class` from the old file to the new, wherever it has moved."""

from __future__ import annotations

import ast
import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

from .align import best_pairs, likeness
from .shapes import Shapes
from .source import DEFINITIONS, Definition, ParsedFile, block_names

# These compile the function's source or bytecode to something else, which cannot call a canary.
_COMPILERS = frozenset({"jit", "njit", "cfunc", "vectorize", "guvectorize", "script"})
_RENAMED = 0.5


@dataclass(frozen=True, eq=False)
class Namespace:
    """A `def` or a `class`."""

    node: Definition
    name: tuple[str, ...]  # of those around it, and then its own
    text: tuple[str, ...]  # its lines
    compiled: bool  # by a decorator such as numba's, on it or around it


_Group = tuple[list[Namespace], list[Namespace]]


def find_scopes(source: ParsedFile) -> list[Namespace]:
    def under(owner: ast.AST, name: tuple[str, ...], compiled: bool) -> Iterator[Namespace]:
        for block in block_names(owner):
            for node in getattr(owner, block):
                if isinstance(node, DEFINITIONS):
                    inner = compiled or any(map(_is_compiler, node.decorator_list))
                    yield Namespace(node, (*name, node.name), source.lines_of(node), inner)
                    yield from under(node, (*name, node.name), inner)
                elif hasattr(node, "body") or hasattr(node, "cases"):
                    yield from under(node, name, compiled)

    return list(under(source.tree, (), False))


def match_scopes(
    old: list[Namespace], new: list[Namespace], shapes: Shapes
) -> dict[Namespace, Namespace]:
    """Each new scope that continues an old one, and that old one."""

    @functools.cache
    def body(scope: Namespace) -> frozenset[int]:
        return shapes.parts(shapes.live(scope.node.body))

    def namesake(before: Namespace, after: Namespace) -> float:
        headers = (shapes.parts([scope.node]) for scope in (before, after))
        return 1 + likeness(*headers) + likeness(body(before), body(after))

    def renamed(before: Namespace, after: Namespace) -> float:
        alike = likeness(body(before), body(after))
        return alike if alike >= _RENAMED else 0

    matched: dict[Namespace, Namespace] = {}

    def unmatched_by(key: Callable[[Namespace], Hashable]) -> list[_Group]:
        """The old and the new scopes that are still unmatched, in groups of an equal key."""
        found: dict[Hashable, _Group] = defaultdict(lambda: ([], []))
        taken = {*matched, *matched.values()}
        for side, scopes in enumerate((old, new)):
            for scope in scopes:
                if scope not in taken:
                    is_a_class = isinstance(scope.node, ast.ClassDef)
                    found[is_a_class, key(scope)][side].append(scope)
        return list(found.values())

    def match(pairs: Iterable[tuple[Namespace, Namespace]]) -> None:
        matched.update((now, was) for was, now in pairs)

    def match_namesakes(key: Callable[[Namespace], Hashable]) -> None:
        for before, after in unmatched_by(key):
            if len(before) == len(after) == 1:
                match([(before[0], after[0])])
            else:
                match(best_pairs(before, after, namesake, body))

    # The unchanged ones, then the edited, the moved and the renamed.
    for before, after in unmatched_by(lambda scope: (scope.name, scope.text)):
        match(zip(before, after, strict=False))
    match_namesakes(lambda scope: scope.name)
    match_namesakes(lambda scope: scope.node.name)
    for before, after in unmatched_by(lambda scope: None):
        match(best_pairs(before, after, renamed, body))
    return matched


def _is_compiler(decorator: ast.expr) -> bool:
    named = decorator.func if isinstance(decorator, ast.Call) else decorator
    return getattr(named, "attr", getattr(named, "id", "")) in _COMPILERS
