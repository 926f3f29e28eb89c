"""Syntax without its layout: two nodes mean the same exactly when their shapes are equal."""

from __future__ import annotations

import ast
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any

from .source import DEFINITIONS, block_names, is_prose, span

_LAYOUT = ("ctx", "kind", "type_comment", "type_ignores")


class Shapes:
    """Numbers the nodes of the two files under comparison.

    The body of a `def` or `class` is compared on its own, so it is no part of the shape.
    `twins` stands in for it: each new definition, and the old one that it continues.
    """

    def __init__(
        self, skipped: Collection[ast.AST], twins: Mapping[ast.AST, ast.AST] | None = None
    ) -> None:
        self._skipped = skipped
        self._twins = twins
        self._numbers: dict[Hashable, int] = {}
        self._shapes: dict[ast.AST, int] = {}
        self._parts: dict[ast.AST, frozenset[int]] = {}

    def live(self, nodes: Iterable[Any]) -> list[Any]:
        """The nodes without docstrings, `pass` and hand-placed canaries."""
        return [
            node
            for node in nodes
            if not (isinstance(node, ast.Pass) or is_prose(node) or node in self._skipped)
        ]

    def header(self, node: ast.AST) -> Iterator[tuple[str, list[Any]]]:
        """Each field that is not a block, as a list."""
        blocks = block_names(node)
        for name in node._fields:
            if name not in _LAYOUT and name not in blocks:
                value = getattr(node, name, None)
                yield name, self.live(value) if isinstance(value, list) else [value]

    def of(self, node: object) -> int:
        """The shape of a node, or of a plain value in one."""
        if not isinstance(node, ast.AST):
            # `repr` keeps 1, 1.0 and True apart. It refuses a very long int.
            return self._number((int, node) if type(node) is int else repr(node))
        shape = self._shapes.get(node)
        if shape is None:
            key: list[Hashable] = [type(node)]
            for values in self._fields(node):
                key.append(tuple(map(self.of, values)))
            if self._twins is not None and isinstance(node, DEFINITIONS):
                key.append(self._twins.get(node, node))
            shape = self._shapes[node] = self._number(tuple(key))
        return shape

    def of_header(self, node: ast.AST) -> int:
        fields = (tuple(map(self.of, values)) for _, values in self.header(node))
        return self._number(("header", type(node), *fields))

    def same(self, old: object, new: object) -> bool:
        return self.of(old) == self.of(new)

    def parts(self, nodes: Iterable[object]) -> frozenset[int]:
        """The shapes of the nodes and of all that is in them: a measure of likeness."""
        found: set[int] = set()
        for node in nodes:
            if isinstance(node, ast.AST) and node._fields:
                if node not in self._parts:
                    inner = self.parts(value for values in self._fields(node) for value in values)
                    self._parts[node] = inner | {self.of(node)}
                found |= self._parts[node]
        return frozenset(found)

    def first_difference(self, old: ast.AST | None, new: ast.AST, line: int = 0) -> int:
        """The first line of the new node, or of its header, where it departs from the old."""
        line = getattr(new, "lineno", line) or span(new)[0]
        if old is None or type(old) is not type(new):
            return line
        lines = []
        for (name, before), (_, after) in zip(self.header(old), self.header(new), strict=True):
            for position, value in enumerate(after):
                was = before[position] if position < len(before) else None
                if self.same(was, value):
                    continue
                if isinstance(value, ast.AST):
                    was = was if isinstance(was, ast.AST) else None
                    lines.append(self.first_difference(was, value, line))
                elif name == "attr":
                    lines.append(span(new)[2])
                break
        return min(lines, default=line)

    def _fields(self, node: ast.AST) -> Iterator[list[Any]]:
        for _, values in self.header(node):
            yield values
        if not isinstance(node, DEFINITIONS):
            for name in block_names(node):
                yield self.live(getattr(node, name))

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))
