"""Guard the changed values that only feed the condition of a changed branch.

`blocked = x == 1` before a new `if blocked:` is that branch's header, written on another line. So
is a chain of such temporaries, and a new function that only such conditions call.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...protocol import Mark
from ..place import Canary, FileChange
from .source import FUNCTIONS, Span, extent, names_in, span, stands_before


@dataclass(frozen=True)
class _Value:
    """An assignment to locals or a new function, and the nodes elsewhere that read it."""

    node: ast.AST
    reads: list[ast.AST]


def guard_feeders(
    found: FileChange, tree: ast.Module, edited: Sequence[ast.AST], new: Sequence[ast.AST]
) -> FileChange:
    """Return `found`, where the canaries of each feeder are guarded by the branches that it feeds.

    `edited` are the functions that differ, and `new` those of them with no old version.
    """
    marks = [canary.mark for canary in found.canaries if not canary.inert]
    feeds: dict[ast.AST, set[Mark]] = defaultdict(set)  # a read, and what it decides on
    for function in edited:
        for node, guards in _conditions(function, marks):
            feeds[node].update(guards)
    if not (feeds or new):
        return found
    logs = {canary.mark.span for canary in found.canaries if canary.inert}
    for node in (node for function in edited for node in ast.walk(function)):
        if isinstance(node, ast.Expr) and span(node) in logs:
            feeds.update({part: set() for part in ast.walk(node)})
    mentions = _mentions(tree)
    helpers = {f.name: _helper(f, mentions[f.name]) for f in new if isinstance(f, FUNCTIONS)}
    pending = [*(v for function in edited for v in _locals(function)), *helpers.values()]
    guarded: list[tuple[Span, set[Mark]]] = []

    def only_feed(reads: Sequence[ast.AST]) -> bool:
        return bool(reads) and all(read in feeds for read in reads)

    def fed_by(reads: Sequence[ast.AST]) -> set[Mark]:
        return {mark for read in reads for mark in feeds[read]}

    # What a feeder reads feeds the same branches, so each round may find more of them.
    while ready := [value for value in pending if only_feed(value.reads)]:
        pending = [value for value in pending if value not in ready]
        for value in ready:
            decided = fed_by(value.reads)
            guarded.append((extent(value.node), decided))
            feeds.update(dict.fromkeys(ast.walk(value.node), decided))
    deciders = (
        (name, tuple(sorted(fed_by(reads)))) for name, reads in mentions.items() if only_feed(reads)
    )
    return replace(
        found,
        canaries=tuple(_with_guards(canary, guarded) for canary in found.canaries),
        helpers=tuple(name for name, helper in helpers.items() if not helper.reads),
        deciders=tuple(deciders),
    )


def guard_imported_helpers(
    files: Mapping[str, FileChange], texts: Mapping[str, bytes]
) -> dict[str, FileChange]:
    """Guard each new function that only conditions in other files call, by their new `texts`."""
    deciders = {path: dict(file.deciders) for path, file in files.items() if file.deciders}
    found = dict(files)
    for path, file in files.items():
        if not (deciders and file.helpers):
            continue
        guarded = []
        for place in file.places:
            name = place.name.rpartition(".")[2]
            if place.entry is None or name not in file.helpers:
                continue
            users = [user for user, text in texts.items() if user != path and name.encode() in text]
            if all(name in deciders.get(user, ()) for user in users):
                marks = {mark for user in users for mark in deciders[user][name]}
                guarded.append((place.entry.span, marks))
        canaries = {canary: _with_guards(canary, guarded) for canary in file.canaries}
        places = (replace(p, canaries=tuple(canaries[c] for c in p.canaries)) for p in file.places)
        found[path] = replace(file, canaries=tuple(canaries.values()), places=tuple(places))
    return found


def _with_guards(canary: Canary, guarded: Sequence[tuple[Span, set[Mark]]]) -> Canary:
    """Add the guards of each feeder that the canary lies in."""
    found = {mark for whole, marks in guarded if _is_in(canary.mark, whole) for mark in marks}
    return replace(canary, guards=(*canary.guards, *sorted(found - {canary.mark, *canary.guards})))


def _conditions(function: ast.AST, marks: Sequence[Mark]) -> Iterator[tuple[ast.AST, list[Mark]]]:
    """The nodes in the condition of each branch that holds a change, with that change."""
    marks = [mark for mark in marks if _is_in(mark, extent(function))]
    for node in ast.walk(function):
        if not isinstance(node, (ast.If, ast.IfExp, ast.While, ast.Match)):
            continue
        test = node.subject if isinstance(node, ast.Match) else node.test
        inside = []
        for mark in marks:
            is_in_a_branch = _is_in(mark, extent(node)) and not _is_in(mark, span(test))
            if is_in_a_branch and not stands_before(mark, node):
                inside.append(mark)
        if inside:
            yield from ((part, inside) for part in ast.walk(test))
            # The branch may go on to use what it tested, as in `if error: return error`.
            body = node.body if isinstance(node, ast.If) else []
            yield from ((read, inside) for each in body for read in _reads(each, names_in(test)))


def _locals(function: ast.AST) -> Iterator[_Value]:
    """The function's assignments to its own variables."""
    nodes = list(ast.walk(function))
    shared: set[str] = set()
    reads = defaultdict(list)
    for node in nodes:
        if isinstance(node, (ast.Global, ast.Nonlocal)):
            shared.update(node.names)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            reads[node.id].append(node)
    for node in nodes:
        if not isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
            continue
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        parts = [part for target in targets for part in ast.walk(target)]
        names = {part.id for part in parts if isinstance(part, ast.Name)}
        is_stored = any(isinstance(part, (ast.Attribute, ast.Subscript)) for part in parts)
        if not is_stored and names.isdisjoint(shared):
            own = set(ast.walk(node))
            yield _Value(node, [read for name in names for read in reads[name] if read not in own])


def _mentions(tree: ast.Module) -> dict[str, list[ast.AST]]:
    found: dict[str, list[ast.AST]] = defaultdict(list)
    for node in ast.walk(tree):
        if isinstance(node, (ast.Name, ast.Attribute)):
            found[node.id if isinstance(node, ast.Name) else node.attr].append(node)
    return found


def _helper(function: ast.AST, mentions: Sequence[ast.AST]) -> _Value:
    own = set(ast.walk(function))
    return _Value(function, [read for read in mentions if read not in own])


def _reads(node: ast.AST, names: Collection[str]) -> Iterator[ast.Name]:
    return (part for part in ast.walk(node) if isinstance(part, ast.Name) and part.id in names)


def _is_in(mark: Mark, whole: Span) -> bool:
    return whole[:2] <= mark.span[:2] and mark.span[2:] <= whole[2:]
