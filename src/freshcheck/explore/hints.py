"""What the edit's own source says about the inputs that would reach it."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..change.leads import Handler, Leads
from ..change.place import Place, PlaceKind
from ..system import disk, names

_MOST_LINES = 200  # of one place
_MOST_PAIRS = 12
_NEAR = 2  # calls from a place
_QUOTED = re.compile(r"""["']([\w.@:/ -]{1,40})["']""")


@dataclass(frozen=True)
class Hints:
    #: The name of an input, with a value that a changed function compares it with.
    pairs: tuple[tuple[str, str], ...] = ()
    strings: frozenset[str] = frozenset()  # in the changed lines, such as a new option's value
    #: The changed functions, each with the definitions that lead to it.
    functions: tuple[tuple[ast.AST, Collection[Handler]], ...] = ()

    #: The strings in the conditions that stand between a request and a changed line.
    switches: frozenset[str] = frozenset()

    def assigned_in(self, places: Sequence[Place]) -> frozenset[str]:
        """The attributes that these changed functions set."""
        own = {place.name.rpartition(".")[2] for place in places}
        functions = (each for each, _ in self.functions if getattr(each, "name", "") in own)
        nodes = (node for function in functions for node in ast.walk(function))
        attributes = (node for node in nodes if isinstance(node, ast.Attribute))
        return frozenset(each.attr for each in attributes if isinstance(each.ctx, ast.Store))

    @classmethod
    def of(cls, root: Path, places: Sequence[Place], leads: Leads) -> Hints:
        """The comparisons nearest to a changed line come first."""
        found: list[tuple[int, tuple[str, str]]] = []
        functions = []
        switches: set[str] = set()
        for place in places:
            if place.kind is not PlaceKind.FUNCTION or not names.is_python(place.path):
                continue
            changed = [canary.line for canary in place.canaries] or [place.line]
            callers = leads.to(place)
            for caller, steps in callers.items():
                nearer = {name for (_, name), count in callers.items() if count < steps <= _NEAR}
                for function in leads.definitions(caller) if nearer else ():
                    switches.update(_switches(function, (), nearer))
            for function in leads.definitions((place.path, place.name.rpartition(".")[2])):
                functions.append((function, callers))
                switches.update(_switches(function, set(changed), ()))
                for line, pair in compared_in(function, leads):
                    found.append((min(abs(line - each) for each in changed), pair))
        pairs = dict.fromkeys(pair for _, pair in sorted(found, key=lambda each: each[0]))
        strings = _QUOTED.findall(edited_text(root, places))
        first = tuple(pairs)[:_MOST_PAIRS]
        return cls(first, frozenset(strings), tuple(functions), frozenset(switches))


def _switches(function: ast.AST, lines: Collection[int], names: Collection[str]) -> Iterator[str]:
    """The strings in each `if` whose body has one of these lines or names."""
    for branch in (node for node in ast.walk(function) if isinstance(node, ast.If)):
        for node in (node for statement in branch.body for node in ast.walk(statement)):
            name = getattr(node, "id", "") or getattr(node, "attr", "")
            if name in names or getattr(node, "lineno", 0) in lines:
                constants = (e.value for e in ast.walk(branch.test) if isinstance(e, ast.Constant))
                yield from (each for each in constants if each and isinstance(each, str))
                break


def edited_text(root: Path, places: Sequence[Place]) -> str:
    """The changed lines of these places, and all the lines of a declaration."""
    found = []
    for place in places:
        if place.kind in (PlaceKind.FILE, PlaceKind.MIGRATION) or place.removed:
            continue
        lines = (disk.read(str(root / place.path)) or b"").decode(errors="replace").split("\n")
        spans = [range(c.line, c.end_line + 1) for c in place.canaries if not c.deleted]
        for span in spans if place.runs else [place.lines]:
            found += lines[span.start - 1 : span.stop - 1][:_MOST_LINES]
    return "\n".join(found)


def compared_in(function: ast.AST, leads: Leads) -> Iterator[tuple[int, tuple[str, str]]]:
    """For each comparison with a constant: its line, the name of the other side, and a value."""
    assigned: dict[str, ast.expr] = {}
    for node in ast.walk(function):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.NamedExpr(target=ast.Name(id=name)):
                assigned.setdefault(name, node.value)
    for node in ast.walk(function):
        match node:
            case ast.Compare(left=subject, ops=[operator, *_], comparators=[other, *_]):
                if isinstance(subject, ast.Constant):
                    subject, other = other, subject
                is_an_ordering = isinstance(operator, (ast.Gt, ast.Lt, ast.GtE, ast.LtE))
                values = _values(other, leads, is_an_ordering=is_an_ordering)
            case ast.Match(subject=subject, cases=cases):
                values = [value for case in cases for value in _values(case.pattern, leads)]
            case _:
                continue
        if isinstance(subject, ast.Name):
            name = _name_of(assigned.get(subject.id)) or subject.id
        else:
            name = _name_of(subject) or getattr(subject, "attr", "")
        if name and name != "method":
            yield from ((node.lineno, (name, value)) for value in values)


def _name_of(node: ast.AST | None) -> str:
    """The key in `request.GET.get("sort")` or `int(data["count"])`."""
    for part in ast.walk(node) if node else ():
        match part:
            case ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(value=str(key)), *_]):
                return key
            case ast.Subscript(slice=ast.Constant(value=str(key))):
                return key
    return ""


def _values(node: ast.AST, leads: Leads, *, is_an_ordering: bool = False) -> list[str]:
    parts = node.elts if isinstance(node, (ast.Tuple, ast.List, ast.Set)) else [node]
    if isinstance(node, ast.pattern):
        parts = [each.value for each in ast.walk(node) if isinstance(each, ast.MatchValue)]
    values = []
    for part in parts:
        name = getattr(part, "id", "") or getattr(part, "attr", "")
        literal = leads.constant(name) if name.isupper() else part
        constant = literal.value if isinstance(literal, ast.Constant) else None
        if type(constant) is int and is_an_ordering:
            values += [str(constant + 1), str(constant - 1)]
        elif type(constant) in (str, int) and re.fullmatch(r"[\w.@:/ -]{1,40}", str(constant)):
            values.append(str(constant))
    return values
