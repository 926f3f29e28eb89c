"""Turns the difference between two versions of a template into canaries.

A mark is a position in the new source, and fires when rendering passes it: see `protocol.Mark`.
Changed words and tags get one canary for each line of each branch that they are in.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...protocol import TEMPLATE, Anchor, Mark, When
from ...system import disk
from ..place import Canary, FileChange
from .align import Pair, align
from .grouping import places_in
from .operands import changed_operands, sides_in
from .parser import OUTPUT, TEXT, Clause, Element, Position, Template, walk

_IMPORTS = ("load", "import", "from")
_DEFINITIONS = ("block", "macro", "partialdef")  # their bodies are rendered from elsewhere
_CONDITIONALS = ("if", "for", "ifchanged")
# The engine takes these bodies as one piece, so no canary can go inside.
_SEALED = ("blocktrans", "blocktranslate", "trans", "raw", "verbatim")


def compare_templates(path: str, old: Template, new: Template) -> FileChange | None:
    """How a template changed. None if only its comments and amounts of white space differ."""
    comparison = _Comparison(path, old, new)
    extends = any(node.name == "extends" for node in new.body)
    old_body, new_body = old.body, new.body
    if extends:
        old_body, new_body = _blocks_sorted(old_body), _blocks_sorted(new_body)
    found = comparison.bodies(old_body, new_body, new.end, hidden=extends)
    canaries = sorted({c.mark: c for c in found}.values(), key=lambda c: (c.line, c.mark.span))
    if not canaries and not comparison.outside:
        return None
    change = FileChange(
        path,
        tuple(canaries),
        tuple(sorted(comparison.outside)),
        entry=Mark(path, TEMPLATE, (1, 0, 1, 0), Anchor.START),
        digest=disk.digest(ascii([node.content for node in new.body]).encode()),
    )
    return replace(change, places=places_in(change, old, new))


def canaries_by_line(path: str, template: Template) -> dict[int, Canary]:
    """For each line, the canary of its first word or tag. An `else` stands for its branch."""
    comparison = _Comparison(path, template, template)
    extends = any(node.name == "extends" for node in template.body)
    found = list(comparison.bodies((), template.body, template.end, hidden=extends))
    lines: dict[int, Canary] = {}
    statements = (canary for canary in found if not canary.is_a_side)
    for canary in sorted(statements, key=lambda canary: canary.mark.span):
        for line in range(canary.line, canary.end_line + 1):
            lines.setdefault(line, replace(canary, guards=()))
    for branch in (branch for node in walk(template.body) for branch in node.branches):
        if branch.tag.name in ("else", "empty"):
            lines.setdefault(branch.tag.start[0], comparison.on_entering(branch))
    return lines


class _Comparison:
    """Finds the canaries of one template. `outside` collects the changed lines that hold none."""

    def __init__(self, path: str, old: Template, new: Template) -> None:
        self.path, self.old, self.new = path, old, new
        self.outside: set[int] = set()

    def bodies(
        self, old: Sequence[Element], new: Sequence[Element], end: Position, *, hidden: bool = False
    ) -> Iterator[Canary]:
        """The canaries for the differences between two bodies. The new one stops at `end`.

        `hidden` is for what lies outside the blocks of a child template, and is not output.
        """
        lines = set()
        for canary, is_plain in self._pairs(align(old, new), end, hidden):
            if not (is_plain and canary.line in lines):
                yield canary
            if is_plain:
                lines.add(canary.line)

    def _pairs(
        self, pairs: list[Pair], end: Position, hidden: bool
    ) -> Iterator[tuple[Canary, bool]]:
        """Each canary, and whether it stands for a whole word or tag of this very body."""
        gone: list[Element] = []
        added: list[Element] = []
        for old, new in (*pairs, (None, None)):
            if old and not new:
                gone.append(old)
            elif new and not old:
                added.append(new)
            else:
                yield from self._replaced(gone, added, new.start if new else end, hidden)
                if old and new and old.is_spaced != new.is_spaced and not (gone or added or hidden):
                    yield self._canary(new.start, new.end), True
                gone, added = [], []
                if old and new and replace(old, is_spaced=new.is_spaced).layout != new.layout:
                    yield from self._changed(old, new, hidden)

    def _replaced(
        self, gone: list[Element], added: list[Element], at: Position, hidden: bool
    ) -> Iterator[tuple[Canary, bool]]:
        """The canaries for a stretch in which `gone` gave way to `added`, just before `at`."""
        for node in added:
            # A new `if` around old content changes the header alone.
            wrapped = node.branches[0].body if node.branches else ()
            if wrapped and (index := _find(wrapped, gone)) is not None:
                del gone[index : index + len(wrapped)]
                shell = replace(node, name=TEXT, branches=node.branches[:1])
                yield from self._changed(shell, node, hidden)
            else:
                yield from self._changed(None, node, hidden)
        # What is left of a removed `if` is new at this depth, and has canaries of its own.
        gone = [n for n in gone if all(_find(b.body, added) is None for b in n.branches)]
        at = added[0].start if added else at
        silent = [n for n in gone if n.name in (*_IMPORTS, "macro") or (hidden and _is_output(n))]
        if silent:
            self.outside.add(at[0])
        gone = [node for node in gone if node not in silent]
        sure = [n for n in gone if _is_sure_to_render(n) and not (hidden and n.name == "block")]
        if sure and not any(not n.branches and n.name not in _IMPORTS for n in added):
            yield self._deletion(sure[0], at), False
        elif gone and not sure:
            yield self._deletion(gone[0], at, When.UNKNOWN), False

    def _changed(
        self, old: Element | None, new: Element, hidden: bool
    ) -> Iterator[tuple[Canary, bool]]:
        """The canaries for one word or tag that is new or differs."""
        if new.name in _IMPORTS:
            self.outside.add(new.start[0])
        elif hidden and _is_output(new):
            yield self._canary(new.start, new.end, when=When.UNKNOWN), True
        elif new.branches:
            yield from ((canary, False) for canary in self._compound(old, new, hidden))
        elif operands := self._operands(old, new):
            yield from ((canary, False) for canary in operands)
        else:
            yield self._canary(new.start, new.end), True
            yield from ((canary, False) for canary in self._sides(new))

    def _sides(self, tag: Element) -> list[Canary]:
        """The canaries for a tag's operands that may be skipped.

        Django's conditions swallow what their operands raise, so only Jinja's get any.
        """
        found = []
        for words in () if self.new.is_django else sides_in(tag):
            canary = self._canary(words[0].start, words[-1].end, Anchor.AROUND)
            source = " ".join(word.text for word in words)
            found.append(replace(canary, source=source, is_a_side=True))
        return found

    def _compound(self, old: Element | None, new: Element, hidden: bool) -> list[Canary]:
        """The canaries for a tag with an end tag: on its changed headers, and in its branches."""
        hidden = hidden and new.name in (*_CONDITIONALS, "with")
        headers: list[Canary] = []
        inside: list[Canary] = []
        for before, after in _paired(old.branches if old else (), new.branches):
            if after is None:
                assert before
                inside.append(self._deleted_branch(before, new))
                continue
            has_the_same_tag = before is not None and before.tag.header == after.tag.header
            if after is new.branches[0]:
                if old is None or old.header != new.header:
                    headers += self._operands(old, new) or [self._header(new), *self._sides(new)]
            elif after.tag.name == "elif" and not has_the_same_tag:
                headers += self._condition(before, after)
            elif before is None and not after.body:
                self.outside.add(after.tag.start[0])
            elif before and not has_the_same_tag:
                headers.append(self._header(new))
            old_body = before.body if before else ()
            found = list(self.bodies(old_body, after.body, after.end, hidden=hidden))
            if before and before.ends_spaced != after.ends_spaced and not (found or hidden):
                found.append(self._canary(after.end, after.end))
            if new.name in _SEALED:
                found = [_moved_to_header(canary, new, after) for canary in found]
            inside += found
        guards = tuple(canary.mark for canary in inside)
        return [*(replace(header, guards=guards) for header in headers), *inside]

    def _header(self, node: Element) -> Canary:
        if node.name in _DEFINITIONS:
            return self.on_entering(node.branches[0])
        return self._canary(node.start, node.end)

    def on_entering(self, branch: Clause) -> Canary:
        """A canary that is shown on the branch's tag, and fires at the start of its body."""
        start = branch.body[0].start if branch.body else branch.end
        canary = self._canary(branch.tag.start, branch.tag.end)
        return replace(canary, mark=canary.mark._replace(span=(*start, *branch.tag.start)))

    def _condition(self, old: Clause | None, new: Clause) -> list[Canary]:
        words = new.tag.words
        whole = self._canary(words[:2][-1].start, words[-1].end, Anchor.AROUND)
        return self._operands(old.tag if old else None, new.tag) or [whole]

    def _operands(self, old: Element | None, new: Element) -> list[Canary]:
        found = changed_operands(old, new) if old else []
        return [self._canary(words[0].start, words[-1].end, Anchor.AROUND) for words in found]

    def _deleted_branch(self, gone: Clause, owner: Element) -> Canary:
        at, last = owner.branches[-1].end, owner.branches[-1].tag.name
        shown = gone.body[0] if gone.body else gone.tag
        if gone.tag.name in ("else", "empty") and last in ("if", "elif", "for"):
            return self._deletion(shown, at, When.NO_BRANCH)
        return self._deletion(shown, at, When.UNKNOWN)

    def _deletion(self, gone: Element, at: Position, when: When = When.ALWAYS) -> Canary:
        canary = self._canary(at, at, when=when)
        return replace(canary, source=self.old.line(gone.start[0]), deleted=True)

    def _canary(
        self,
        start: Position,
        end: Position,
        anchor: Anchor = Anchor.BEFORE,
        when: When = When.ALWAYS,
    ) -> Canary:
        mark = Mark(self.path, TEMPLATE, (*start, *end), anchor, when.value)
        return Canary(self.path, start[0], end[0], self.new.line(start[0]), mark)


