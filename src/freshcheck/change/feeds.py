"""Ties a new constant to the changed declarations that are made from it, such as a field's choices.

Nothing reads such a constant after the import, and the tree would not import without it. So it is
proven along with one of those declarations, as it would be if its value were written there.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from ..system import disk
from .astdiff.source import FUNCTIONS, parse
from .place import Place, PlaceKind, Use

_Read = ast.Name | ast.Attribute
# What stands under one of these may not be evaluated by the import.
_CONDITIONAL = (ast.Lambda, ast.IfExp, ast.BoolOp)


def with_what_they_feed(root: Path, places: Sequence[Place]) -> list[Place]:
    """`places` know their uses. A new constant gets the uses of what it feeds too."""
    declarations = [p for p in places if p.kind is PlaceKind.DECLARATION and not p.removed]
    constants = [p for p in declarations if p.is_a_new_constant and p.use is Use.READ]
    reads_in = cache(lambda path: _reads_on_import(root / path))
    readers: dict[str, list[Place]] = {constant.key: [] for constant in constants}
    for place in declarations if constants else ():
        reads = [node for node in reads_in(place.path) if node.lineno in place.lines]
        for constant in constants:
            if constant is not place and any(_is_a_read_of(constant, n, place) for n in reads):
                readers[constant.key].append(place)
    return [_with_its_readers(place, readers) for place in places]


def _with_its_readers(place: Place, readers: dict[str, list[Place]]) -> Place:
    fed = list(readers.get(place.key, ()))
    for reader in fed:
        fed += [each for each in readers.get(reader.key, ()) if each not in fed]
    if not fed:
        return place
    uses = place.uses.union(*(each.uses for each in fed))
    return replace(place, uses=uses, feeds=frozenset(each.key for each in fed))


def _is_a_read_of(constant: Place, node: _Read, reader: Place) -> bool:
    *classes, name = constant.name.split(".")
    if isinstance(node, ast.Name):
        is_in_its_class = reader.path == constant.path and reader.name.split(".")[:-1] == classes
        return node.id == name and (is_in_its_class or not classes)
    owner = classes[-1] if classes else Path(constant.path.removesuffix("/__init__.py")).stem
    return node.attr == name and ast.unparse(node.value).rpartition(".")[2] == owner


def _reads_on_import(file: Path) -> list[_Read]:
    source = parse(disk.read(str(file)) or b"") if file.suffix == ".py" else None
    return list(_reads_under(source.tree)) if source else []


def _reads_under(node: ast.AST) -> Iterator[_Read]:
    if isinstance(node, _Read) and isinstance(node.ctx, ast.Load):
        yield node
    for child in ast.iter_child_nodes(node):
        is_a_body = isinstance(node, FUNCTIONS) and isinstance(child, ast.stmt)
        if not (is_a_body or isinstance(child, _CONDITIONAL)):
            yield from _reads_under(child)
