"""Canaries in Jinja's templates.

Jinja compiles a template to Python functions. While a probe lasts, each of them runs a twin of its
code, compiled from the same source with a call at each mark. That reaches templates and macros
wherever the app holds them, and never passes through the template cache or the bytecode cache.
"""

from __future__ import annotations

import ast
import contextlib
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from ...protocol import Anchor, When
from . import heap, inspection, instrument, patching
from .templates import MarkedTemplate, MarkedTemplates, Spot

MODULE = "jinja2.environment"

_TEMPLATE = "__jinja_template__"  # among the globals of every function of a template
_NAME = "__freshcheck_"  # with a spot's index, a variable that stands for its canary
_OPENERS = ("block_begin", "variable_begin", "raw_begin")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)

Token = tuple[int, str, str]  # line, type and text


def arm(module: Any, marked: MarkedTemplates, undo: contextlib.ExitStack) -> None:
    """Swap the code of the marked templates, and of those compiled later, until `undo` closes."""
    twins: dict[tuple[Any, str], _Twin | None] = {}

    def swap(function: FunctionType) -> None:
        template = function.__globals__[_TEMPLATE]
        file = marked.find(template.filename)
        if file is None:
            return
        with file.compiling():
            key = template.environment, template.name
            if key not in twins:
                twins[key] = None
                twins[key] = _Twin(template, file)
            if twin := twins[key]:
                twin.swap(function, template)

    original = vars(module.Template)["from_code"].__func__

    def from_code(*args: Any, **kwargs: Any) -> Any:
        template = original(*args, **kwargs)
        for function in (template.root_render_func, *template.blocks.values()):
            if type(function) is FunctionType and _TEMPLATE in function.__globals__:
                swap(function)
        return template

    def restore() -> None:
        for function in _functions() if twins else ():
            inspection.restore(function)

    undo.callback(restore)
    patching.replace(undo, module.Template, "from_code", classmethod(from_code))
    for function in _functions():
        swap(function)


def loaded(module: Any) -> Iterator[str]:
    """The file of each live template."""
    for template in heap.instances(module.Template):
        yield str(vars(template).get("filename"))


def _functions() -> list[FunctionType]:
    """Every live function that Jinja has compiled from a template."""
    functions = heap.instances(FunctionType)
    return [f for f in functions if dict.__contains__(f.__globals__, _TEMPLATE)]


class _Twin:
    """The code of one template in one environment, with and without canaries."""

    def __init__(self, template: Any, file: MarkedTemplate) -> None:
        environment, name, filename = template.environment, template.name, template.filename
        if file.text is None or not _has_plain_syntax(environment, file.text, name, filename):
            raise ValueError("the marks were made for another source")
        self._file = file
        plain = environment.compile(file.text, name, filename, raw=True)
        tree = _marked_template(environment, name, filename, file)
        marked = ast.parse(environment.compile(tree, name, filename, raw=True))
        _take_line_numbers(marked, ast.parse(plain))
        self._top_level = _insert_calls(marked, file.spots)
        pairs = zip(
            instrument.family(compile(plain, filename, "exec", dont_inherit=True)),
            instrument.family(compile(marked, filename, "exec", dont_inherit=True)),
            strict=True,
        )
        self._codes = dict(pairs)
        for original, twin in self._codes.items():
            inspection.register(twin, original, file.inspected)

    def swap(self, function: FunctionType, template: Any) -> None:
        """Raises KeyError if the function is not what the file compiles to."""
        inspection.restore(function)
        inspection.swap(function, self._codes[function.__code__])
        if template._module is not None:  # Jinja runs the top level of an import only once
            self._file.lost |= self._top_level


def _has_plain_syntax(environment: Any, text: str, name: str, filename: str) -> bool:
    """Whether the environment reads the text as the command's own parser did."""
    starts = environment.block_start_string, environment.variable_start_string
    return bool(
        (*starts, environment.comment_start_string) == ("{%", "{{", "{#")
        and not (environment.line_statement_prefix or environment.line_comment_prefix)
        and environment.preprocess(text, name, filename) == text
    )


def _marked_template(environment: Any, name: str, filename: str, file: MarkedTemplate) -> Any:
    """Jinja's syntax tree, with a raw Python name in it for each mark."""
    parsing, nodes = sys.modules["jinja2.parser"], sys.modules["jinja2.nodes"]
    stream_of = sys.modules["jinja2.lexer"].TokenStream
    tokens = _marked_tokens(environment, file)
    stream = stream_of(environment.lexer.wrap(tokens, name, filename), name, filename)
    for extension in environment.iter_extensions():
        stream = stream_of(extension.filter_stream(stream), name, filename)
    parser = parsing.Parser(environment, "", name, filename)
    parser.stream = stream
    tree = parser.parse()

    def raw(node: Any, text: str) -> Any:
        """Make a node one that is written into the Python source as it is."""
        node.__class__, node.name = nodes.InternalName, text
        return node

    plurals: list[tuple[Spot, str]] = []
    for node in list(tree.find_all((nodes.Name, nodes.Call))):
        if isinstance(node, nodes.Name) and node.name.startswith(_NAME):
            spot = file.spots[int(node.name.removeprefix(_NAME))]
            if spot.when is When.SINGULAR or spot.when is When.PLURAL:
                plurals.append((spot, node.name))  # it fires in the call that follows, not here
                raw(node, "None")
            else:
                raw(node, node.name)
        elif plurals and getattr(getattr(node, "node", None), "name", "").endswith("gettext"):
            # The count is the last argument of the call that `{% trans %}` has become.
            count = node.args[-1]
            for spot, text in plurals:
                test = nodes.Operand("eq" if spot.when is When.SINGULAR else "ne", nodes.Const(1))
                fire = nodes.And(nodes.Compare(count, [test]), raw(nodes.Name("", "load"), text))
                node.args[-1] = nodes.Or(fire, node.args[-1])
            plurals.clear()
    return tree.set_environment(environment)


