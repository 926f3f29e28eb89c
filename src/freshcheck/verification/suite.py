"""The project's tests as their source shows them: what each one mentions, and which have changed.

Nothing is imported. A test's id is the one that its runner will report, without any parameters.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..change.astdiff.source import FUNCTIONS, parse
from ..change.listing import project_files
from ..change.reading import Change
from ..system import disk, names

#: Stands for the part of a string that is filled in, as in an f-string.
HOLE = "{}"

_FORMAT_FIELD = re.compile(r"\{\w*\}|%[sd]")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Case:
    """One test. It mentions all that its set-up and its helpers in the same file do."""

    id: str
    names: frozenset[str]
    strings: frozenset[str]
    modules: frozenset[str]  # each part of the names that its file imports
    is_changed: bool
    is_in_a_changed_file: bool

    @property
    def path(self) -> str:
        return self.id.partition("::")[0]


def read_cases(root: Path, change: Change) -> list[Case]:
    changed = {file.path for file in change.differences if file.is_test}
    cases: list[Case] = []
    heirs: dict[str, list[str]] = {}
    for path in project_files(root):
        if names.is_python(path) and (names.is_test(path) or path in changed):
            content = disk.read(str(root / path)) or b""
            version = change.old_version(path) if path in changed else None
            cases += cases_in(path, content, (version.content or b"") if version else None)
            for base, heir in _bases_in(content):
                heirs.setdefault(base, []).append(f"{path}::{heir}")
    return _with_inherited(cases, heirs)


def _bases_in(content: bytes) -> Iterator[tuple[str, str]]:
    """The name of each base class, with that of the class which has it."""
    source = parse(content)
    for node in source.tree.body if source else ():
        if isinstance(node, ast.ClassDef):
            for base in node.bases:
                yield ast.unparse(base).rpartition(".")[2], node.name


def _with_inherited(cases: list[Case], heirs: Mapping[str, Sequence[str]]) -> list[Case]:
    """A mixin's tests run under each class that inherits them, which may be in another file."""
    known = {case.id for case in cases}
    for case in cases:  # it grows, for the heirs of heirs
        *owners, name = case.id.split("::")
        for heir in heirs.get(owners[-1], ()) if len(owners) > 1 else ():
            if f"{heir}::{name}" not in known:
                known.add(f"{heir}::{name}")
                cases.append(replace(case, id=f"{heir}::{name}"))
    return cases


def cases_in(path: str, content: bytes, old_content: bytes | None = None) -> Iterator[Case]:
    """`old_content` is None for a file that has not changed."""
    source, old = parse(content), parse(old_content or b"")
    if source is None:
        # Its runner will say what is wrong with it, or else has a newer Python than ours.
        if old_content is not None:
            yield Case(path, frozenset(), frozenset(), frozenset(), True, True)
        return
    old_tests = {name: ast.dump(node) for name, node, _ in _tests(old.tree)} if old else {}
    mentions, modules = _Mentions(source.tree), frozenset(_imported(source.tree))
    for name, node, siblings in _tests(source.tree):
        is_changed = old_content is not None and old_tests.get(name) != ast.dump(node)
        found = mentions.of_test(node, siblings)
        yield Case(f"{path}::{name}", *found, modules, is_changed, old_content is not None)


def _tests(module: ast.Module) -> Iterator[tuple[str, _Function, Sequence[ast.stmt]]]:
    """The name of each, its definition, and the body of its class with that of its bases."""
    bodies: dict[str, list[ast.stmt]] = {}
    for node in module.body:
        if isinstance(node, FUNCTIONS) and _is_a_test(node):
            yield node.name, node, ()
        elif isinstance(node, ast.ClassDef):
            bases = (base.id for base in node.bases if isinstance(base, ast.Name))
            body = [each for base in bases for each in bodies.get(base, ())] + node.body
            bodies[node.name] = body
            yield from _methods(node.name, body)


def _methods(
    owner: str, body: Sequence[ast.stmt]
) -> Iterator[tuple[str, _Function, Sequence[ast.stmt]]]:
    by_name = {node.name: node for node in body if isinstance(node, FUNCTIONS)}
    for node in filter(_is_a_test, by_name.values()):
        yield f"{owner}::{node.name}", node, body
    for inner in body:
        if isinstance(inner, ast.ClassDef):
            yield from _methods(f"{owner}::{inner.name}", inner.body)


def _is_a_test(node: _Function) -> bool:
    return node.name.startswith("test")


def _imported(module: ast.Module) -> Iterator[str]:
    for node in module.body:
        if isinstance(node, ast.ImportFrom):
            yield from (node.module or "").split(".")
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            yield from (part for alias in node.names for part in alias.name.split("."))


class _Mentions:
    def __init__(self, module: ast.Module) -> None:
        self._module = module
        self._known: dict[ast.AST, tuple[set[str], set[str]]] = {}
        self._scopes: dict[int, dict[str, ast.stmt]] = {}

    def of_test(
        self, test: _Function, siblings: Sequence[ast.stmt]
    ) -> tuple[frozenset[str], frozenset[str]]:
        """The names and the strings."""
        defined = self._definitions(siblings)
        pending: list[ast.AST] = [test]
        pending += [node for name, node in defined.items() if name.lower().startswith("setup")]
        found: set[str] = {test.name}
        strings: set[str] = set()
        while pending:
            own_names, own_strings = self._of(pending.pop())
            pending += [defined[name] for name in own_names - found if name in defined]
            found |= own_names
            strings |= own_strings
        return frozenset(found), frozenset(strings)

    def _definitions(self, siblings: Sequence[ast.stmt]) -> dict[str, ast.stmt]:
        """The helpers, fixtures and constants that a test of this class can name."""
        if id(siblings) not in self._scopes:
            defined = self._scopes[id(siblings)] = {}
            for node in (*self._module.body, *siblings):
                if isinstance(node, FUNCTIONS) and not _is_a_test(node):
                    defined[node.name] = node
                elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                    defined[node.targets[0].id] = node
        return self._scopes[id(siblings)]

    def _of(self, definition: ast.AST) -> tuple[set[str], set[str]]:
        if definition not in self._known:
            found, strings = self._known[definition] = set(), set()
            for node in ast.walk(definition):
                match node:
                    case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name):
                        found.add(name)
                    case ast.keyword(arg=str(name)):
                        found.add(name)
                    case ast.Constant(value=str(text)):
                        strings.add(_FORMAT_FIELD.sub(HOLE, text))
                    case ast.JoinedStr(values=parts):
                        texts = (p.value if isinstance(p, ast.Constant) else HOLE for p in parts)
                        strings.add("".join(map(str, texts)))
        return self._known[definition]
