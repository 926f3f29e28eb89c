"""Groups what changed in one Python file into places: functions and declarations."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from ...protocol import Anchor
from ...system import disk
from ..place import WHOLE_FILE, Canary, FileChange, Place, PlaceKind, Use
from .declarations import Declaration, QualifiedName, find_declarations, header_text
from .order import only_sorts_imports, reordered
from .scopes import Namespace
from .source import (
    DEFINITIONS,
    FUNCTIONS,
    ParsedFile,
    block_names,
    extent,
    first_line,
    is_prose,
    mark,
    names_in,
    span,
)


@dataclass
class Grouping:
    """The places of one file, from the canaries and the changed lines in `found`.

    `matched` gives each new scope the old one that it continues.
    """

    found: FileChange
    old: ParsedFile
    new: ParsedFile
    scopes: Sequence[Namespace]
    matched: Mapping[Namespace, Namespace]
    skipped: Collection[ast.AST]

    def places(self) -> tuple[Place, ...]:
        functions = dict(self._functions())
        places = [*functions.values(), *self._by_new_class(self._declarations(functions))]
        places += map(self._reordering, reordered(self._declared_before, self._declared))
        if not places:
            path, line = self.found.path, min(self.found.outside, default=1)
            digest = _digest(ast.dump(self.new.tree))
            old = _digest(ast.dump(self.old.tree))
            place = Place(path, line, "", PlaceKind.DECLARATION, digest, WHOLE_FILE, old=old)
            is_sorted = only_sorts_imports(self.old.tree, self.new.tree)
            places.append(replace(place, is_used_by_loading=is_sorted))
        return tuple(sorted(places, key=lambda place: (place.line, place.name)))

    def _by_new_class(self, places: Iterable[Place]) -> Iterator[Place]:
        """The places, with the declarations of each new class joined into one."""
        classes = list(filter(self._is_a_new_class, self.scopes))
        members: dict[Namespace, list[Place]] = {}
        for place in places:
            is_a_field = place.kind is PlaceKind.DECLARATION and not place.removed
            outermost = next((s for s in classes if place.line in _lines(s.node)), None)
            if outermost and is_a_field:
                members.setdefault(outermost, []).append(place)
            else:
                yield place
        for scope, own in members.items():
            yield Place(
                self.found.path,
                span(scope.node)[0],
                ".".join(scope.name),
                PlaceKind.DECLARATION,
                _digest("".join(place.id for place in own)),
                _lines(scope.node),
                tuple(canary for place in own for canary in place.canaries),
                tuple(f"{place.name} {key}" for place in own for key in place.keys),
                names=frozenset(scope.name),
                use=Use.READ,
                members=tuple(own),
            )

    def _is_a_new_class(self, scope: Namespace) -> bool:
        was_there = scope in self.matched or scope.name in self._declared_before
        return isinstance(scope.node, ast.ClassDef) and not was_there

    def _reordering(self, moved: Mapping[str, Declaration]) -> Place:
        """The place for a new order of a module's statements, or of a class's fields."""
        first, *_, last = moved.values()
        scope = first.name[:-1]
        fields = (each.binds for each in moved.values() if scope)
        return Place(
            self.found.path,
            first.lines[0],
            ".".join(scope),
            PlaceKind.DECLARATION,
            _digest(f"order {list(moved)}"),
            range(first.lines[0], last.lines.stop) if scope else WHOLE_FILE,
            names=frozenset(scope).union(*fields),
            is_an_order=True,
        )

    @cached_property
    def _declared(self) -> dict[QualifiedName, list[Declaration]]:
        return find_declarations(self.new.tree, self.skipped)

    @cached_property
    def _declared_before(self) -> dict[QualifiedName, list[Declaration]]:
        return find_declarations(self.old.tree, self.skipped)

    def _context(self, name: QualifiedName, line: int, used: set[str]) -> str:
        """The headers around the place at this line, and the imports of the names that it uses.

        While these are new they are no places of their own, so an edit to one must end its proof.
        """
        texts = []
        for depth in range(1, len(name) + 1):
            for outer in self._declared.get(name[:depth], ()):
                if isinstance(outer.node, DEFINITIONS) and line in _lines(outer.node):
                    texts.append(outer.text)
                    used = used | _names_read(_header_nodes(outer.node))
        for word in sorted(used):
            texts += self._imports.get(word, ())
        return "".join(texts)

    @cached_property
    def _imports(self) -> dict[str, list[str]]:
        """The text of each import, under the name that it binds."""
        found: dict[str, list[str]] = {}
        for each in chain.from_iterable(self._declared.values()):
            if each.is_import:
                for word in each.binds:
                    found.setdefault(word, []).append(each.text)
        return found

    @cached_property
    def _owners(self) -> dict[Namespace | None, list[Canary]]:
        """Each function's canaries. Those of a lambda outside any function are under None."""
        functions = [scope for scope in self.scopes if isinstance(scope.node, FUNCTIONS)]
        by_line = {line: scope for scope in functions for line in _lines(scope.node)}
        owners: dict[Namespace | None, list[Canary]] = {}
        for canary in self.found.canaries:
            owner = by_line.get(canary.mark.span[0])
            in_its_body = canary.mark.block.startswith("body")
            if owner and canary.mark.span == span(owner.node) and not in_its_body:
                # It stands before a nested `def`, in the function around that.
                around = (s for s in reversed(functions) if _holds(s.node, owner.node))
                owner = next(around, None)
            owners.setdefault(owner, []).append(canary)
        return owners

    @cached_property
    def _old_names(self) -> set[str]:
        return names_in(self.old.tree)

    @cached_property
    def _newly_used(self) -> set[str]:
        """The names that changed code uses. An import that only old code lacked is a place."""
        known = {each.text for parts in self._declared_before.values() for each in parts}
        declared = chain.from_iterable(self._declared.values())
        lines = {line for each in declared if each.text not in known for line in each.lines}
        lines.update(line for _, place in self._functions() for line in place.lines)
        used = [node for node in ast.walk(self.new.tree) if isinstance(node, ast.Name)]
        return {node.id for node in used if node.lineno in lines or node.id not in self._old_names}

    def _outside(self, lines: range) -> list[int]:
        """The changed lines among these that hold no canary."""
        found = self.found.outside
        return list(found[bisect_left(found, lines.start) : bisect_left(found, lines.stop)])

    def _functions(self) -> Iterator[tuple[QualifiedName, Place]]:
        """A place for each function whose own statements differ, under a key of its own."""
        for number, scope in enumerate(self.scopes):
            canaries, was = self._owners.get(scope, []), self.matched.get(scope)
            is_the_same = was is not None and was.text == scope.text and not canaries
            if is_the_same or not isinstance(scope.node, FUNCTIONS):
                continue
            body = self._body_text(scope.node)
            if not canaries and body == (self._body_text(was.node) if was else ""):
                continue
            lines = _lines(scope.node)
            changed = [c.line for c in canaries] or self._outside(lines)
            nodes = list(self._nodes(scope.node))
            used = _names_read(nodes) - _locals(scope.node, nodes)
            context = self._context(scope.name, lines.start, used)
            place = Place(
                self.found.path,
                min(changed, default=span(scope.node)[0]),
                ".".join(scope.name),
                PlaceKind.FUNCTION,
                _digest(header_text(scope.node) + body + context),
                lines,
                tuple(canaries),
                _keys(chain(nodes, self._idle_nodes(scope.node)), canaries),
                mark(self.found.path, scope.node, Anchor.START, "body"),
                old=_digest(header_text(was.node) + self._body_text(was.node) if was else ""),
            )
            # A property's getter and setter share a name.
            yield (*scope.name, str(number)), place

    def _statements(self, owner: ast.AST) -> Iterator[tuple[str, ast.AST]]:
        """A function's own statements, each after the blocks that it lies in."""
        for block in block_names(owner):
            for node in getattr(owner, block):
                is_idle = isinstance(node, ast.Pass) or is_prose(node) or node in self.skipped
                if not (is_idle or isinstance(node, DEFINITIONS)):
                    yield block, node
                    yield from ((f"{block}.{inner}", s) for inner, s in self._statements(node))

    def _body_text(self, function: ast.AST) -> str:
        return "".join(blocks + header_text(node) for blocks, node in self._statements(function))

    def _nodes(self, function: ast.AST) -> Iterator[ast.AST]:
        for node in (function, *(node for _, node in self._statements(function))):
            yield from _header_nodes(node)

    def _idle_nodes(self, function: ast.AST) -> Iterator[ast.AST]:
        """What `_nodes` leaves out that can hold a mark: a `pass`, a `...` or a nested `def`."""
        own = [function, *(node for _, node in self._statements(function))]
        for owner in own:
            for block in (getattr(owner, name) for name in block_names(owner)):
                for node in block:
                    if isinstance(node, DEFINITIONS) or (node is block[-1] and node not in own):
                        yield from _header_nodes(node)

    def _declarations(self, functions: Mapping[QualifiedName, Place]) -> Iterator[Place]:
        """A place for each declaration that was added, changed or removed."""
        old, new = self._declared_before, self._declared
        renamed = {now.name: was.name for now, was in self.matched.items()}
        edited = {name[:-1] for name, place in functions.items() if place.canaries}
        filled = {name[:-1] for name in new}  # the classes that have members
        for name, parts in new.items():
            before = old.get(name) or old.get(renamed.get(name, ()), [])
            if not before and name[:-1] in renamed:
                before = old.get((*renamed[name[:-1]], name[-1]), [])
            known = [each.text for each in before]
            if [each.text for each in parts] == known:
                continue
            changed = next((each for each in parts if each.text not in known), parts[0])
            if not self._goes_with_other_code(changed, before, edited, filled):
                place = self._declaration(parts, changed)
                place = replace(place, old=_digest("".join(known)), use=_use_of(changed, before))
                is_assigned = isinstance(changed.node, (ast.Assign, ast.AnnAssign))
                yield replace(place, is_a_new_constant=is_assigned and not before)
        gone = old.keys() - new.keys() - set(renamed.values())
        for name in sorted(gone):
            first = old[name][0]
            is_inside_another = len(name) > 1 and name[:-1] not in new
            was_used = first.is_import and not first.binds.isdisjoint(self._old_names)
            if not (is_inside_another or was_used):
                yield self._removal(first)

    def _goes_with_other_code(
        self,
        now: Declaration,
        before: Sequence[Declaration],
        edited: Collection[QualifiedName],
        filled: Collection[QualifiedName],
    ) -> bool:
        """Whether it has no effect but through another place, which then stands for it."""
        if now.is_import:
            return not before and not now.binds.isdisjoint(self._newly_used)
        if isinstance(now.node, ast.ClassDef):
            return not before and now.name in filled
        if not isinstance(now.node, FUNCTIONS) or now.name not in edited:
            return False
        return not before or _only_parameters_differ(before[0].node, now.node)

    def _declaration(self, parts: Sequence[Declaration], changed: Declaration) -> Place:
        path, node = self.found.path, changed.node
        lambdas = self._owners.get(None, [])
        canaries = [c for c in lambdas if any(c.mark.span[0] in each.lines for each in parts)]
        outside = self._outside(changed.lines)
        only_lambdas = bool(canaries) and not outside
        is_function = isinstance(node, FUNCTIONS)
        nodes = (n for each in parts for n in _header_nodes(each.node))
        context = self._context(changed.name, parts[0].lines[0], _names_read(nodes))
        return Place(
            path,
            min(outside or [c.line for c in canaries] or changed.lines),
            ".".join(changed.name),
            PlaceKind.FUNCTION if only_lambdas else PlaceKind.DECLARATION,
            _digest("".join(each.text for each in parts) + context),
            changed.lines,
            tuple(canaries),
            _keys((n for each in parts for n in ast.walk(each.node)), canaries),
            mark(path, node, Anchor.START, "body") if is_function else None,
            frozenset() if is_function else changed.binds | frozenset(changed.name[:-1]),
        )

    def _removal(self, gone: Declaration) -> Place:
        lines = self.found.outside or (1,)
        line = lines[min(bisect_left(lines, gone.lines[0]), len(lines) - 1)]
        return Place(
            self.found.path,
            line,
            ".".join(gone.name),
            PlaceKind.DECLARATION,
            _digest(f"removed {gone.text}"),
            range(line, line + 1),
            names=gone.binds | frozenset(gone.name[:-1]),
            removed=True,
            use=Use.GONE if self._is_known_by_name_alone(gone) else Use.UNSEEN,
        )

    def _is_known_by_name_alone(self, gone: Declaration) -> bool:
        """A variable that its module's functions read was theirs. Another may be a setting."""
        if len(gone.name) > 1 or not isinstance(gone.node, (ast.Assign, ast.AnnAssign)):
            return _is_a_plain_definition(gone)
        functions = (node for node in ast.walk(self.old.tree) if isinstance(node, FUNCTIONS))
        read = _names_read(node for each in functions for node in ast.walk(each))
        return gone.name[0] in read


