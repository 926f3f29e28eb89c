"""Find and remove the canaries that were placed by hand."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import FreshcheckError
from ..system import disk, store
from .astdiff.compare import compare_source
from .astdiff.markers import bound_name, find_markers
from .astdiff.source import parse
from .cut import Cutter
from .listing import python_files

_CALL = re.compile(r"""^\s*(?:freshcheck\.)?canary\(\s*["']([^"']*)""")


@dataclass(frozen=True)
class Placed:
    """One call of `canary` in the project's source."""

    path: str
    line: int
    name: str  # the argument's source, if it is not a plain string


def find_placed(root: Path) -> list[Placed]:
    return [placed for path, content in _candidates(root) for placed in _placed(path, content)]


def remove_placed(root: Path) -> list[Placed]:
    """Take out the calls and their import. Returns them, with the lines that they were on.

    Those that cannot be removed safely stay, and are named in an error once the rest are gone.
    """
    removed, left = [], []
    for path, content in _candidates(root):
        found = _placed(path, content)
        cleaned = _cleaned(path, content) if found else content
        if cleaned != content:
            try:
                store.rewrite(str(root / path), cleaned)
            except OSError:
                cleaned = content
        removed += found
        left += _placed(path, cleaned)
    if left:
        named = ", ".join(f"{placed.path}:{placed.line} ({placed.name})" for placed in left)
        raise FreshcheckError(
            f"Removed {len(removed) - len(left)} of {len(removed)} canaries. Left: {named}. "
            "A canary stays if it is part of an expression, if its argument calls something, "
            "or if its file does not parse or cannot be written.",
            next="Take those out by hand.",
        )
    return removed


def _candidates(root: Path) -> Iterator[tuple[str, bytes]]:
    """The Python files that may hold a canary. One that a link also leads to comes once."""
    seen = set()
    for path in sorted(python_files(root), key=lambda path: (root / path).is_symlink()):
        content = disk.read(str(root / path)) or b""
        if b"canary" in content and b"freshcheck" in content:
            real = (root / path).resolve()
            if real not in seen:
                seen.add(real)
                yield path, content


def _placed(path: str, content: bytes) -> list[Placed]:
    source = parse(content)
    if source is not None:
        return [Placed(path, call.lineno, _name(call)) for call in find_markers(source).calls]
    # A file in newer syntax than this interpreter's must not pass for clean.
    lines = enumerate(content.decode(errors="replace").split("\n"), 1)
    return [Placed(path, n, call[1]) for n, line in lines if (call := _CALL.match(line))]


def _name(call: ast.Call) -> str:
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    if not arguments:
        return ""
    first = arguments[0]
    return str(first.value) if isinstance(first, ast.Constant) else ast.unparse(first)


def _cleaned(path: str, original: bytes) -> bytes:
    """The file without its canaries and their import.

    It makes one cut at a time, each from a new parse, and only while the program stays the same.
    """
    content = original
    while source := parse(content):
        markers, cutter = find_markers(source), Cutter(content, source)
        unused = [alias for alias in markers.imports if bound_name(alias) not in markers.used]
        if markers.removable:
            cut = cutter.without_statement(markers.removable[0])
        elif unused:
            cut = cutter.without_name(unused[0], markers.imports[unused[0]])
        else:
            break
        if cut == content or compare_source(path, original, cut):
            break
        content = cut
    return content
