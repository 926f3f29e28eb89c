"""Finds the marks that show a changed declaration or file being used.

A declaration gets a mark on each expression that may read it. The server has the last word on
whether one did: see `runtime/canary/reads.py`. A file gets a mark that fires when it is opened.
"""

from __future__ import annotations

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from ..protocol import FILE, INSTANCE, SETTING, Anchor, Mark
from ..system import catalogs, disk, names
from .astdiff.markers import bound_name
from .astdiff.skippable import local_names
from .astdiff.source import FUNCTIONS, mark, parse, statements
from .listing import project_files
from .place import Place, PlaceKind, Use

# How often a name is followed through other modules that import it and hand it on.
_HOPS = 3
# Each file with a mark is compiled again in the server, so a name that is used everywhere is cut.
_FILE_LIMIT = 40
_READS_VARIABLES = rb"os\.environ|import environ|getenv|dotenv|decouple|\.env\b|BaseSettings"
_CONFIG_KEY = re.compile(r"(?:\w+\.)*config\['(\w+)'\]")


class Uses:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: dict[tuple[str, bool], Place] = {}
        # The declarations of a large change are mostly looked for in the same files.
        self._reads_in, self._is_imported = (
            cache(self._find_reads_in),
            cache(self._find_if_imported),
        )
        self._called_at_boot: dict[str, set[str]] = {}  # by the module's path

    def added_to(self, place: Place) -> Place:
        """The place, with what would show that it was used."""
        key = place.key, place.is_unversioned
        if key not in self._known:
            self._known[key] = self._completed(place)
        return self._known[key]

    def _completed(self, place: Place) -> Place:
        if place.is_unversioned and not place.is_used_by_loading:
            return replace(place, uses=_opens(place), neighbours=self._neighbours(place))
        if place.kind is PlaceKind.FUNCTION:
            return replace(place, is_called_at_boot=self._is_called_at_boot(place))
        if place.use is Use.GONE:
            return replace(place, is_used_by_loading=not self._is_referred_to(place))
        if place.use is Use.CALL and place.entry:
            return replace(place, uses=frozenset([place.entry]))
        if place.use is Use.READ and (reads := self._reads(place)):
            return replace(place, uses=frozenset(reads))
        if place.kind is PlaceKind.DECLARATION and not (place.entry or place.removed):
            return replace(place, neighbours=frozenset(self._reads_of_its_names(place)))
        if place.kind is PlaceKind.FILE:
            return replace(place, uses=_opens(place), neighbours=self._neighbours(place))
        return place

    @cached_property
    def _files(self) -> list[str]:
        return [path for path in project_files(self._root) if not names.is_aside(path)]

    @cached_property
    def _sources(self) -> dict[str, bytes]:
        paths = filter(names.is_python, self._files)
        return {path: disk.read(str(self._root / path)) or b"" for path in paths}

    @cached_property
    def _templates(self) -> list[bytes]:
        paths = filter(names.may_be_template, self._files)
        return [disk.read(str(self._root / path)) or b"" for path in paths]

    def _mentioning(self, pattern: bytes) -> Iterator[tuple[str, ast.Module]]:
        for path, content in self._sources.items():
            if re.search(pattern, content) and (source := parse(content)):
                yield path, source.tree

    def _having(self, *words: str) -> Iterator[tuple[str, ast.Module]]:
        """The modules that have one of the words, perhaps as a part of another."""
        spellings = [word.encode(errors="replace") for word in words]
        for path, content in self._sources.items():
            if any(each in content for each in spellings) and (source := parse(content)):
                yield path, source.tree

    def _is_called_at_boot(self, place: Place) -> bool:
        """Whether its own module calls it, or decorates with it, outside any function."""
        if place.path not in self._called_at_boot:
            source = parse(disk.read(str(self._root / place.path)) or b"")
            self._called_at_boot[place.path] = _called_at_boot(source.tree) if source else set()
        return place.name in self._called_at_boot[place.path]

    # Declarations

    def _reads(self, place: Place) -> list[Mark]:
        found = list(self._entries_of_methods(place))
        if place.members and place.name.isidentifier():
            # What names a new class would not import without it, so it can never be needed.
            found.append(_read_elsewhere(place, INSTANCE, place.name))
        for each in (place, *place.members):
            if key := _CONFIG_KEY.fullmatch(each.name):
                found.append(_read_elsewhere(each, SETTING, f"config.{key[1]}"))
            elif all(part.isidentifier() for part in each.name.split(".")):
                found += self._reads_of(each)
        paths = sorted({each.path for each in found}, key=lambda path: (path != place.path, path))
        return [each for each in found if each.path in paths[:_FILE_LIMIT]]

    def _reads_of_its_names(self, place: Place) -> Iterator[Mark]:
        """They may get another value than it gives, as in `A, B = 1, 2` or under an `if`."""
        for name in sorted(place.names):
            if re.search(rf"(^|[ (]){re.escape(name)}($|[,)])", place.name):
                yield from self._reads(replace(place, name=name, members=()))

    def _entries_of_methods(self, place: Place) -> Iterator[Mark]:
        """If it is a class, which is in use when one of its methods runs."""
        source = parse(self._sources.get(place.path, b""))
        for _, _, node in statements(source.tree) if source else ():
            is_namesake = isinstance(node, ast.ClassDef) and node.name == place.name.split(".")[-1]
            if isinstance(node, ast.ClassDef) and is_namesake and node.lineno in place.lines:
                methods = (each for each in node.body if isinstance(each, FUNCTIONS))
                yield from (mark(place.path, each, Anchor.START, "body") for each in methods)

    def _reads_of(self, place: Place) -> Iterator[Mark]:
        *classes, name = place.name.split(".")
        declared = f"{place.path}:{place.name}"
        if name.isupper() and len(classes) <= 1:
            yield _read_elsewhere(place, SETTING, place.name)
        holders = {} if classes else self._holders(place.path, name)
        for path in self._sources:
            found = []
            if name.encode() in self._sources[path]:
                found += self._reads_in(path, "")[f".{name}"]
            if path in holders:
                found += self._reads_in(path, holders[path])[holders[path]]
            for node, in_function in found:
                if in_function or not self._is_imported(path):
                    yield mark(path, node, Anchor.READ, declared)

    def _find_reads_in(self, path: str, hidden: str) -> dict[str, list[tuple[ast.AST, bool]]]:
        """As `_expressions`, by the `name` or the `.attribute` that each reads."""
        found: dict[str, list[tuple[ast.AST, bool]]] = defaultdict(list)
        source = parse(self._sources[path])
        for node, in_function in _expressions(source.tree, hidden) if source else ():
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                found[node.id].append((node, in_function))
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
                found[f".{node.attr}"].append((node, in_function))
        return found

    def _holders(self, path: str, name: str) -> dict[str, str]:
        """The modules that have this name of the module at `path`, each with its name for it."""
        holders = {path: name}
        importers = list(self._having(name, "import *"))
        for _ in range(_HOPS):
            for importer, tree in importers:
                for node in _imports(tree):
                    if not isinstance(node, ast.ImportFrom):
                        continue
                    given = [n for p, n in holders.items() if _leads_to(importer, node, p)]
                    for alias in node.names if given else ():
                        if alias.name in (given[0], "*"):
                            holders.setdefault(importer, alias.asname or given[0])
        return holders

    def _find_if_imported(self, path: str) -> bool:
        """False for a script, whose top level is work and not loading."""
        stem = re.escape(names.base(_module_of(path))).encode(errors="replace")
        pattern = rb"(?m)^\s*(from|import) .*\b%s\b" % stem
        return any(re.search(pattern, content) for content in self._sources.values())

    def _is_referred_to(self, gone: Place) -> bool:
        """Whether anything still names a removed function, class, import or file."""
        if gone.kind is PlaceKind.FILE:
            return self._is_file_referred_to(gone.path)
        name = gone.name.partition(".")[0]
        if any(names.base(_module_of(path)) == gone.name.split(".")[-1] for path in self._sources):
            return True  # importing one of the project's modules may register something
        return any(_refers_to(path, tree, gone.path, name) for path, tree in self._having(name))

    def _is_file_referred_to(self, gone: str) -> bool:
        word = names.base(_module_of(gone))
        pattern = rf"(?<![\w-]){re.escape(word)}(?![\w-])".encode(errors="replace")
        texts = [*self._templates, *(() if names.is_python(gone) else self._sources.values())]
        if any(word.encode(errors="replace") in t and re.search(pattern, t) for t in texts):
            return True
        for path, tree in self._having(word) if names.is_python(gone) else ():
            if any(_imports_module(path, node, gone) for node in _imports(tree)):
                return True
            if any(f".{word}." in f".{text}." for text in _dotted_strings(tree)):
                return True
        return False

    # Files

    def _neighbours(self, place: Place) -> frozenset[Mark]:
        """The functions of the modules that name the file, and the reads of their variables."""
        if place.kind is PlaceKind.TEMPLATE or names.suffix(place.path) in names.ASSET_SUFFIXES:
            return frozenset()
        name = names.base(_module_of(place.path))
        if place.is_unversioned:  # what is built from it has another suffix
            name = posixpath.splitext(name)[0]
        pattern = re.escape(name).encode(errors="replace")
        if names.holds_variables(place.path):
            pattern = _READS_VARIABLES
        found: list[Mark] = []
        for path, tree in list(self._mentioning(pattern))[:_FILE_LIMIT]:
            for node in ast.walk(tree):
                if isinstance(node, ast.Lambda):
                    found.append(mark(path, node.body, Anchor.AROUND))
                elif isinstance(node, FUNCTIONS):
                    found.append(mark(path, node, Anchor.START, "body"))
            for name, line in _variables(tree):
                variable = replace(place, path=path, name=name, line=line)
                found += self._reads_of(variable)
        paths = list(dict.fromkeys(each.path for each in found))[:_FILE_LIMIT]
        return frozenset(each for each in found if each.path in paths)