def _use_of(changed: Declaration, before: Sequence[Declaration]) -> Use:
    """What would show that the declaration was used.

    A call does not show a new default, since the caller may have given the argument. A name that is
    assigned under an `if` or an `except` may hold something else when it is read.
    """
    node = changed.node
    if isinstance(node, FUNCTIONS):
        old = before[0].node if before else None
        had = _defaults(old.args) if isinstance(old, FUNCTIONS) else _defaults(node.args)
        return Use.CALL if _defaults(node.args).items() <= had.items() else Use.UNSEEN
    return Use.READ if changed.is_unconditional else Use.UNSEEN


def _is_a_plain_definition(gone: Declaration) -> bool:
    """Whether only its name can lead to it: no decorator, base class or owner registers it."""
    node = gone.node
    if len(gone.name) > 1:
        return False
    if not isinstance(node, DEFINITIONS):
        return gone.is_import
    return not (node.decorator_list or getattr(node, "bases", []))


def _header_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """A statement, and all that it holds outside its blocks."""
    yield node
    for name, value in ast.iter_fields(node):
        for part in value if isinstance(value, list) else [value]:
            if isinstance(part, ast.AST) and name not in block_names(node):
                yield from ast.walk(part)


def _names_read(nodes: Iterable[ast.AST]) -> set[str]:
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}


