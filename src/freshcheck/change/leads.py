"""Which functions and classes lead to a place, judged by the names in the source.

It only decides what is tried first. Whether a request reached the place is for canaries to say.
"""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from ..system import disk, names
from .astdiff.source import FUNCTIONS, parse
from .listing import project_files
from .place import Place, PlaceKind

#: A function or a class: its file and its name. With no file, it is the name of a template.
Handler = tuple[str, str]

_HOPS = 4
# A name that is in more files than this says nothing about where to look.
_COMMON = 25
_TEMPLATES = (".html", ".htm", ".jinja", ".jinja2", ".j2", ".txt", ".xml", ".json", ".svg")
_LARGEST = 500_000
_WORD = re.compile(rb"\w+")
_CODE = re.compile(rb"\{[{%][^}]*\}")


class _Name(NamedTuple):
    """A name to follow. `home` is the Python file that defines it, and is empty for a template."""

    text: str
    home: str = ""
    is_global: bool = False  # it is defined at the top of its module, so others have to import it


class _Mention(NamedTuple):
    owners: tuple[str, ...]  # the definitions that it stands in, the outermost first
    of: str | None  # what it is an attribute of: empty if that has no name, None for a bare name


class Leads:
    """An index of the names that the project's code and templates mention, built as needed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._indexes: dict[str, dict[str, set[_Mention]]] = {}
        # The places of a large change mostly lead through the same names and files.
        self._users = cache(self._find_users)
        self._templates_with = cache(self._find_templates_with)
        self._definitions_in = cache(self._find_definitions_in)

    def to(self, place: Place) -> dict[Handler, int]:
        """The functions and classes that lead to the place, each with how many calls away."""
        if not names.is_python(place.path):
            # A page that links to a script does not serve it, and most pages do link to it.
            first = 2 if names.suffix(place.path) in names.ASSET_SUFFIXES else 1
            return self._followed({}, {first: self._with_includers([place.path])}, _HOPS)
        own = tuple(part for part in place.name.split(".") if part.isidentifier())
        wanted: dict[int, set[_Name]] = {1: {_Name(name, place.path) for name in place.names}}
        self._want(wanted, place.path, own, 1)
        if own and place.kind is not PlaceKind.FUNCTION:  # any use of a class may read its fields
            wanted[1].add(_Name(own[0], place.path, is_global=True))
        return self._followed({(place.path, name): 0 for name in own}, wanted, _HOPS)

    def linking_to(self, route_name: str) -> dict[Handler, int]:
        """Those that render a template which names the route, as a form's action does."""
        return self.rendering(rb"""["':.]%s["']""" % re.escape(route_name.encode()))

    def rendering(self, pattern: bytes) -> dict[Handler, int]:
        """Those that render a template which matches the pattern."""
        paths = [path for path, content in self._templates.items() if re.search(pattern, content)]
        return self._followed({}, {1: self._with_includers(paths)}, 1)

    def _followed(
        self, found: dict[Handler, int], wanted: dict[int, set[_Name]], hops: int
    ) -> dict[Handler, int]:
        """`wanted` has the names to follow, by the distance of those that mention them."""
        followed: set[_Name] = set()
        for hop in range(1, hops + 1):
            fresh = wanted.get(hop, set()) - followed
            fresh |= self._with_includers(self._templates_using(fresh)) - followed
            followed |= fresh
            for template in (each for each in fresh if not each.home):
                found.setdefault(("", template.text), hop)
            for path, owners in sorted({user for each in fresh for user in self._users(each)}):
                for name in owners:
                    found.setdefault((path, name), hop)
                self._want(wanted, path, owners, hop + 1)
        return found

    def _want(
        self, wanted: dict[int, set[_Name]], path: str, owners: tuple[str, ...], hop: int
    ) -> None:
        """To name a class is not yet to call its method, so the class is followed later.

        It comes sooner if no other file calls that method, since then a framework does.
        """
        if not owners:
            return
        innermost = _Name(owners[-1], path, is_global=len(owners) == 1)
        wanted.setdefault(hop, set()).add(innermost)
        if innermost.is_global:
            return
        is_called = any(user != path for user, _ in self._users(innermost))
        delay = 3 if is_called or self._templates_using({innermost}) else 1
        delay = 0 if innermost.text.startswith("__") else delay
        for depth, name in enumerate(owners[:-1]):
            wanted.setdefault(hop + delay, set()).add(_Name(name, path, is_global=not depth))

    def _templates_using(self, wanted: set[_Name]) -> list[str]:
        """Those that have one of these functions as an attribute, a tag, a filter or a call."""
        return sorted({path for name in wanted if name.home for path in self._templates_with(name)})

    def _find_templates_with(self, name: _Name) -> list[str]:
        """Empty for a name that too many have."""
        word = name.text.encode()
        text = re.escape(word)
        use = rb"(\{%%-?\s*|\|\s*)%s\b|\b%s\(" % (text, text)
        pattern = use if name.is_global else rb"\.%s\b" % text
        templates = self._template_code.items()
        paths = [path for path, code in templates if word in code and re.search(pattern, code)]
        return paths if len(paths) < _COMMON else []

    def first_match(self, pattern: bytes) -> str:
        """The first group of the pattern's first match in the project's Python, if it has one."""
        matches = (re.search(pattern, content) for content in self._python.values())
        return next((match[1].decode() for match in matches if match), "")

    def constant(self, name: str) -> ast.expr | None:
        """What the project assigns to this name, or the first item if that is a tuple."""
        for path in (path for path, words in self._words.items() if name.encode() in words):
            if found := re.search(rb"(?m)^\s*%s\b[^=\n]*=(.*)" % name.encode(), self._python[path]):
                with contextlib.suppress(SyntaxError, ValueError):
                    value = ast.parse(found[1].strip(), mode="eval").body
                    return value.elts[0] if isinstance(value, ast.Tuple) and value.elts else value
        return None

    def definitions(self, handler: Handler) -> list[ast.AST]:
        """All of that name in its file, since decorators tend to call theirs `wrapper`."""
        path, name = handler
        return list(self._definitions_in(path).get(name, ()))

    def _find_definitions_in(self, path: str) -> dict[str, list[ast.AST]]:
        found: dict[str, list[ast.AST]] = {}
        if source := parse(self._python.get(path, b"")):
            for node in ast.walk(source.tree):
                if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
                    found.setdefault(node.name, []).append(node)
        return found

    def classes(self, name: str) -> list[ast.AST]:
        """The project's classes of this name."""
        header = re.compile(rb"class %s\b" % re.escape(name.encode()))
        paths = (path for path, words in self._words.items() if name.encode() in words)
        paths = (path for path in paths if header.search(self._python[path]))
        return [each for path in paths for each in self.definitions((path, name))]

    def _with_includers(self, paths: list[str]) -> set[_Name]:
        """The names by which code may ask for these files, or for a template that uses one."""
        for each in paths:
            spellings = [name.encode() for name in _spellings(each)]
            for other, content in self._templates.items() if len(paths) < _COMMON else ():
                is_named = spellings[0] in content and any(
                    quote + name in content for name in spellings for quote in (b'"', b"'")
                )
                if is_named and other not in paths:
                    paths.append(other)
        return {_Name(name) for each in paths for name in _spellings(each)}

    def _find_users(self, name: _Name) -> list[tuple[str, tuple[str, ...]]]:
        """The file of each mention, and the definitions that it stands in."""
        text = name.text.encode()
        word = max(_WORD.findall(text.rpartition(b".")[0] or text), default=b"")
        files = [p for p, words in self._words.items() if word in words and text in self._python[p]]
        modules = self._exporting(name) if name.is_global else set()
        if modules:
            files = [p for p in files if p == name.home or not modules.isdisjoint(self._words[p])]
        if name.text.startswith("__") or len(files) > _COMMON:
            # However common a name is elsewhere, in its own file it means this definition.
            files = [path for path in files if path == name.home]
        found = []
        for path in files:
            for mention in self._index(path).get(name.text, ()):
                if name.is_global:
                    is_meant = mention.of is None or mention.of.encode() in modules
                else:  # another file's class has a method of its own, or it names the base class
                    is_meant = path == name.home or mention.of not in ("self", "cls")
                if is_meant:
                    found.append((path, mention.owners))
        return found

    def _exporting(self, name: _Name) -> set[bytes]:
        """The last names of the modules from which it can be imported."""
        modules = {_module(name.home)}
        for path, words in self._words.items():
            is_named = name.text.encode() in words or b"import *" in self._python[path]
            if is_named and _module(name.home) in words:
                modules.add(_module(path))
        return modules

    def _index(self, path: str) -> dict[str, set[_Mention]]:
        """For each name or string in the file, where it stands."""
        if path not in self._indexes:
            index = self._indexes[path] = {}
            source = parse(self._python.get(path, b""))
            for name, mention in _mentions(source.tree) if source else ():
                index.setdefault(name, set()).add(mention)
        return self._indexes[path]

    @cached_property
    def _files(self) -> list[str]:
        return [path for path in project_files(self._root) if not names.is_test(path)]

    @cached_property
    def _python(self) -> dict[str, bytes]:
        paths = (p for p in self._files if names.is_python(p) and "/migrations/" not in p)
        return {path: disk.read(str(self._root / path)) or b"" for path in paths}

    @cached_property
    def _words(self) -> dict[str, set[bytes]]:
        return {path: set(_WORD.findall(content)) for path, content in self._python.items()}

    @cached_property
    def _templates(self) -> dict[str, bytes]:
        paths = (p for p in self._files if p.endswith(_TEMPLATES) and "template" in p)
        contents = ((path, disk.read(str(self._root / path)) or b"") for path in paths)
        return {path: content for path, content in contents if len(content) < _LARGEST}

    @cached_property
    def _template_code(self) -> dict[str, bytes]:
        """Each template's tags and expressions, without the text between them."""
        return {path: b"".join(_CODE.findall(text)) for path, text in self._templates.items()}