def _marked_tokens(environment: Any, file: MarkedTemplate) -> list[Token]:
    """Jinja's tokens for the file, with those of each canary put in at its spot."""
    text = file.text or ""
    # At one end tag, a new `else` comes after the other canaries.
    in_order = sorted(enumerate(file.spots), key=lambda pair: pair[1].when is When.NO_BRANCH)
    waiting = {index: spot for index, spot in in_order if spot.anchor is not Anchor.START}
    closing: list[int] = []  # where the marked operands end
    tokens: list[Token] = []
    line, end = 1, 0
    for line, kind, value in environment.lexer.tokeniter(text, None):
        start = text.index(value, end)  # the lexer drops nothing but white space
        end = start + len(value)
        for index, spot in list(waiting.items()):
            if not start <= spot.start < end:
                continue
            if spot.anchor is Anchor.AROUND and kind not in ("data", "comment"):
                tokens += [(line, "operator", "("), *_names(line, f"{_NAME}{index}", "or")]
                closing.append(spot.end)
            elif spot.anchor is Anchor.BEFORE and (kind == "data" or kind in _OPENERS):
                tokens += _statement(line, index, spot)
            else:
                continue
            del waiting[index]
        tokens.append((line, kind, value))
        tokens += [(line, "operator", ")")] * closing.count(end if value else -1)
    for index, spot in waiting.items():
        if spot.anchor is Anchor.BEFORE and spot.start >= end:
            tokens += _statement(line, index, spot)
        else:
            file.lost.add(spot.number)
    return tokens


def _statement(line: int, index: int, spot: Spot) -> list[Token]:
    """An empty `if`, which every environment knows and which outputs nothing."""
    tags = [("if", f"{_NAME}{index}"), ("endif",)]
    if spot.when is When.NO_BRANCH:
        tags.insert(0, ("else",))
    begin, end = (line, "block_begin", "{%"), (line, "block_end", "%}")
    return [token for words in tags for token in (begin, *_names(line, *words), end)]


def _names(line: int, *words: str) -> list[Token]:
    return [(line, "name", word) for word in words]


def _take_line_numbers(marked: ast.Module, plain: ast.Module) -> None:
    """Renumber the twin's lines, so that a traceback names the right line of the template."""
    ours, theirs = _line_table(marked), _line_table(plain)
    first_for = dict(reversed(theirs))
    renumbered = {code: first_for[source] for source, code in ours if source in first_for}
    table = [1]
    for line in range(1, (marked.body[-1].end_lineno or 0) + 1):
        table.append(renumbered.get(line, table[-1]))
    for node in ast.walk(marked):
        if line := getattr(node, "lineno", 0):
            position = {"lineno": table[line], "end_lineno": table[line]}
            vars(node).update(position, col_offset=0, end_col_offset=0)


def _line_table(module: ast.Module) -> list[tuple[int, int]]:
    """Pairs of template line and Python line, from the module's last statement, `debug_info`."""
    text = ast.literal_eval(module.body[-1].value)  # type: ignore[attr-defined]
    pairs = (pair.split("=") for pair in text.split("&") if pair)
    return [(int(source), int(code)) for source, code in pairs]


def _insert_calls(module: ast.Module, spots: list[Spot]) -> set[int]:
    """Turn the names into calls. Returns the canaries that lie in no block and in no macro."""
    top_level = set()
    owners: list[str] = []

    def call(spot: Spot, beside: ast.AST) -> ast.Call:
        fire = ast.Call(ast.Name(instrument.FIRE, ast.Load()), [ast.Constant(spot.number)], [])
        return ast.copy_location(fire, beside)

    class Calls(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            if isinstance(node, ast.Name) and node.id.startswith(_NAME):
                spot = spots[int(node.id.removeprefix(_NAME))]
                if owners[0] == "root" and "macro" not in owners:
                    top_level.add(spot.number)
                return call(spot, node)
            if not isinstance(node, _FUNCTIONS):
                return self.generic_visit(node)
            owners.append(node.name)
            self.generic_visit(node)
            owners.pop()
            entries = (call(spot, node) for spot in spots if spot.anchor is Anchor.START)
            node.body[:0] = [ast.copy_location(ast.Expr(each), node) for each in entries]
            return node

    ast.fix_missing_locations(Calls().visit(module))
    return top_level
