"""The inputs that a handler's source asks for: the names that it reads, and values to try."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..change.astdiff.source import FUNCTIONS
from ..change.leads import Leads
from ..protocol import Route
from .hints import Hints, compared_in
from .pages import sample_for

_QUERIES = ("GET", "args", "query_params", "query", "values")
_BODIES = ("POST", "form", "data", "values")
_HEADERS = ("headers", "META")
_FILES = ("FILES", "files")
_A_FILE = "@"
_GUESSED = 3
_PLAIN = re.compile(r"[\w.@-]{1,40}")


@dataclass(frozen=True)
class Inputs:
    query: tuple[str, ...] = ()
    body: tuple[tuple[str, str], ...] = ()  # each field with a value that it is likely to accept
    keys: tuple[str, ...] = ()  # that it looks up in other objects, as in a parsed JSON body
    headers: tuple[str, ...] = ()
    values: tuple[str, ...] = ()  # the constants that it compares something with
    pairs: tuple[tuple[str, str], ...] = ()  # each input with such a constant, the edit's first
    files: tuple[str, ...] = ()  # the fields that take an upload
    tells_writes: bool = False  # it looks at the request's method or body

    @classmethod
    def of(cls, route: Route, leads: Leads, hints: Hints) -> Inputs:
        definitions = [each for handler in route.handlers for each in leads.definitions(handler)]
        pairs = [
            *hints.pairs,
            *(pair for each in definitions for _, pair in compared_in(each, leads)),
        ]
        # A helper may read the request in the handler's stead.
        helpers = [
            f for f, callers in hints.functions if any(each in callers for each in route.handlers)
        ]
        definitions += helpers
        asked = [_asked_in(each) for each in definitions]
        read = [pair for each in asked for pair in each.read]
        query = [name for owner, name in read if owner in _QUERIES]
        query += [name for each in asked for name in each.optional]
        # What the edit compares may have come from the query by way of another object.
        query += [name for name, _ in hints.pairs[:_GUESSED]] if helpers else []
        body = {name: sample_for(name) for owner, name in read if owner in _BODIES}
        for name in dict.fromkeys(name for each in asked for name in each.forms):
            for form in leads.classes(name)[:1]:
                body |= dict(_model_fields(form, leads)) | dict(_fields(form))
        values = [value for each in asked for value in each.compared]
        files = [name for owner, name in read if owner in _FILES]
        files += [name for each in asked for name in each.uploads]
        files += [name for name, sample in body.items() if sample == _A_FILE]
        body = {name: sample for name, sample in body.items() if name not in files}
        headers = [_header(owner, name) for owner, name in read if owner in _HEADERS]
        headers += ["HX-Request" for each in asked if "htmx" in each.attributes]
        return cls(
            _unique(query),
            tuple(body.items()),
            _unique([name for owner, name in read if owner not in (*_QUERIES, *_HEADERS, *_FILES)]),
            _unique(headers),
            _unique([value for value in values if value not in ("GET", "POST", *query, *body)]),
            tuple(dict.fromkeys(pairs)),
            _unique(files),
            any(each.attributes & {"method", "body", *_BODIES, *_FILES} for each in asked),
        )


@dataclass(frozen=True)
class _Asked:
    """What one function or class asks of a request."""

    read: list[tuple[str, str]]
    optional: list[str]
    forms: list[str]
    compared: list[str]
    uploads: list[str]
    attributes: set[str]


@functools.lru_cache(maxsize=4096)  # a changed helper is behind many routes
def _asked_in(definition: ast.AST) -> _Asked:
    nodes = list(ast.walk(definition))
    return _Asked(
        read=[pair for node in nodes for pair in _read_by(node)],
        optional=[name for node in nodes for name in _optional_arguments(node)],
        forms=[name for node in nodes for name in _form_named_by(node)],
        compared=[value for node in nodes for value in _compared(node) if _PLAIN.fullmatch(value)],
        uploads=[name for node in nodes for name in _upload_arguments(node)],
        attributes={node.attr for node in nodes if isinstance(node, ast.Attribute)},
    )


def _unique(names: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _header(owner: str, name: str) -> str:
    if owner == "META":
        return name.removeprefix("HTTP_").replace("_", "-").title()
    return name


def _form_named_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            if name.endswith(("Form", "Serializer", "Schema")):
                yield name


def _fields(form: ast.AST) -> Iterator[tuple[str, str]]:
    """Those that a class declares as Django, REST framework, WTForms and marshmallow do."""
    for node in ast.iter_child_nodes(form):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func=kind)):
                declared_as = ast.unparse(kind).rpartition(".")[2]
                is_a_file = declared_as in ("FileField", "ImageField")
                yield name, _A_FILE if is_a_file else sample_for(name, declared_as=declared_as)


def _model_fields(form: ast.AST, leads: Leads) -> Iterator[tuple[str, str]]:
    """Those that a class takes from a Django model, by the `model` and `fields` of its `Meta`."""
    declared: dict[str, str] = {}
    listed: list[str] = []
    for node in ast.walk(form):
        match node:
            case ast.Assign(targets=[ast.Name(id="model")], value=value):
                models = leads.classes(ast.unparse(value).rpartition(".")[2])
                declared = dict(field for model in models[:1] for field in _fields(model))
            case ast.Assign(
                targets=[ast.Name(id="fields")], value=ast.List(elts=items) | ast.Tuple(elts=items)
            ):
                listed = [str(each.value) for each in items if isinstance(each, ast.Constant)]
    for name in listed or declared:
        if name != "id":
            yield name, declared.get(name) or sample_for(name)


def _read_by(node: ast.AST) -> Iterator[tuple[str, str]]:
    """As in `request.GET.get("q")`, `data["q"]` and `"q" in request.POST`."""
    match node:
        case (
            ast.Call(
                func=ast.Attribute(value=owner, attr="get" | "getlist"),
                args=[ast.Constant(value=str(name)), *_],
            )
            | ast.Subscript(value=owner, slice=ast.Constant(value=str(name)), ctx=ast.Load())
            | ast.Compare(
                left=ast.Constant(value=str(name)),
                ops=[ast.In() | ast.NotIn()],
                comparators=[owner],
            )
        ) if _PLAIN.fullmatch(name):
            yield getattr(owner, "attr", ""), name


def _optional_arguments(node: ast.AST) -> Iterator[str]:
    """FastAPI takes an argument of a plain type from the query."""
    for argument in (*node.args.args, *node.args.kwonlyargs) if isinstance(node, FUNCTIONS) else ():
        written = ast.unparse(argument.annotation) if argument.annotation else ""
        if re.match(r"(\w+\[)?(str|int|bool|float)\b", written):
            yield argument.arg


def _upload_arguments(node: ast.AST) -> Iterator[str]:
    """FastAPI's."""
    if isinstance(node, ast.arg) and node.annotation:
        if "UploadFile" in ast.unparse(node.annotation):
            yield node.arg


def _compared(node: ast.AST) -> Iterator[str]:
    is_ordering = isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.Gt, ast.Lt))
    for part in ast.walk(node) if isinstance(node, (ast.Compare, ast.MatchValue)) else ():
        if isinstance(part, ast.Constant) and type(part.value) is int and is_ordering:
            yield from (str(part.value + 1), str(part.value - 1))
        elif isinstance(part, ast.Constant) and type(part.value) in (str, int):
            yield str(part.value)