def _paired(
    old: Sequence[Clause], new: Sequence[Clause]
) -> Iterator[tuple[Clause | None, Clause | None]]:
    """The first branches are each other's. The others pair by their tags."""
    yield (old[0] if old else None), new[0]
    branch_of = {id(branch.tag): branch for branch in (*old, *new)}
    for before, after in align([b.tag for b in old[1:]], [b.tag for b in new[1:]]):
        yield branch_of.get(id(before)), branch_of.get(id(after))


def _moved_to_header(canary: Canary, owner: Element, branch: Clause) -> Canary:
    """The canary, set to fire at the opening tag of a block that no canary can go inside."""
    when = When.ALWAYS
    if len(owner.branches) > 1:
        when = When.SINGULAR if branch is owner.branches[0] else When.PLURAL
    span = (*owner.start, *canary.mark.span[2:])
    return replace(canary, mark=Mark(canary.path, TEMPLATE, span, Anchor.BEFORE, when.value))


def _is_output(node: Element) -> bool:
    return node.name in (TEXT, OUTPUT)


def _is_sure_to_render(node: Element) -> bool:
    """Whether something in it is rendered whenever it is reached."""
    if not node.branches:
        return True
    if node.name in _CONDITIONALS and node.branches[-1].tag.name not in ("else", "empty"):
        return False
    return all(any(map(_is_sure_to_render, branch.body)) for branch in node.branches)


def _find(part: Sequence[Element], whole: Sequence[Element]) -> int | None:
    """Where `whole` holds all of `part` in a row."""
    if not part:
        return None
    wanted = [node.content for node in part]
    contents = [node.content for node in whole]
    for start, content in enumerate(contents):
        if content == wanted[0] and contents[start : start + len(wanted)] == wanted:
            return start
    return None


def _blocks_sorted(body: Sequence[Element]) -> tuple[Element, ...]:
    """A child template's body with its blocks sorted, since only the parent's order counts."""
    blocks = sorted((node for node in body if node.name == "block"), key=lambda node: node.header)
    return (*(node for node in body if node.name != "block"), *blocks)
