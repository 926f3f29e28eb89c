"""Compile a module with canaries in it. Nothing is written, and nothing is run."""

from __future__ import annotations

import ast
import contextlib
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any, NamedTuple, TypeVar

from ...protocol import Anchor, Mark
from ...system.spans import span_of
from .raises import Lines

#: The builtin that a canary calls with its index. It must return None.
FIRE = "__freshcheck_fire__"
#: The builtins for `reads.read`, `raises.begin` and `raises.raised`.
READ, BEGIN, RAISED = "__freshcheck_read__", "__freshcheck_begin__", "__freshcheck_raised__"

_N = TypeVar("_N", bound=ast.AST)
_IN_A_STATEMENT = (Anchor.BEFORE, Anchor.AROUND, Anchor.AFTER, Anchor.READ)
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def instrument(source: bytes, filename: str, marks: Mapping[int, Mark]) -> CodeType:
    """The module's code, calling `FIRE(index)` at each mark that can be found and placed."""
    with _quiet():
        tree = ast.parse(source, filename)
        wrappers: dict[ast.AST, ast.expr] = {}
        spots = _find(tree, marks)
        in_statements = {i: s.node for i, s in spots.items() if marks[i].anchor in _IN_A_STATEMENT}
        watched = _statements_holding(tree, in_statements)
        for index, spot in spots.items():
            if marks[index].anchor in (Anchor.AROUND, Anchor.AFTER, Anchor.READ):
                _wrap(index, marks[index].anchor, spot, wrappers)
            else:
                _place(index, marks[index], spot)
        for statement, table in watched.items():
            _watch_for_raises(statement, table)
        return compile(tree, filename, "exec", dont_inherit=True)


def counterparts(
    source: bytes, filename: str, marks: Mapping[int, Mark]
) -> dict[CodeType, CodeType]:
    """Each code object of the module that the marks alter, and its instrumented twin.

    Code objects compare equal across files, so check `co_filename` before a look-up.
    """
    with _quiet():
        plain = compile(source, filename, "exec", dont_inherit=True)
    twins: dict[CodeType, CodeType | None] = {}
    for original, twin in _pairs(plain, instrument(source, filename, marks)):
        # On 3.10 two like lambdas on one line are equal, and only one of them may be marked.
        if twins.setdefault(original, twin) != twin:
            twins[original] = None
    return {
        original: twin
        for original, twin in twins.items()
        if twin is not None and twin != original and twin.co_freevars == original.co_freevars
    }


def unplaced(source: bytes, marks: Mapping[int, Mark]) -> set[int]:
    """The marks whose node this Python does not find, as when another one has parsed the file."""
    with _quiet():
        return marks.keys() - _find(ast.parse(source), marks).keys()


