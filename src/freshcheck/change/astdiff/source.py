"""A parsed Python file, and the ways to walk its statements."""

from __future__ import annotations

import ast
import functools
import io
import tokenize
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from ...protocol import Anchor, Mark
from ...system.spans import span_of

BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp)
EXITS = (ast.Return, ast.Raise, ast.Continue, ast.Break)

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Span = tuple[int, int, int, int]


@dataclass(frozen=True)
class ParsedFile:
    """A file's syntax tree and text. The tree is shared between callers: do not alter it."""

    tree: ast.Module
    text: str
    lines: tuple[str, ...]
    encoding: str

    def line(self, number: int) -> str:
        return self.lines[min(number, len(self.lines)) - 1].strip()

    def lines_of(self, node: ast.AST) -> tuple[str, ...]:
        return self.lines[first_line(node) - 1 : extent(node)[2]]


@functools.lru_cache(maxsize=64)
def parse(content: bytes) -> ParsedFile | None:
    """Parse a file. None if this interpreter cannot read it as Python."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(content)
        encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
        # Not `splitlines`: a form feed ends no line for the compiler.
        text = io.TextIOWrapper(io.BytesIO(content), encoding, "replace").read()
    except (SyntaxError, ValueError, LookupError, RecursionError, MemoryError):
        return None
    return ParsedFile(tree, text, tuple(text.split("\n")), encoding)


def span(node: ast.AST) -> Span:
    return span_of(node) or (1, 0, 1, 0)


def extent(node: ast.AST) -> Span:
    """The span, which for a `case` takes in its body."""
    last = node.body[-1] if isinstance(node, ast.match_case) else node
    return (*span(node)[:2], *span(last)[2:])


def mark(path: str, node: ast.AST, anchor: Anchor = Anchor.BEFORE, block: str = "") -> Mark:
    return Mark(path, getattr(node, "stands_for", type(node).__name__), span(node), anchor, block)


def stands_before(spot: Mark, statement: ast.AST) -> bool:
    """Whether the mark is on this compound statement itself, and not in one of its blocks."""
    return spot.span == span(statement) and spot.anchor not in (Anchor.START, Anchor.END)


def names_in(node: ast.AST) -> set[str]:
    """Every variable that is read, written or deleted under the node."""
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def stand_in(node: ast.AST, original: ast.AST) -> ast.AST:
    """Let `node` take the place of `original` in a copy of the tree, and give the same marks."""
    vars(node)["stands_for"] = type(original).__name__
    return ast.copy_location(node, original)


def block_names(node: ast.AST) -> list[str]:
    """The node's fields that hold statements, `except` clauses or cases."""
    if isinstance(node, ast.expr):
        return []
    return [name for name in BLOCKS if name in node._fields]


def statements(node: ast.AST) -> Iterator[tuple[ast.AST, str, ast.AST]]:
    """Every statement, `except` and `case` under the node, as (owner, block, statement)."""
    owners = [node]
    for owner in owners:
        for name in block_names(owner):
            for statement in getattr(owner, name):
                yield owner, name, statement
                owners.append(statement)


def first_line(node: ast.AST) -> int:
    """Where a statement begins, with its decorators."""
    decorators = getattr(node, "decorator_list", None)
    return span(decorators[0] if decorators else node)[0]


def last_line(node: ast.AST) -> int:
    """Where a statement ends, or the header of a compound one."""
    blocks = block_names(node)
    if not blocks:
        return span(node)[2]
    ends = [span(node)[0]]
    for name, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else (value,):
            if name not in blocks and isinstance(child, ast.AST):
                ends += (getattr(part, "end_lineno", 0) for part in ast.walk(child))
    return max(ends)


def is_prose(node: object) -> bool:
    """A docstring, or any other constant that stands alone."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def runs_nothing(node: ast.AST) -> bool:
    """Whether it only tells the compiler something, as `global x` and `x: int` do."""
    if isinstance(node, ast.AnnAssign):
        return node.value is None
    return isinstance(node, (ast.Global, ast.Nonlocal))
