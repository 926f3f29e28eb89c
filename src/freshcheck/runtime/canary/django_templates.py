"""Canaries in Django's templates.

While a probe lasts, `Template.nodelist` gives the probe's request a twin: the same source, parsed
again, with an empty text node at each mark. Other requests, and Django's caches, keep the original.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from ...protocol import Anchor, When
from . import heap, patching, tracing
from .templates import MarkedTemplate, MarkedTemplates, Spot

MODULE = "django.template.base"


def arm(base: Any, marked: MarkedTemplates, undo: contextlib.ExitStack) -> None:
    """Give traced requests the twins, until `undo` closes. `base` is the module `MODULE`."""
    twins: dict[int, tuple[Any, dict[str, Any]]] = {}  # each keeps its template, and so its id

    def parts_of(template: Any) -> dict[str, Any]:
        own: dict[str, Any] = vars(template)
        file = marked.find(getattr(own.get("origin"), "name", ""))
        if file is None or "nodelist" not in own or tracing.active() is None:
            return own
        if id(template) not in twins:
            parts = own
            with file.compiling():
                parts = own | _Twin(base, template, file).parts()
            twins[id(template)] = template, parts
        return twins[id(template)][1]

    def attribute(name: str) -> property:
        def get(template: Any) -> Any:
            try:
                return parts_of(template)[name]
            except KeyError:
                raise AttributeError(name) from None

        return property(get, lambda template, value: vars(template).update({name: value}))

    for name in ("nodelist", "extra_data"):  # the second holds the template's partials
        patching.replace(undo, base.Template, name, attribute(name))


def loaded(base: Any) -> Iterator[str]:
    """The file of each live template."""
    for template in heap.instances(base.Template):
        yield str(getattr(vars(template).get("origin"), "name", ""))


class _Twin:
    """Parses one template again, and puts a canary at each of its marks."""

    def __init__(self, base: Any, template: Any, file: MarkedTemplate) -> None:
        if template.source != file.text:
            raise ValueError("the template is old, or a loader has rewritten it")
        self._base, self._template, self._file = base, template, file
        self._entries = [spot for spot in file.spots if spot.anchor is Anchor.START]
        self._waiting = [spot for spot in file.spots if spot.anchor is not Anchor.START]
        self._tokens = base.DebugLexer(template.source).tokenize()
        engine = template.engine
        self._parser = base.Parser(
            list(self._tokens), engine.template_libraries, engine.template_builtins, template.origin
        )
        # Each tag calls `parse` for its own bodies.
        self._parse_plainly, self._parser.parse = self._parser.parse, self._parse

    def parts(self) -> dict[str, Any]:
        """The template's attributes that the twin has in place of its own."""
        nodelist = self._parser.parse()
        if self._outline(nodelist) != self._outline(vars(self._template)["nodelist"]):
            raise ValueError("the app has a parser of its own")
        self._file.lost |= {spot.number for spot in self._waiting}
        return {"nodelist": nodelist, "extra_data": getattr(self._parser, "extra_data", {})}

    def _outline(self, nodelist: Any) -> list[str]:
        """The text of each of the template's own tags."""
        nodes = nodelist.get_nodes_by_type(self._base.Node)
        return [node.token.contents for node in nodes if node.token and not _is_canary(node)]

    def _next_start(self) -> int:
        upcoming = self._parser.tokens
        return int(upcoming[-1].position[0]) if upcoming else len(self._template.source)

    def _parse(self, parse_until: Any = None) -> Any:
        """Parse one body as Django does, and put canaries between its nodes."""
        nodelist = self._parse_plainly(parse_until)
        nodes, stop = list(nodelist), self._next_start()
        nodelist.clear()
        if not parse_until or {"endblock", "endpartialdef"} & set(parse_until):
            nodelist.extend(map(self._canary, self._entries))
        for node, after in zip(nodes, [*nodes[1:], None], strict=False):
            start, end = node.token.position
            nodelist.extend(map(self._canary, self._take(start, end, When.ALWAYS)))
            nodelist.append(node)
            self._mark_inside(node, after.token.position[0] if after else stop)
        nodelist.extend(map(self._canary, self._take(stop, stop + 1, When.ALWAYS)))
        return nodelist

    def _take(self, start: int, end: int, when: When, anchor: Anchor = Anchor.BEFORE) -> list[Spot]:
        """Remove from the waiting spots those in this range, and return them."""
        found = [
            spot
            for spot in self._waiting
            if start <= spot.start < end and spot.when is when and spot.anchor is anchor
        ]
        if found:
            self._waiting = [spot for spot in self._waiting if spot not in found]
        return found

    def _mark_inside(self, node: Any, end: int) -> None:
        """Marks in a tag's conditions, its missing `else` or its plural. Inner tags came first."""
        start = node.token.position[0]
        if hasattr(node, "conditions_nodelists"):
            self._mark_conditions(node, start, end)
            if spots := self._take(start, end, When.NO_BRANCH):
                node.conditions_nodelists.append((None, self._canaries(spots)))
        elif hasattr(node, "nodelist_empty"):
            node.nodelist_empty.extend(map(self._canary, self._take(start, end, When.NO_BRANCH)))
        elif getattr(node, "counter", None) and hasattr(node, "plural"):
            for when in (When.SINGULAR, When.PLURAL):
                for spot in self._take(start, end, when):
                    node.counter = _Count(node.counter, spot)

    def _mark_conditions(self, node: Any, start: int, end: int) -> None:
        """Put canaries on the marked operands of an `if` and its `elif`s."""
        if not any(s.anchor is Anchor.AROUND and start <= s.start < end for s in self._waiting):
            return
        tags, depth = [], 0
        for token in self._tokens:
            if start <= token.position[0] < end and token.token_type.name == "BLOCK":
                name = re.split(r"\s", token.contents)[0]
                depth += (name == "if") - (name == "endif")
                if depth == 1 and name in ("if", "elif"):
                    tags.append(token)
        for tag, (condition, _) in zip(tags, node.conditions_nodelists, strict=False):
            for spot in self._take(tag.position[0], tag.position[1], When.ALWAYS, Anchor.AROUND):
                words = self._base.smart_split(self._template.source[tag.position[0] : spot.start])
                index = sum(word in ("and", "or") for word in words)
                _fire_on_eval(_operands(condition)[index], spot.number)

    def _canaries(self, spots: list[Spot]) -> Any:
        return self._base.NodeList(map(self._canary, spots))

    def _canary(self, spot: Spot) -> Any:
        """A text node, since Django allows no other kind before `{% extends %}`."""

        def render(context: Any) -> str:
            tracing.fire(spot.number)
            return ""

        node = self._base.TextNode("")
        node.render = node.render_annotated = render
        node.token = self._base.Token(self._base.TokenType.TEXT, "", (spot.start, spot.start), 1)
        node.origin = self._template.origin
        return node


def _is_canary(node: Any) -> bool:
    return not node.token.contents


def _operands(condition: Any) -> list[Any]:
    if condition.id in ("and", "or"):
        return [*_operands(condition.first), *_operands(condition.second)]
    return [condition]


def _fire_on_eval(operand: Any, number: int) -> None:
    evaluate = operand.eval

    def fire_first(context: Any) -> Any:
        tracing.fire(number)
        return evaluate(context)

    operand.eval = fire_first


class _Count:
    """The counter of a `blocktrans`, which fires a canary if it picks the marked form."""

    def __init__(self, counter: Any, spot: Spot) -> None:
        self._counter, self._spot = counter, spot

    def resolve(self, context: Any) -> Any:
        count = self._counter.resolve(context)
        if (count == 1) == (self._spot.when is When.SINGULAR):
            tracing.fire(self._spot.number)
        return count
