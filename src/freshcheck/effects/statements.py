"""Reads SQL with sqlglot: which rows a statement writes, and the shape that it shares with others.

sqlglot takes a while to import, so only the functions that parse import it.
"""

from __future__ import annotations

import functools
import itertools
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sqlglot import exp

    Node = Any  # sqlglot's base class has had two names

#: In a row, the key of the condition that chose it.
WHERE = "WHERE"

# Text in quotes comes first, so that no parameter is found inside it.
_QUOTED = r"""'(?:[^']|'')*'|"[^"]*"|`[^`]*`|::|%%"""
_PARAMETER = re.compile(
    rf"{_QUOTED}|(?P<next>%[sbt]|\?(?![\d|&]))|[$?](?P<number>\d+)"
    r"|%\((?P<name>\w+)\)[sbt]|(?<!\w):(?P<word>[A-Za-z_]\w*)"
)
# For a statement that was cut short, or that sqlglot cannot read.
_HEAD = re.compile(
    r"\b(?:(?P<inserted>insert|replace|merge)\b.*?\binto|(?P<updated>update)(?:\s+or\s+\w+)?"
    r"|(?P<deleted>delete\s+from|truncate(?:\s+table)?))\s+(?:only\s+)?(?P<table>[^\s(;,]+)",
    re.I | re.S,
)
_DEFAULT_SCHEMAS = ("", "public", "main")
_LONGEST_SHAPE = 120


@dataclass(frozen=True)
class Write:
    """What one INSERT, UPDATE or DELETE does. `verb` is `inserted`, `updated` or `deleted`."""

    table: str
    verb: str
    rows: tuple[Mapping[str, Node], ...] = ()  # each column's expression

    def values(self, parameters: Any) -> list[dict[str, Any]]:
        """Its rows, with the parameters of one execution filled in."""
        return [{key: _value(node, parameters) for key, node in row.items()} for row in self.rows]


@functools.lru_cache(maxsize=1024)
def writes_of(text: str, dialect: str) -> tuple[Write, ...]:
    """A script, or a statement with WITH, may have several."""
    from sqlglot import exp

    found = []
    trees = _parsed(re.sub(r"(?i)^\s*replace\b", "INSERT", text), dialect)
    for tree in trees:
        for node in tree.find_all(exp.Insert, exp.Update, exp.Delete, exp.TruncateTable):
            if isinstance(node, exp.TruncateTable):
                found += [Write(_name(table), "deleted") for table in node.expressions]
            elif write := _write(node):
                found.append(write)
    is_understood = trees and not any(isinstance(t, (exp.Command, exp.Merge)) for t in trees)
    if not (found or is_understood) and (head := _HEAD.search(text)):
        verb = next(name for name in ("inserted", "updated", "deleted") if head[name])
        table = re.sub(r"[\"`\[\]]", "", head["table"])
        found.append(Write(table.removeprefix("public.").removeprefix("main."), verb))
    return tuple(found)


@functools.lru_cache(maxsize=1024)
def shape_of(text: str, dialect: str) -> str:
    """The statement without its values and selected columns, as in `SELECT ... FROM item`."""
    from sqlglot import exp

    trees = _parsed(text, dialect)
    if not trees or isinstance(trees[0], exp.Command):
        return " ".join(re.sub(r"'(?:[^']|'')*'?|\b\d+\b", "?", text).split())
    tree = trees[0]
    has_one_table = len(list(tree.find_all(exp.Table))) == 1
    for node in list(tree.walk()):
        if isinstance(node, exp.Select):
            node.set("expressions", [exp.var("...")])
            for clause in ("order", "limit", "offset"):
                node.set(clause, None)
        elif isinstance(node, (exp.In, exp.Values)) and node.expressions:
            node.set("expressions", node.expressions[:1])
        elif isinstance(node, exp.Column) and has_one_table:
            node.set("table", None)
        elif isinstance(node, exp.Identifier):
            node.set("quoted", False)
    for node in list(tree.find_all(exp.Literal, exp.Placeholder)):
        (node.parent if isinstance(node.parent, exp.Cast) else node).replace(exp.var("?"))
    return str(tree.sql(comments=False))


def shortened(shape: str) -> str:
    return shape if len(shape) <= _LONGEST_SHAPE else shape[: _LONGEST_SHAPE - 1] + "…"


def _parsed(text: str, dialect: str) -> list[Node]:
    """Empty if it cannot be read. Each parameter becomes `:p0`, `:p1` or `:n_NAME`."""
    import sqlglot

    logging.getLogger("sqlglot").setLevel(logging.CRITICAL)
    positions = itertools.count()

    def named(match: re.Match[str]) -> str:
        if match["next"]:
            return f":p{next(positions)}"
        if match["number"]:
            return f":p{int(match['number']) - 1}"
        if name := match["name"] or match["word"]:
            return f":n_{name}"
        return "%" if match[0] == "%%" else match[0]

    try:
        return [tree for tree in sqlglot.parse(_PARAMETER.sub(named, text), read=dialect) if tree]
    except (sqlglot.errors.SqlglotError, RecursionError):
        return []


def _name(table: exp.Table) -> str:
    return table.name if table.db in _DEFAULT_SCHEMAS else f"{table.db}.{table.name}"


def _write(node: Node) -> Write | None:
    from sqlglot import exp

    table = node.this.find(exp.Table) if isinstance(node.this, exp.Expression) else None
    if table is None:
        return None
    where = node.args.get("where")
    chosen = {WHERE: where.this} if where else {}
    if isinstance(node, exp.Delete):
        return Write(_name(table), "deleted", (chosen,))
    if isinstance(node, exp.Update):
        pairs = (each for each in node.expressions if isinstance(each, exp.EQ))
        row = {pair.this.name: pair.expression for pair in pairs}
        return Write(_name(table), "updated", (row | chosen,))
    columns = [each.name for each in node.this.expressions]
    listed = node.expression.find(exp.Values) if node.expression else None
    rows = []
    for each in listed.expressions if listed else ():
        names = columns or [f"column {at}" for at in range(1, len(each.expressions) + 1)]
        rows.append(dict(zip(names, each.expressions, strict=False)))
    return Write(_name(table), "inserted", tuple(rows))


def _value(node: Node, parameters: Any) -> Any:
    """A parameter or a literal as JSON, and any other expression as SQL."""
    from sqlglot import exp

    while isinstance(node, (exp.Cast, exp.Paren)):
        node = node.this
    if isinstance(node, exp.Placeholder):
        return _parameter(node.name, parameters)
    if isinstance(node, exp.Null):
        return None
    if isinstance(node, exp.Boolean):
        return bool(node.this)
    if node.is_string:
        return node.name
    if node.is_number and re.fullmatch(r"-?\d{1,30}(\.\d+)?", node.sql()):
        return float(node.sql()) if "." in node.sql() else int(node.sql())
    filled = node.copy()
    for each in list(filled.walk()):
        if isinstance(each, exp.Placeholder):
            value = _parameter(each.name, parameters)
            each.replace(exp.convert(str(value) if isinstance(value, (list, dict)) else value))
        elif isinstance(each, exp.Column):
            each.set("table", None)
        elif isinstance(each, exp.Identifier):
            each.set("quoted", False)
    return filled.sql(comments=False)


def _parameter(name: str, parameters: Any) -> Any:
    if isinstance(parameters, Mapping):
        return parameters.get(name.removeprefix("n_"), "?")
    position = int(name[1:]) if name[1:].isdigit() else None
    if isinstance(parameters, Sequence) and position is not None and position < len(parameters):
        return parameters[position]
    return "?"
