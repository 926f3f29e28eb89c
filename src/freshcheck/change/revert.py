"""Today's tree with some places taken back: the old code against which those places are judged."""

from __future__ import annotations

import ast
import copy
from collections.abc import Collection, Iterator, Sequence

from ..system import names
from .astdiff.declarations import Declaration, find_declarations
from .astdiff.markers import bound_name
from .astdiff.source import DEFINITIONS, FUNCTIONS, block_names, names_in, parse, span, statements
from .place import Place, PlaceKind
from .reading import Change
from .versions import Version

#: The files that differ from the working tree, each with what stands in its stead.
Versions = dict[str, Version]

_HEADER = ("args", "decorator_list", "returns", "bases", "keywords")


def taken_back(change: Change, places: Collection[Place]) -> Versions | None:
    """The files that take these places back, if they are put in place of the working tree's.

    None if one of the places has no old version, or cannot be parted from its neighbours.
    A new class is emptied of its fields and not removed, so that what names it still imports.
    """
    found: Versions = {}
    keys = {place.key for place in places}
    for file in change.differences:
        own = [place for place in file.places if place.key in keys]
        if not own:
            continue
        old = None if change.has_no_old_side(file.path) else change.old_version(file.path)
        if old is None or change.tree is None:
            return None
        is_whole = len(own) == len(file.places) and not any(place.members for place in own)
        if not is_whole and names.is_python(file.path):
            new = change.tree.current(file.path).content or b""
            content = without(own, file.places, old.content or b"", new)
            if content is None:
                return None
            old = Version.of(content)
        found[file.path] = old
        for product in (path for place in own for path in place.products):
            if version := change.old_version(product):
                found[product] = version
    return found or None


def without(
    places: Collection[Place], every: Collection[Place], old: bytes, new: bytes
) -> bytes | None:
    """The source `new`, with `places` as `old` has them. `every` are all the file's places."""
    before, after = parse(old), parse(new)
    if before is None or after is None:
        return None
    module = _Module(copy.deepcopy(before.tree), copy.deepcopy(after.tree))
    for place in places:
        if place.members:
            module.empty_class(place)
        elif place.is_an_order:
            module.restore_order(place)
        elif place.kind is PlaceKind.FUNCTION and place.entry:
            is_header_apart = any(p.name == place.name and p.key != place.key for p in every)
            module.restore_body(place, with_header=not is_header_apart)
        else:
            module.restore_declaration(place)
    module.restore_imports()
    text = module.text()
    return None if text == ast.unparse(after.tree) else f"{text}\n".encode()