def family(code: CodeType) -> Iterator[CodeType]:
    """A code object and all that are nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from family(constant)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The import has given these warnings already, and the app may have made them errors since."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)
        warnings.filterwarnings("ignore", "invalid .*(escape|literal)", DeprecationWarning)
        yield


class _Slot(NamedTuple):
    """A node, and the field of its parent that holds it."""

    node: ast.AST
    parent: ast.AST
    field: str


def _find(tree: ast.Module, marks: Mapping[int, Mark]) -> dict[int, _Slot]:
    """The node of each mark that has exactly one."""
    kinds = {mark.node for mark in marks.values()}
    spots = defaultdict(list)
    for parent in ast.walk(tree):
        for field, value in ast.iter_fields(parent):
            for node in value if isinstance(value, list) else (value,):
                if type(node).__name__ in kinds:
                    spots[type(node).__name__, span_of(node)].append(_Slot(node, parent, field))
    # Before 3.12, different nodes inside one f-string can claim the same span.
    return {
        index: spots[mark.node, mark.span][0]
        for index, mark in marks.items()
        if len(spots[mark.node, mark.span]) == 1
    }


def _place(index: int, mark: Mark, spot: _Slot) -> None:
    """Put in the canary of a mark that is before a statement, or first or last in a block."""
    if mark.anchor is Anchor.BEFORE:
        if isinstance(spot.node, (ast.stmt, ast.excepthandler, ast.match_case)):
            position = getattr(spot.parent, spot.field).index(spot.node)
            _insert(index, spot.parent, spot.field, position, spot.node)
    elif isinstance(block := getattr(spot.node, mark.block, None), list):
        if mark.anchor is Anchor.START:
            _insert(index, spot.node, mark.block, 0, block[0] if block else spot.node)
        else:
            beside = block[-1] if block and _has_a_line(block[-1]) else spot.node
            _insert(index, spot.node, mark.block, len(block), beside)


def _wrap(index: int, anchor: Anchor, spot: _Slot, wrappers: dict[ast.AST, ast.expr]) -> None:
    """Make it `fire() or node`, `(node, fire())[0]` or `read(index, node)`.

    `wrappers` has what stands in each node's place.
    """
    if anchor is Anchor.READ and isinstance(spot.node, ast.Attribute):
        owner = next((n for n, w in wrappers.items() if w is spot.node.value), spot.node.value)
        spot = _Slot(owner, spot.node, "value")
    if not isinstance(spot.node, ast.expr):
        return
    inner, call = wrappers.get(spot.node, spot.node), _at(spot.node, _call(index))
    outer: ast.expr = ast.BoolOp(ast.Or(), [call, inner])
    if anchor is Anchor.AFTER:
        both = ast.copy_location(ast.Tuple([inner, call], ast.Load()), inner)
        outer = ast.Subscript(both, _at(inner, ast.Constant(0)), ast.Load())
    elif anchor is Anchor.READ:
        outer = reading = _at(spot.node, _call(index, READ))
        reading.args.append(inner)
    wrappers[spot.node] = ast.copy_location(outer, inner)
    held = getattr(spot.parent, spot.field)
    if isinstance(held, list):
        held[held.index(inner)] = outer
    else:
        setattr(spot.parent, spot.field, outer)


def _insert(index: int, owner: ast.AST, field: str, position: int, beside: ast.AST) -> None:
    """Put a canary at this position of the owner's block, with the line number of `beside`."""
    block = getattr(owner, field)
    marker: ast.AST
    if field in ("handlers", "cases"):
        if any(_takes_all(clause) for clause in block[:position]):
            return
        if type(owner).__name__ == "TryStar" and position == len(block):
            # Every `except*` is tried, whatever is left to match, and catching the rest would
            # turn a plain exception into a group. So there is no such spot.
            return
        marker = _idle_handler(index) if field == "handlers" else _idle_case(index)
    else:
        marker = ast.Expr(_call(index))
        if field == "orelse" and getattr(owner, "handlers", None) == []:
            block = getattr(owner, "body")  # noqa: B009 - `else` needs an `except`
            position = len(block)
        elif field == "body":
            position = max(position, _preamble(owner))
    block.insert(position, _at(beside, marker))


def _call(argument: Any, builtin: str = FIRE) -> ast.Call:
    return ast.Call(ast.Name(builtin, ast.Load()), [ast.Constant(argument)], [])


def _statements_holding(tree: ast.Module, nodes: Mapping[int, ast.AST]) -> dict[_Slot, list[Lines]]:
    """The statements of functions that hold these nodes, each with the lines of its canaries.

    An `elif`, an `except` or a `case` goes with the statement that it is a part of.
    """
    indexes: dict[ast.AST, list[int]] = defaultdict(list)
    for index, node in nodes.items():
        indexes[node].append(index)
    found: dict[_Slot, list[Lines]] = defaultdict(list)
    pending: list[tuple[ast.AST, _Slot | None, bool]] = [(tree, None, False)]
    while pending:
        owner, outer, in_function = pending.pop()
        for field in _BLOCKS:
            for node in getattr(owner, field, ()):
                is_elif = field == "orelse" and _is_elif(owner, node)
                is_a_part = is_elif or not isinstance(node, ast.stmt)
                spot = outer if outer and is_a_part else _Slot(node, owner, field)
                if isinstance(node, _DOCUMENTED):
                    pending.append((node, None, not isinstance(node, ast.ClassDef)))
                    continue
                pending.append((node, spot, in_function))
                header = list(_header(node)) if in_function else []
                own = tuple(index for part in header for index in indexes.get(part, ()))
                if own and _has_a_line(node):
                    found[spot].append((*_lines_of(node, header), own))
    return found


def _is_elif(owner: ast.AST, node: ast.AST) -> bool:
    return isinstance(owner, ast.If) and isinstance(node, ast.If) and len(owner.orelse) == 1


def _header(statement: ast.AST) -> Iterator[ast.AST]:
    """The statement, and all that it holds outside its blocks."""
    yield statement
    for field, value in ast.iter_fields(statement):
        for part in value if isinstance(value, list) else (value,):
            if field not in _BLOCKS and isinstance(part, ast.AST):
                yield from ast.walk(part)


