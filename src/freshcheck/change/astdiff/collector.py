"""Collect what the comparison of one file finds, and turn it into canaries."""

from __future__ import annotations

import ast
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace

from ...protocol import Anchor, Mark
from ..place import Canary, FileChange
from .source import ParsedFile, Span, block_names, extent, last_line, mark, span, stands_before


class Collector:
    """The canaries of one file so far, and its changed lines that can hold none."""

    def __init__(self, path: str, old: ParsedFile, new: ParsedFile) -> None:
        self._path = path
        self._old = old
        self._new = new
        self._canaries: dict[Mark, Canary] = {}
        self._headers: dict[Mark, ast.AST] = {}
        self._outside: set[int] = set()
        self.sides: dict[Mark, Canary] = {}

    def outside(self, line: int) -> None:
        """Note a changed line that can hold no canary, such as one outside any function."""
        self._outside.add(line)

    def changed(
        self,
        statement: ast.AST,
        node: ast.AST,
        shown: int,
        after: ast.expr | None = None,
        deferred: Sequence[ast.expr] = (),
    ) -> None:
        """Add a canary for `node`, which is the changed statement or an expression in it.

        `shown` is the line to quote. The canary fires once `after` has been evaluated. Each
        `deferred` part gets one of its own.
        """
        spot = mark(self._path, node, Anchor.BEFORE if node is statement else Anchor.AROUND)
        if after:
            spot = mark(self._path, after, Anchor.AFTER)
        for part in deferred:
            self.changed(statement, part, span(part)[0])
        guards = tuple(mark(self._path, part, Anchor.AROUND) for part in deferred)
        line, source = span(node)[0], self._new.line(shown)
        canary = Canary(self._path, line, last_line(statement), source, spot, guards=guards)
        self._canaries[spot] = canary
        if block_names(statement):
            self._headers[spot] = statement

    def side(self, node: ast.expr) -> None:
        """Add a canary for a part of a changed statement that only sometimes runs."""
        spot = mark(self._path, node, Anchor.AROUND)
        line, _, end_line, _ = span(node)
        source = ast.unparse(node)
        self.sides[spot] = Canary(self._path, line, end_line, source, spot, is_a_side=True)

    def deleted(
        self,
        gone: int,
        line: int,
        at: tuple[ast.AST, Anchor, str],
        beside: Sequence[ast.AST],
        ways_in: Sequence[tuple[ast.AST, str]] = (),
    ) -> None:
        """Add a canary `at` the spot where the old line `gone` is missing, unless one is there.

        A branch or a handler has `ways_in`: the old blocks of which one must have been entered.
        """
        spot, source = mark(self._path, *at), self._old.line(gone)
        if ways_in:
            spot = spot._replace(anchor=Anchor.GONE, block=f"{spot.block} {source}")
        around = (span(beside[0])[0], extent(beside[-1])[2]) if beside else None
        canary = Canary(self._path, line, line, source, spot, deleted=True, around=around)
        old_marks = tuple(mark(self._path, node, Anchor.START, block) for node, block in ways_in)
        self._canaries.setdefault(spot, replace(canary, old_marks=old_marks))

    def add_inert(self, written: Collector) -> None:
        """Add what differs in one function as it is `written`, and not once it is simplified."""
        effective = list(self._canaries.values())
        covered_lines: set[int] = set()
        for canary in effective:
            if not canary.deleted:
                covered_lines.update(range(canary.line, canary.end_line + 1))
        # An inert deletion gets a canary only if nothing else stands for the function's edit.
        only_deletions = not effective and all(c.deleted for c in written._canaries.values())
        for spot, canary in written._canaries.items():
            is_needed = only_deletions if canary.deleted else canary.line not in covered_lines
            if is_needed and spot not in self._canaries:
                self._canaries[spot] = replace(canary, inert=True)
                if spot in written._headers:
                    self._headers[spot] = written._headers[spot]
        inert = [canary for canary in self._canaries.values() if canary.inert]
        for spot, side in written.sides.items():
            if any(canary.line <= side.line <= canary.end_line for canary in inert):
                self.sides.setdefault(spot, side)

    def include(self, other: Collector) -> None:
        self._canaries |= other._canaries
        self._headers |= other._headers
        self._outside |= other._outside
        self.sides |= other.sides

    def result(self) -> FileChange | None:
        if not self._canaries and not self._outside:
            return None
        marks = sorted(self._canaries, key=lambda spot: spot.span)
        spans = [spot.span for spot in marks]
        canaries = []
        for spot, canary in self._canaries.items():
            if spot in self._headers:
                canary = replace(canary, guards=canary.guards + self._guards(spot, marks, spans))
            canaries.append(canary)
        canaries.sort(key=lambda c: (c.line, c.mark.anchor is Anchor.END, c.mark.span))
        return FileChange(self._path, tuple(canaries), tuple(sorted(self._outside)))

    def _guards(self, own: Mark, marks: list[Mark], spans: list[Span]) -> tuple[Mark, ...]:
        """The marks in the blocks under the changed header that has the mark `own`."""
        header, is_inert = self._headers[own], self._canaries[own].inert
        whole = extent(header)
        found = []
        for spot in marks[bisect_left(spans, whole[:2]) : bisect_right(spans, whole[2:])]:
            is_in_the_header = self._headers.get(spot) is header
            if is_in_the_header or stands_before(spot, header):
                continue
            if is_inert or not self._canaries[spot].inert:
                found.append(spot)
        return tuple(found)