def _called_at_boot(tree: ast.Module) -> set[str]:
    """The names that a module calls, or decorates with, outside any function."""
    callees: list[ast.expr] = []
    for node, in_function in _expressions(tree):
        if in_function:
            continue
        if isinstance(node, ast.Call):
            callees.append(node.func)
        callees += getattr(node, "decorator_list", ())
    return {callee.id for callee in callees if isinstance(callee, ast.Name)}


def _opens(place: Place) -> frozenset[Mark]:
    paths = [place.path, *place.products]
    if place.path.endswith(".po"):
        paths.append(catalogs.compiled_from(place.path))
    opened = (Mark(path, FILE, (1, 0, 1, 0), Anchor.READ) for path in paths)
    return frozenset(() if place.removed or names.is_python(place.path) else opened)


def _read_elsewhere(place: Place, node: str, name: str) -> Mark:
    span = (place.line, 0, place.line, 0)
    return Mark(place.path, node, span, Anchor.READ, f"{place.path}:{name}")


def _expressions(tree: ast.Module, hidden: str = "") -> Iterator[tuple[ast.AST, bool]]:
    """Each node that can be evaluated, with whether it is in a function.

    The name `hidden` is left out of the functions that have a variable of their own by that name.
    """
    pending: list[tuple[ast.AST, bool, bool]] = [(tree, False, False)]
    while pending:
        node, in_function, is_hidden = pending.pop()
        if not (is_hidden and isinstance(node, ast.Name) and node.id == hidden):
            yield node, in_function
        is_function = isinstance(node, (*FUNCTIONS, ast.Lambda))
        hides = is_function and bool(hidden) and hidden in local_names(node)
        for field, value in ast.iter_fields(node):
            if field in ("annotation", "returns", "pattern", "type_params"):
                continue
            is_body = is_function and field == "body"
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    state = in_function or is_body, is_hidden or (is_body and hides)
                    pending.append((child, *state))


