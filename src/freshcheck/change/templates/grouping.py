"""Groups what changed in a template into places: its lines, and each of its declarations.

`extends`, `load`, `import` and `from` decide what the unchanged lines do. So that the changed lines
were rendered says nothing about them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...system import disk
from ..place import WHOLE_FILE, Canary, FileChange, Place, PlaceKind, Use
from .parser import TEXT, Element, Template, walk

#: For each declared name, the tags that declare it, each with what it makes of the name.
_Declared = dict[str, list[tuple[str, Element]]]


def places_in(found: FileChange, old: Template, new: Template) -> tuple[Place, ...]:
    places = list(_declarations(found, old, new))
    taken = {canary for place in places for canary in place.canaries}
    if rest := tuple(canary for canary in found.canaries if canary not in taken):
        line, kind, keys = rest[0].line, PlaceKind.TEMPLATE, _keys(rest)
        place = Place(found.path, line, "", kind, found.digest, WHOLE_FILE, rest, keys, found.entry)
        # The digest leaves out white space, which has to end the evidence too.
        layouts = [[node.layout for node in template.body] for template in (old, new)]
        places.append(replace(place, old=disk.digest(ascii(layouts).encode())))
    return tuple(sorted(places, key=lambda place: place.line))


def _declarations(found: FileChange, old: Template, new: Template) -> Iterator[Place]:
    before, after = _declared(old), _declared(new)
    for name in sorted({*before, *after}) if old.body else ():
        was, now = ([text for text, _ in side.get(name, ())] for side in (before, after))
        if was == now or _goes_with_other_lines(name, was, now, old, new):
            continue
        tags = [tag for _, tag in after.get(name, ())]
        first = next((tag for text, tag in after.get(name, ()) if text not in was), None)
        line = first.start[0] if first else min(found.outside, default=1)
        spans = {(*tag.start, *tag.end) for tag in tags if tag.name == "extends"}
        canaries = tuple(canary for canary in found.canaries if canary.mark.span in spans)
        yield Place(
            found.path,
            line,
            name,
            PlaceKind.DECLARATION,
            disk.digest(ascii(now).encode()),
            range(line, line + 1),
            canaries,
            _keys(canaries),
            found.entry,
            removed=not now,
            old=disk.digest(ascii(was).encode()),
            use=Use.CALL if now else Use.UNSEEN,
        )


def _goes_with_other_lines(
    name: str, was: list[str], now: list[str], old: Template, new: Template
) -> bool:
    """Whether it only came with the lines that use it, or went with them."""
    if name == "load":  # Django refuses the whole template if a library is missing
        fewer, more = sorted((was, now), key=len)
        return fewer == [library for library in more if library in fewer]
    if name == "extends" or (was and now):
        return False
    if now:
        return now == ["macro"] or not _mentions(old, name)
    return was != ["macro"] and not _mentions(new, name)  # another template may import a macro


def _mentions(template: Template, name: str) -> bool:
    words = (word for node in walk(template.body) if node.name != TEXT for word in _words(node))
    return any(word.partition(".")[0] == name for word in words)


def _words(node: Element) -> list[str]:
    tags = [branch.tag for branch in node.branches] or [node]
    return [word.text for tag in tags for word in tag.words]


def _declared(template: Template) -> _Declared:
    found: _Declared = {}
    for node in walk(template.body):
        for name, text in _bindings(node.name, [word.text for word in node.words[1:]]):
            found.setdefault(name, []).append((text, node))
    return found


def _bindings(tag: str, words: list[str]) -> list[tuple[str, str]]:
    """The names that a tag declares, each with what it stands for."""
    if tag == "extends":
        return [("extends", " ".join(words))]
    if tag == "load":
        return [("load", word) for word in words]
    if tag == "macro":
        return [(name, "macro") for name in words[:1]]
    context = " with context" if words[-2:] == ["with", "context"] else ""
    if words[-2:] in (["with", "context"], ["without", "context"]):
        words = words[:-2]
    if tag == "import" and words:
        return [(words[-1], " ".join(words[:-1]) + context)]
    if tag == "from":
        source, _, names = " ".join(words).rpartition(" import ")
        items = filter(None, (item.split() for item in names.split(",")))
        return [(item[-1], f"{source} {item[0]}{context}") for item in items]
    return []


def _keys(canaries: Sequence[Canary]) -> tuple[str, ...]:
    """Each canary's text, and its rank among those with that text, since lines move."""
    seen: Counter[str] = Counter()
    keys = []
    for canary in canaries:
        keys.append(f"{canary.fingerprint} {seen[canary.source]}")
        seen[canary.source] += 1
    return tuple(keys)
