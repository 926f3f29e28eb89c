"""Take out of two versions of a function the differences that have no effect on behaviour.

Those are renamed locals, annotations, local imports, `print` and log calls, and an `else` that was
dropped or added after a `return`. What still differs afterwards is the effective change. The
copies keep their positions, so that a canary which is found in one can be put in the real file.
"""

from __future__ import annotations

import ast
import copy
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain

from .align import best_pairs, likeness
from .declarations import header_text, origin_of
from .markers import bound_name
from .source import DEFINITIONS, EXITS, Definition, ParsedFile, block_names, stand_in, statements

_LOGS = re.compile(
    r"p?print|pprint\.pp(rint)?|warnings\.warn|traceback\.print_\w+|sys\.std(out|err)\.(write|flush)"
    r"|(.*[._])?(log|logger|logging|get_?logger\(.*\))(\.(bind|opt)\(.*\))?"
    r"\.(trace|debug|info|success|warn|warning|error|exception|critical|log)",
    re.IGNORECASE,
)
_GETS_A_LOGGER = re.compile(r"(\w+\.)?get_?logger", re.IGNORECASE)
_NAME_FIELDS = {ast.Name: "id", ast.arg: "arg", ast.ExceptHandler: "name", ast.MatchAs: "name"}


class Simplifier:
    """Simplifies the functions of one file. `skipped` are both versions' hand-placed canaries."""

    def __init__(self, old: ParsedFile, new: ParsedFile, skipped: Collection[ast.AST]) -> None:
        self._sources, self._skipped = (old, new), skipped

    def simplified(
        self, old: Definition | None, new: Definition
    ) -> tuple[list[ast.stmt], Definition]:
        """Copies of the old body and of the new function."""
        after = self._stripped(new)
        if old is None:
            return [], after
        before = self._stripped(old)
        _undo_renames(before, after)
        _dedent(before, after)
        _dedent(after, before)
        return before.body, after

    def _stripped(self, function: Definition) -> Definition:
        # A nested definition is compared on its own, and is known by its identity.
        nested = (node for *_, node in statements(function) if isinstance(node, DEFINITIONS))
        shared = {id(node): node for node in (*nested, *self._skipped)}
        function = copy.deepcopy(function, shared)
        for block in reversed(list(_blocks(function))):
            block[:] = map(self._plain, block)
        return function

    def _plain(self, node: ast.AST) -> ast.AST:
        if self._is_idle(node):
            return stand_in(ast.Pass(), node)
        if isinstance(node, ast.AnnAssign) and node.value:
            return stand_in(ast.Assign([node.target], node.value), node)
        return node

    def _is_idle(self, node: ast.AST) -> bool:
        """Whether the statement only logs, or imports what its name always stands for."""
        match node:
            case ast.Expr(value=ast.Call() as call):
                return _only_logs(call)
            case ast.Assign(targets=[ast.Name()], value=ast.Call(func=called)):
                return bool(_GETS_A_LOGGER.fullmatch(ast.unparse(called)))
            case ast.Import() | ast.ImportFrom():
                return all(len(self._origins[bound_name(alias)]) == 1 for alias in node.names)
            case ast.If():
                only_logs = all(map(_was_idle, (*node.body, *node.orelse)))
                return only_logs and not _holds(node.test, ast.Call, ast.NamedExpr, ast.Await)
        return False

    @cached_property
    def _origins(self) -> dict[str, set[str]]:
        """Where each name comes from, in either file. With two origins, an import matters."""
        origins: dict[str, set[str]] = defaultdict(set)
        old, new = self._sources
        for _, _, node in chain(statements(old.tree), statements(new.tree)):
            if isinstance(node, DEFINITIONS):
                origins[node.name].add("")
            elif isinstance(node, (ast.Import, ast.ImportFrom)):
                for alias in node.names:
                    origins[bound_name(alias)].add(origin_of(node, alias))
        return origins