def _locals(function: ast.AST, nodes: Iterable[ast.AST]) -> set[str]:
    """The function's parameters and the names that its own `nodes` assign to."""
    found: set[str] = set()
    shared: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found.add(node.id)
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            shared.update(node.names)
        elif isinstance(node, ast.comprehension):  # its variables are not the function's
            shared.update(n.id for n in ast.walk(node.target) if isinstance(n, ast.Name))
    parameters = (n for n in _header_nodes(function) if isinstance(n, ast.arg))
    return (found - shared) | {parameter.arg for parameter in parameters}


def _digest(text: str) -> str:
    return disk.digest(text.encode(errors="backslashreplace"))


def _lines(node: ast.AST) -> range:
    return range(first_line(node), extent(node)[2] + 1)


def _holds(outer: ast.AST, inner: ast.AST) -> bool:
    return outer is not inner and span(inner)[0] in _lines(outer)


def _keys(nodes: Iterator[ast.AST], canaries: Sequence[Canary]) -> tuple[str, ...]:
    """A key for each canary: its node's position in `nodes`, which no comment or blank moves."""
    if not canaries:
        return ()
    positions = {(type(node).__name__, span(node)): number for number, node in enumerate(nodes)}
    return tuple(
        f"{positions.get((spot.node, spot.span), spot.span)} {spot.anchor.value} {spot.block}"
        for spot in (canary.mark for canary in canaries)
    )


def _only_parameters_differ(old: ast.AST, new: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """Whether the header keeps all its decorators and defaults, which are places of their own."""
    if not isinstance(old, FUNCTIONS):
        return False
    if list(map(ast.dump, old.decorator_list)) != list(map(ast.dump, new.decorator_list)):
        return False
    before, after = _defaults(old.args), _defaults(new.args)
    return all(after.get(name, "") == default for name, default in before.items() if default)


def _defaults(arguments: ast.arguments) -> dict[str, str]:
    """The text of each default, by its parameter's name."""
    positional = reversed([*arguments.posonlyargs, *arguments.args])
    pairs = [
        *zip(positional, reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {argument.arg: ast.dump(default) for argument, default in pairs if default}