def _variables(tree: ast.Module) -> Iterator[tuple[str, int]]:
    """The names that the module and its classes assign to, each with its line."""
    owners: list[ast.Module | ast.ClassDef] = [tree]
    owners += [node for node in tree.body if isinstance(node, ast.ClassDef)]
    for owner in owners:
        prefix = f"{owner.name}." if isinstance(owner, ast.ClassDef) else ""
        for node in owner.body:
            match node:
                case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(ast.Name(id=name)):
                    yield prefix + name, node.lineno


def _imports(tree: ast.Module) -> Iterator[ast.Import | ast.ImportFrom]:
    for _, _, node in statements(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            yield node


def _dotted_strings(tree: ast.Module) -> Iterator[str]:
    """Such as `"shop.views.home"`, by which a framework imports something."""
    for node in ast.walk(tree):
        text = node.value if isinstance(node, ast.Constant) else None
        if isinstance(text, str) and re.fullmatch(r"\w+([.:]\w+)*", text):
            yield text.replace(":", ".")


def _module_of(path: str) -> str:
    """The path without `.py` or `/__init__.py`."""
    return path.removesuffix(".py").removesuffix("/__init__")


def _leads_to(importer: str, node: ast.ImportFrom, path: str, member: str = "") -> bool:
    """Whether the statement imports from the module at `path`, or its `member` is that module."""
    parts = [*filter(None, (node.module or "").split(".")), *filter(None, [member])]
    if not node.level:
        return f"/{_module_of(path)}".endswith("/" + "/".join(parts))
    folder = posixpath.join(posixpath.dirname(importer), *[".."] * (node.level - 1))
    return posixpath.normpath(posixpath.join(folder, *parts)) == _module_of(path)


def _imports_module(importer: str, node: ast.Import | ast.ImportFrom, path: str) -> bool:
    if isinstance(node, ast.Import):
        endings = ("/" + alias.name.replace(".", "/") for alias in node.names)
        return f"/{_module_of(path)}".endswith(tuple(endings))
    members = ("", *(alias.name for alias in node.names))
    return any(_leads_to(importer, node, path, member) for member in members)


def _refers_to(path: str, tree: ast.Module, home: str, name: str) -> bool:
    """Whether the module at `path` names something that the module at `home` no longer has."""
    imports = list(_imports(tree))
    if any(bound_name(alias) == name for node in imports for alias in node.names):
        taken = (n for n in imports if isinstance(n, ast.ImportFrom) and _leads_to(path, n, home))
        if any(alias.name == name for node in taken for alias in node.names):
            return True
    elif path == home or any(alias.name == "*" for node in imports for alias in node.names):
        if any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(tree)):
            return True
    if any(_imports_module(path, node, home) for node in imports):
        if any(isinstance(node, ast.Attribute) and node.attr == name for node in ast.walk(tree)):
            return True
    module = names.base(_module_of(home))
    return any(text == name or text.endswith(f"{module}.{name}") for text in _dotted_strings(tree))