def _lines_of(statement: ast.AST, header: list[ast.AST]) -> tuple[int, int]:
    """The first and the last line of a statement, or of the header of a compound one."""
    first = (span_of(statement) or (1,))[0]
    is_compound = any(field in _BLOCKS for field in statement._fields)
    parts = header[1:] if is_compound else header
    return first, max((getattr(part, "end_lineno", first) for part in parts), default=first)


def _watch_for_raises(statement: _Slot, table: list[Lines]) -> None:
    """Make it `try: begin(...); statement` with `except: raised(...); raise`."""
    node, block = statement.node, getattr(statement.parent, statement.field)
    assert isinstance(node, ast.stmt)
    position = block.index(node)
    indexes = tuple(index for _, _, own in table for index in own)
    handler = ast.ExceptHandler(None, None, [ast.Expr(_call(tuple(table), RAISED)), ast.Raise()])
    attempt = _at(node, ast.Try([], [handler], [], []))
    attempt.body.append(node)
    block[position] = attempt
    while position and _fires_one_of(block[position - 1], indexes):
        position -= 1
    block.insert(position, _at(node, ast.Expr(_call(indexes, BEGIN))))


def _fires_one_of(statement: ast.AST, indexes: tuple[int, ...]) -> bool:
    match statement:
        case ast.Expr(ast.Call(ast.Name(id=name), [ast.Constant(value=index)])):
            return name == FIRE and index in indexes
    return False


def _idle_handler(index: int) -> ast.ExceptHandler:
    """`except fire() or ():` is tried in its turn and catches nothing."""
    nothing = ast.BoolOp(ast.Or(), [_call(index), ast.Tuple([], ast.Load())])
    return ast.ExceptHandler(nothing, None, [ast.Pass()])


def _idle_case(index: int) -> ast.match_case:
    """`case _ if fire():` is tried in its turn and matches nothing."""
    return ast.match_case(ast.MatchAs(None, None), _call(index), [ast.Pass()])


def _takes_all(clause: ast.ExceptHandler | ast.match_case) -> bool:
    """Whether no later `except` or `case` can be reached."""
    if isinstance(clause, ast.ExceptHandler):
        return clause.type is None
    return clause.guard is None and _irrefutable(clause.pattern)


def _irrefutable(pattern: ast.pattern) -> bool:
    if isinstance(pattern, ast.MatchOr):
        return any(map(_irrefutable, pattern.patterns))
    return isinstance(pattern, ast.MatchAs) and (
        pattern.pattern is None or _irrefutable(pattern.pattern)
    )


def _preamble(owner: ast.AST) -> int:
    """How many statements must stay first: the docstring and `from __future__` imports."""
    if not isinstance(owner, _DOCUMENTED):
        return 0
    count = int(ast.get_docstring(owner, clean=False) is not None)
    for statement in owner.body[count:]:
        if not (isinstance(statement, ast.ImportFrom) and statement.module == "__future__"):
            break
        count += 1
    return count


def _has_a_line(node: ast.AST) -> bool:
    """Whether a tracer sees this node's line when the end of its block is reached."""
    if isinstance(node, ast.Expr):
        return not isinstance(node.value, ast.Constant)
    if isinstance(node, ast.AnnAssign):
        return node.value is not None
    return not isinstance(node, (ast.Global, ast.Nonlocal))


def _at(beside: ast.AST, marker: _N) -> _N:
    """Give `marker`, and all that is in it, the position at which `beside` starts."""
    line, column, _, _ = span_of(beside) or (1, 0, 1, 0)
    for node in ast.walk(marker):
        if "lineno" in node._attributes:
            vars(node).update(
                lineno=line, end_lineno=line, col_offset=column, end_col_offset=column
            )
    return marker


def _pairs(original: CodeType, twin: CodeType | None) -> Iterator[tuple[CodeType, CodeType | None]]:
    """Each code object nested in `original`, and its twin. That is None where it is not certain."""
    yield original, twin
    theirs = _children(twin) if twin else {}
    for key, ours in _children(original).items():
        # A mark can split constants that the compiler had merged, or revive dead code. Both
        # only add, so the same number means the same objects in the same order.
        matched = theirs.get(key, [])
        for position, child in enumerate(ours):
            yield from _pairs(child, matched[position] if len(matched) == len(ours) else None)


def _children(code: CodeType) -> dict[tuple[str, int], list[CodeType]]:
    """The code objects directly in this one, by name and first line."""
    children = defaultdict(list)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            children[constant.co_name, constant.co_firstlineno].append(constant)
    return children
