"""What the source of the modules imported before the ledger says about a file's name.

This is evidence for a guess. A name that boot-time code hands to a call was probably read then.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from ...system import disk

_QUOTED = re.compile(rb"""["']([^"'\s]{1,200})(?=["'])""")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)

SCANS = frozenset(
    {"glob", "iglob", "rglob", "listdir", "scandir", "iterdir", "walk", "iter_modules"}
    | {"walk_packages", "scan", "discover", "autodiscover"}
)
WRITES = frozenset({"write", "write_text", "write_bytes", "dump", "touch", "FileHandler"})
_SPELLING = frozenset(
    {"Path", "PurePath", "join", "joinpath", "dirname", "abspath", "realpath", "resolve", "str"}
    | {"absolute", "with_name", "with_suffix", "getcwd", "cwd", "get", "getenv", "route"}
)


class _Unit(NamedTuple):
    """One top-level statement, or one function without the functions inside it."""

    binds: frozenset[str]
    words: frozenset[str]
    names: frozenset[str]
    calls: frozenset[str]
    is_function: bool
    ran: bool


class Mentions:
    """`reached` has the line that each half-imported module is at; `running`, the live calls."""

    def __init__(
        self, paths: Collection[str], reached: Mapping[str, int], running: Collection[str]
    ) -> None:
        self._paths, self._reached, self._running = paths, reached, running
        self._texts: dict[str, bytes] = {}
        self._units: dict[str, list[_Unit]] = {}
        self._calls: dict[str, frozenset[str]] = {}
        quoted = {found for path in paths for found in _QUOTED.findall(self._text(path))}
        self._quoted = b"/" + b"/".join(quoted) + b"/"
        self._paths_quoted = [text for text in quoted if b"/" in text and b"." in text[-6:]]

    def forget_sources(self) -> None:
        self._texts.clear()
        self._units.clear()

    def words(self) -> set[str]:
        """Every part of every quoted path."""
        return set(self._quoted.decode(errors="replace").split("/"))

    def paths(self) -> list[str]:
        """The quoted strings that look like a path to a file."""
        return [text.decode(errors="replace") for text in self._paths_quoted if b"\0" not in text]

    def quote(self, word: str) -> bool:
        return f"/{word}/".encode(errors="replace") in self._quoted

    def contain(self, *words: str) -> bool:
        either = re.compile(rf"\b(?:{'|'.join(map(re.escape, words))})\b".encode(errors="replace"))
        raw = [word.encode(errors="replace") for word in words]
        texts = (self._text(path) for path in self._paths)
        return any(any(word in text for word in raw) and either.search(text) for text in texts)

    def beside(self, word: str, functions: Collection[str]) -> bool:
        """Whether one module has both the word and a call of one of the functions. It is quick."""
        if not self.quote(word):
            return False
        texts = (t for t in map(self._text, self._paths) if word.encode(errors="replace") in t)
        return any(f"{name}(".encode() in text for text in texts for name in functions)

    def match(self, pattern: re.Pattern[bytes]) -> bool:
        return any(pattern.search(self._text(path)) for path in self._paths)

    def of_modules_with(self, word: str) -> Mentions:
        """Quicker to trace, since a name is not followed into the modules that import it."""
        raw = word.encode(errors="replace")
        paths = [path for path in self._paths if raw in self._text(path)]
        return Mentions(paths, self._reached, self._running)

    def calls_at_boot(self, word: str) -> frozenset[str]:
        """The functions that boot-time code called with this name, through variables or not."""
        if word not in self._calls:
            self._calls[word] = self._trace(word) if self.quote(word) else frozenset()
        return self._calls[word]

    def _trace(self, word: str) -> frozenset[str]:
        variables: set[str] = set()
        functions: dict[str, frozenset[str]] = {}
        found: set[str] = set()
        for _ in range(4):
            known = [name.encode(errors="replace") for name in (word, *variables, *functions)]
            paths = [path for path in self._paths if any(n in self._text(path) for n in known)]
            for unit in (unit for path in paths for unit in self._parse(path)):
                called = [functions[name] for name in unit.calls if name in functions]
                if not (word in unit.words or called or unit.names & variables):
                    continue
                calls = unit.calls.union(*called) - _SPELLING
                if unit.ran:
                    found |= calls
                if unit.is_function:
                    functions.update(dict.fromkeys(unit.binds, calls))
                elif not calls:
                    variables |= unit.binds
            if len(known) == 1 + len(variables) + len(functions):
                break
        return frozenset(found)

    def _text(self, path: str) -> bytes:
        if path not in self._texts:
            self._texts[path] = disk.read(path) or b""
        return self._texts[path]

    def _parse(self, path: str) -> list[_Unit]:
        if path not in self._units:
            try:
                body = ast.parse(self._text(path)).body
            except (SyntaxError, ValueError):
                body = []
            self._units[path] = list(self._split(body, self._reached.get(path), ""))
        return self._units[path]

    def _split(self, body: list[ast.stmt], reached: int | None, owner: str) -> Iterator[_Unit]:
        for statement in body:
            if isinstance(statement, ast.ClassDef):
                yield from self._split(statement.body, reached, statement.name)
                continue
            if not isinstance(statement, _FUNCTIONS):
                yield _unit(statement, None, ran=reached is None or statement.lineno <= reached)
            for node in ast.walk(statement):
                if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
                    name = owner if node.name in ("__init__", "__post_init__") else node.name
                    yield _unit(node, name, ran=node.name in self._running)


def _unit(top: ast.AST, function: str | None, *, ran: bool) -> _Unit:
    binds, words, names, calls = set[str](), set[str](), set[str](), set[str]()
    todo = [top]
    while todo:
        node = todo.pop()
        todo.extend(n for n in ast.iter_child_nodes(node) if not isinstance(n, _FUNCTIONS))
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            words.update(node.value.split("/"))
        elif isinstance(node, ast.JoinedStr):
            words.update(ast.unparse(node)[2:-1].split("/"))
        elif isinstance(node, ast.Name):
            (binds if isinstance(node.ctx, ast.Store) else names).add(node.id)
        elif isinstance(node, ast.Attribute):
            names.add(node.attr)
        elif isinstance(node, ast.Call):
            calls.add(getattr(node.func, "id", None) or getattr(node.func, "attr", ""))
    bound = frozenset(binds if function is None else {function})
    return _Unit(bound, frozenset(words), frozenset(names), frozenset(calls), bool(function), ran)
