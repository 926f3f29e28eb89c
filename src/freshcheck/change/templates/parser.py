"""Parses a template into words and tags, without its comments and its amounts of white space.

Django and Jinja share their delimiters, and both close `{% name %}` with `{% endname %}`. That is
enough to find the blocks of any tag, the project's own included.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

TEXT, OUTPUT = "", "{{"  # the names of what is no `{% tag %}`

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_DJANGO_TAG = re.compile(r"{%.*?%}|{{.*?}}|{#.*?#}")  # a tag over two lines is text to Django
_IN_JINJA_TAG = rf"""(?:{_STRING}|[^'"])*?"""
_JINJA_TAG = re.compile(
    "|".join(("{%" + _IN_JINJA_TAG + "%}", "{{" + _IN_JINJA_TAG + "}}", "{#.*?#}")), re.S
)
_COMMENT = re.compile(r"{#.*?#}|{%\s*comment\b.*?endcomment\s*%}", re.S)
_TEXT_WORD = re.compile(r"\w+|\S")
_TAG_WORD = re.compile(rf"{_STRING}|[\w.]+|[=!<>]=|\S", re.S)
# Django allows no space at a filter's colon or an argument's `=`, so there a space is an edit.
_DJANGO_TAG_WORD = re.compile(rf"""(?:{_STRING}|[^\s|'"])+|\S""")
_BRANCHES = ("elif", "else", "empty", "plural", "pluralize")
_ALWAYS_CLOSED = ("if", "for", "block", "macro", *_BRANCHES)

Position = tuple[int, int]  # line and column


class UnbalancedError(ValueError):
    """A tag lacks its partner."""


@dataclass(frozen=True)
class Word:
    text: str
    start: Position
    end: Position


@dataclass(frozen=True)
class Element:
    """A word of text, or a tag. A tag with an end tag has one branch or more."""

    name: str
    words: tuple[Word, ...]
    start: Position
    end: Position  # of the opening tag
    branches: tuple[Clause, ...] = ()
    is_spaced: bool = False  # white space is output before it

    @cached_property
    def layout(self) -> Hashable:
        """As `content`, with where there is white space."""
        bodies = tuple((b.ends_spaced, tuple(n.layout for n in b.body)) for b in self.branches)
        return self.content, self.is_spaced, bodies

    @cached_property
    def header(self) -> tuple[str, ...]:
        return (self.name, *(word.text for word in self.words))

    @cached_property
    def content(self) -> Hashable:
        """Equal for two nodes that differ only in comments and white space."""
        bodies = tuple((b.tag.header, tuple(n.content for n in b.body)) for b in self.branches)
        return self.header, bodies


@dataclass(frozen=True)
class Clause:
    """A tag such as `if` or `else`, and what follows it up to the next one."""

    tag: Element
    body: tuple[Element, ...]
    end: Position  # where the next branch or the end tag starts
    ends_spaced: bool = False


class Template:
    """A parsed template. Raises UnbalancedError if its tags do not pair up."""

    def __init__(self, text: str, *, is_django: bool) -> None:
        self._text = text.replace("\r\n", "\n").replace("\r", "\n")
        self.is_django = is_django
        self._lines = self._text.split("\n")
        self._starts = [0, *(match.end() for match in re.finditer("\n", self._text))]
        self.end = self._position(len(self._text))
        nodes: list[Element] = []
        for node in self._spaced():
            if node.name.startswith("end"):
                _close(nodes, node)
            else:
                nodes.append(node)
        self.body = _checked(nodes)

    def line(self, number: int) -> str:
        return self._lines[number - 1].strip()

    def _position(self, offset: int) -> Position:
        line = bisect_right(self._starts, offset)
        return line, offset - self._starts[line - 1]

    def _spaced(self) -> Iterator[Element]:
        """The words and tags, each knowing whether white space parts it from the one before."""
        end = None
        for node in self._scan():
            start = self._offset(node.start)
            between = "" if end is None else _COMMENT.sub("", self._text[end:start])
            is_stripped = self._text[start : start + 3] in ("{%-", "{{-") or (
                end is not None and self._text[max(end - 3, 0) : end] in ("-%}", "-}}")
            )
            end = self._offset(node.end)
            yield replace(node, is_spaced=bool(between) and not is_stripped)

    def _offset(self, position: Position) -> int:
        return self._starts[position[0] - 1] + position[1]

    def _scan(self) -> Iterator[Element]:
        tags, at = (_DJANGO_TAG if self.is_django else _JINJA_TAG), 0
        while match := tags.search(self._text, at):
            yield from self._text_nodes(at, match.start())
            at = match.end()
            if match[0].startswith("{#"):
                continue
            tag = self._tag(match)
            if tag.name not in ("comment", "raw", "verbatim"):
                yield tag
                continue
            label = "".join(rf"\s+{re.escape(word.text)}" for word in tag.words[1:])
            closing = "end" + tag.name + (label if tag.name == "verbatim" else "")
            closer = re.compile(r"{%[-+]?\s*" + closing + r"\s*[-+]?%}").search(self._text, at)
            if closer is None:
                raise UnbalancedError(tag.name)
            if tag.name != "comment":
                yield from (tag, *self._text_nodes(at, closer.start()), self._tag(closer))
            at = closer.end()
        yield from self._text_nodes(at, len(self._text))

    def _words(self, pattern: re.Pattern[str], start: int, end: int) -> Iterator[Word]:
        for match in pattern.finditer(self._text, start, end):
            yield Word(match[0], self._position(match.start()), self._position(match.end()))

    def _text_nodes(self, start: int, end: int) -> Iterator[Element]:
        for word in self._words(_TEXT_WORD, start, end):
            yield Element(TEXT, (word,), word.start, word.end)

    def _tag(self, match: re.Match[str]) -> Element:
        start, end = match.start() + 2, match.end() - 2
        if self.is_django:
            words = tuple(self._words(_DJANGO_TAG_WORD, start, end))
        else:  # a sign beside the delimiter only controls white space
            start += self._text[start] in "-+"
            end -= self._text[end - 1] in "-+"
            words = tuple(self._words(_TAG_WORD, start, end))
        name = words[0].text if words and match[0].startswith("{%") else OUTPUT
        return Element(name, words, self._position(match.start()), self._position(match.end()))


def walk(body: Sequence[Element]) -> Iterator[Element]:
    """Every word and tag, each before those inside it."""
    for node in body:
        yield node
        for branch in node.branches:
            yield from walk(branch.body)


def _close(nodes: list[Element], closer: Element) -> None:
    """Fold the nodes from the opening tag on into one."""
    name = closer.name.removeprefix("end")
    opened = (n for n in reversed(range(len(nodes))) if nodes[n].name == name != TEXT)
    index = next((n for n in opened if not nodes[n].branches), None)
    if index is None or not set(closer.header[2:]) <= set(nodes[index].header):
        raise UnbalancedError(closer.name)
    tag, branches = nodes[index], []
    body: list[Element] = []
    for node in (*nodes[index + 1 :], closer):
        if node is closer or node.name in _BRANCHES:
            branches.append(Clause(tag, _checked(body), node.start, node.is_spaced))
            tag, body = node, []
        else:
            body.append(node)
    nodes[index:] = [replace(nodes[index], branches=tuple(branches))]


def _checked(body: list[Element]) -> tuple[Element, ...]:
    for node in body:
        if node.name in _ALWAYS_CLOSED and not node.branches:
            raise UnbalancedError(node.name)
    return tuple(body)