def _was_idle(node: ast.AST) -> bool:
    return isinstance(node, ast.Pass) and hasattr(node, "stands_for")


def _only_logs(call: ast.Call) -> bool:
    files = (ast.unparse(each.value) for each in call.keywords if each.arg == "file")
    if any(not file.endswith(("stdout", "stderr")) for file in files):
        return False
    is_a_log = bool(_LOGS.fullmatch(ast.unparse(call.func)))
    return is_a_log and not _holds(call, ast.NamedExpr, ast.Await, ast.Yield)


def _holds(node: ast.AST, *kinds: type) -> bool:
    return any(isinstance(part, kinds) for part in ast.walk(node))


def _blocks(owner: ast.AST) -> Iterator[list[ast.AST]]:
    """The function's own blocks, each before those inside it."""
    for name in block_names(owner):
        yield getattr(owner, name)
        for node in getattr(owner, name):
            if not isinstance(node, DEFINITIONS):
                yield from _blocks(node)


def _names(function: Definition) -> Iterator[tuple[ast.AST, str, ast.AST]]:
    """Each node that holds a variable's name, with that name and its statement."""
    own = [node for block in _blocks(function) for node in block]
    for statement in (function.args, *own) if hasattr(function, "args") else own:
        if isinstance(statement, DEFINITIONS):
            continue
        inner = {id(node) for name in block_names(statement) for node in getattr(statement, name)}
        parts = (part for part in ast.iter_child_nodes(statement) if id(part) not in inner)
        for node in (statement, *(node for part in parts for node in ast.walk(part))):
            if name := getattr(node, _NAME_FIELDS.get(type(node), ""), None):
                yield node, name, statement


def _undo_renames(old: Definition, new: Definition) -> None:
    """Give each local that only the old function has the name of its likest new one."""
    before, after = _lone_locals(old, new), _lone_locals(new, old)

    def score(was: str, now: str) -> float:
        return likeness(before[was], after[now])

    renames = dict(best_pairs(list(before), list(after), score, (before | after).__getitem__))
    for node, name, _ in _names(old):
        if name in renames:
            setattr(node, _NAME_FIELDS[type(node)], renames[name])


def _lone_locals(function: Definition, other: Definition) -> dict[str, set[str]]:
    """The locals that `other` never names, each with the statements that it stands in."""
    uses = list(_names(function))
    bound = {n for node, n, _ in uses if not isinstance(getattr(node, "ctx", None), ast.Load)}
    lone = bound - {name for _, name, _ in _names(other)}
    for *_, node in statements(function):
        if isinstance(node, (ast.Global, ast.Nonlocal)):
            lone -= set(node.names)
    found: dict[str, set[str]] = defaultdict(set)
    for _, name, statement in uses:
        if name in lone:
            text = header_text(statement).replace(repr(name), "THIS")
            for each in lone:
                text = text.replace(repr(each), "ANOTHER")
            found[name].add(text)
    return found


def _dedent(function: Definition, other: Definition) -> None:
    """Move the `else` of an `if` that always leaves to after that `if`, where `other` has it so."""
    flat: set[str] = set()
    for node in chain.from_iterable(_blocks(other)):
        if isinstance(node, ast.If) and _leaves(node.body) and not node.orelse:
            flat.update(_halves(node))
    if not flat:
        return
    for block in reversed(list(_blocks(function))):
        for position, node in reversed(list(enumerate(block))):
            if not (isinstance(node, ast.If) and node.orelse and _leaves(node.body)):
                continue
            if not flat.isdisjoint(_halves(node)):
                block[position + 1 : position + 1] = node.orelse
                node.orelse = []


def _halves(node: ast.If) -> tuple[str, str]:
    return ast.dump(node.test), "".join(map(ast.dump, node.body))


def _leaves(block: list[ast.stmt]) -> bool:
    """Whether the block always ends in `return`, `raise`, `break` or `continue`."""
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _leaves(last.body) and _leaves(last.orelse)
    return isinstance(last, EXITS)