class _Module:
    """The new syntax tree, into which parts of the old one are put."""

    def __init__(self, old: ast.Module, new: ast.Module) -> None:
        self._old, self._new = old, new
        self._before, self._after = _by_name(old), _by_name(new)
        self._names_as_written = names_in(new)

    def text(self) -> str:
        for node in ast.walk(self._new):
            is_a_block = "body" in block_names(node) and not isinstance(node, ast.Module)
            if is_a_block and not getattr(node, "body"):  # noqa: B009
                vars(node)["body"] = [ast.Pass()]
        return ast.unparse(ast.fix_missing_locations(self._new))

    def empty_class(self, place: Place) -> None:
        for each in self._after.get(place.name, ()):
            if isinstance(each.node, ast.ClassDef):
                each.node.body = [node for node in each.node.body if isinstance(node, FUNCTIONS)]

    def restore_body(self, place: Place, *, with_header: bool) -> None:
        assert place.entry
        namesakes = self._after.get(place.name, [])
        rank = [span(each.node) for each in namesakes].index(place.entry.span)
        now, olds = namesakes[rank].node, self._before.get(place.name, [])
        if rank >= len(olds) or not isinstance(olds[rank].node, FUNCTIONS):
            self._replace(now, [])
            return
        was = olds[rank].node
        # A nested definition is a place of its own.
        nested = {n.name: n for _, _, n in statements(now) if isinstance(n, DEFINITIONS)}
        for owner, block, node in list(statements(was)):
            if isinstance(node, DEFINITIONS) and node.name in nested:
                held = getattr(owner, block)
                held[held.index(node)] = nested[node.name]
        _take(now, was, ("body", *_HEADER) if with_header else ("body",))

    def restore_declaration(self, place: Place) -> None:
        olds, news = self._before.get(place.name, []), self._after.get(place.name, [])
        gone = [each for each in olds if each.text not in {new.text for new in news}]
        fresh = [each for each in news if each.text not in {old.text for old in olds}]
        for now in fresh:
            was = next((each for each in gone if each.conditions == now.conditions), None)
            if was:
                gone.remove(was)
            self._exchange(now, was)
        for was in gone:
            self._put_back(was)

    def _exchange(self, now: Declaration, was: Declaration | None) -> None:
        node = now.node
        if was and isinstance(node, DEFINITIONS) and type(node) is type(was.node):
            _take(node, was.node, _HEADER)
            return
        kept: list[ast.AST] = []
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            node.names = [alias for alias in node.names if bound_name(alias) not in now.binds]
            kept = [node] if node.names else []
        self._replace(node, [*kept, _alone(was)] if was else kept)

    def _put_back(self, was: Declaration) -> None:
        """Insert a removed declaration after the last earlier statement that the new file has."""
        old_scope = self._scope(self._before, self._old, was.name[:-1])
        new_scope = self._scope(self._after, self._new, was.name[:-1])
        outermost = next(n for n in old_scope.body if any(p is was.node for p in ast.walk(n)))
        index = old_scope.body.index(outermost)
        position = _preamble(new_scope)
        ranks = {_label(node): rank for rank, node in enumerate(new_scope.body)}
        for earlier in old_scope.body[:index]:
            position = max(position, ranks.get(_label(earlier), -1) + 1)
        new_scope.body.insert(position, _pruned(outermost, was))

    def restore_order(self, place: Place) -> None:
        name = tuple(filter(None, place.name.split(".")))
        old_body = self._scope(self._before, self._old, name).body
        new_body = self._scope(self._after, self._new, name).body
        ranks = {_label(node): rank for rank, node in enumerate(old_body)}
        slots = [slot for slot, node in enumerate(new_body) if _label(node) in ranks]
        in_order = sorted((new_body[slot] for slot in slots), key=lambda node: ranks[_label(node)])
        for slot, node in zip(slots, in_order, strict=True):
            new_body[slot] = node

    def restore_imports(self) -> None:
        """Those that went with the code which is now back."""
        wanted = names_in(self._new) - self._names_as_written
        for name, parts in self._before.items():
            if parts[0].is_import and name not in self._after and parts[0].binds & wanted:
                self._put_back(parts[0])

    def _scope(
        self, declared: dict[str, list[Declaration]], tree: ast.Module, name: Sequence[str]
    ) -> ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef:
        for each in declared.get(".".join(name), ()):
            if isinstance(each.node, DEFINITIONS):
                return each.node
        return tree

    def _replace(self, node: ast.AST, others: Sequence[ast.AST]) -> None:
        for owner, block, each in statements(self._new):
            if each is node:
                held = getattr(owner, block)
                position = held.index(node)
                held[position : position + 1] = others or [ast.Pass()]
                return


def _by_name(tree: ast.Module) -> dict[str, list[Declaration]]:
    return {".".join(name): parts for name, parts in find_declarations(tree, ()).items()}


def _take(node: ast.AST, other: ast.AST, fields: Sequence[str]) -> None:
    vars(node).update({name: getattr(other, name) for name in fields if hasattr(other, name)})


def _alone(declaration: Declaration) -> ast.AST:
    """Its statement, which for an import is left with this one name."""
    node = copy.copy(declaration.node)
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        node.names = [alias for alias in node.names if bound_name(alias) in declaration.binds]
    return node


def _pruned(node: ast.AST, kept: Declaration) -> ast.stmt:
    """The `if`, `try` or `with` statements around a declaration, with nothing else in them."""
    found = _alone(kept) if node is kept.node else copy.copy(node)
    for block in () if node is kept.node else block_names(node):
        vars(found)[block] = list(_pruned_block(getattr(node, block), kept))
    return found  # type: ignore[return-value]


def _pruned_block(block: Sequence[ast.AST], kept: Declaration) -> Iterator[ast.AST]:
    for node in block:
        is_a_clause = not isinstance(node, ast.stmt)
        if is_a_clause or any(part is kept.node for part in ast.walk(node)):
            yield _pruned(node, kept)
        else:
            yield ast.Pass()


def _label(node: ast.AST) -> str:
    """Equal for a statement and its edited self."""
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
            return ast.dump(target)
    return ast.dump(node)


def _preamble(scope: ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) -> int:
    """How many statements must stay first: the docstring and `from __future__` imports."""
    futures = sum(getattr(node, "module", "") == "__future__" for node in scope.body)
    return futures + (ast.get_docstring(scope) is not None)