def _module(path: str) -> bytes:
    return names.base(path.removesuffix("/__init__.py")).partition(".")[0].encode()


def _spellings(path: str) -> list[str]:
    """From the bare file name up to the whole path.

    A loader with prefixes finds `admin/templates/a.html` as `admin/a.html`.
    """
    ways = (path.split("/"), path.replace("/templates/", "/").split("/"))
    found = ("/".join(parts[-length:]) for parts in ways for length in range(1, len(parts) + 1))
    return list(dict.fromkeys(found))


def _mentions(node: ast.AST) -> Iterator[tuple[str, _Mention]]:
    pending: list[tuple[ast.AST, tuple[str, ...]]] = [(node, ())]
    imports = (each for each in ast.walk(node) if isinstance(each, ast.alias))
    renamed = {each.asname: each.name.rpartition(".")[2] for each in imports}
    while pending:
        node, owners = pending.pop()
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                owners = (*owners, node.name)
            case ast.Assign(targets=[ast.Name(id=name)]) if not owners:
                owners = (name,)
            case ast.Attribute(value=ast.Name(id=of) | ast.Attribute(attr=of), attr=name):
                yield name, _Mention(owners, renamed.get(of, of))
            case ast.Name(id=name, ctx=ast.Load()):
                yield renamed.get(name, name), _Mention(owners, None)
            case ast.Attribute(attr=name) | ast.Constant(value=str(name)):
                yield name, _Mention(owners, "")
        pending += [(child, owners) for child in ast.iter_child_nodes(node)]
