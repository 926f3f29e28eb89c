"""Put a canary on a line that the user names."""

from __future__ import annotations

import ast
import difflib
import os
import re
from pathlib import Path

from ..errors import UsageError
from ..protocol import Anchor
from ..system import disk, names
from . import interpreter
from .astdiff.source import (
    FUNCTIONS,
    ParsedFile,
    block_names,
    extent,
    first_line,
    is_prose,
    last_line,
    mark,
    parse,
    runs_nothing,
    span,
    statements,
)
from .listing import project_files, python_files
from .place import Canary
from .templates.compare import canaries_by_line
from .templates.reader import read_template

_KEYWORD = re.compile(r"(else|finally)\s*:")


def canary_at(root: Path, where: str) -> Canary:
    """The canary for `PATH:LINE`: on the innermost statement there, changed or not."""
    name, _, number = where.rpartition(":")
    if not name or not (number.isascii() and number.isdigit()):
        raise UsageError(f"{where!r} is not PATH:LINE.", next="Write it as in app/users.py:14")
    path, line = _file(root, name, number), int(number)
    canaries = _possible_canaries(root, path)
    if line in canaries:
        return canaries[line]
    if not canaries:
        raise UsageError(f"{path} holds no statement that runs.", next="Name another file.")
    nearest = canaries[min(canaries, key=lambda other: (abs(other - line), -other))]
    raise UsageError(
        f"{path}:{line} holds no statement that runs. The nearest is {path}:{nearest.line}: "
        f"{nearest.source}",
        next=f"Try --canary {path}:{nearest.line}",
    )


def _possible_canaries(root: Path, path: str) -> dict[int, Canary]:
    """The canary that each line of the file would get."""
    content = disk.read(str(root / path))
    if content is not None and not names.is_python(path):
        template = read_template(root, path, content)
        if template is None:
            raise UsageError(
                f"{path} cannot be read as a template.",
                next="Save it as UTF-8, and give each tag its end tag.",
            )
        return canaries_by_line(path, template)
    canaries = None
    if content is not None:
        canaries = _in_file(path, content)
        if canaries is None:
            canaries = interpreter.call(root, None, _in_file, path, content)
    if canaries is None:
        raise UsageError(f"{path} cannot be read as Python.", next=f"python -m py_compile {path}")
    return canaries


def _file(root: Path, name: str, number: str) -> str:
    """The path, from the root, of the file that the user means by `name`."""
    for file in (root / name, Path(name)):
        if names.can_hold_canaries(name) and os.path.isfile(file):
            return Path(os.path.relpath(file.resolve(), root.resolve())).as_posix()
    kind, files = "Python file", python_files(root)
    if not names.is_python(name) and (templates := _templates(root)):
        # A template also goes by the name that the app loads it by.
        named = [path for path in templates if path.endswith(f"/{name}")]
        if len(named) == 1:
            return named[0]
        if named or names.may_be_template(name):
            kind, files = "template", templates
    namesakes = [path for path in files if names.base(path) == names.base(name)]
    if not files:
        raise UsageError(f"There is no {kind} {name} in {root}, nor any other.")
    nearest = difflib.get_close_matches(name, namesakes or files, 1, 0)[0]
    raise UsageError(
        f"There is no {kind} {name} in {root}. The nearest is {nearest}.",
        next=f"Try --canary {nearest}:{number}",
    )


def _templates(root: Path) -> list[str]:
    paths = filter(names.may_be_template, project_files(root))
    return sorted(path for path in paths if (root / path).is_file())


def _in_file(path: str, content: bytes) -> dict[int, Canary] | None:
    source = parse(content)
    return _by_line(path, source) if source else None


def _by_line(path: str, source: ParsedFile) -> dict[int, Canary]:
    found: dict[int, Canary] = {}
    owners: dict[int, ast.AST] = {}
    for owner, block, node in statements(source.tree):
        if block in ("orelse", "finalbody") and node is getattr(owner, block)[0]:
            line = _keyword_line(source, owner, block)
            if line:
                spot = mark(path, owner, Anchor.START, block)
                found[line] = Canary(path, line, line, source.line(line), spot)
        if is_prose(node) or runs_nothing(node):
            continue
        # Whoever names an `except`, a `case` or a `def` means that it is entered.
        is_entered = isinstance(node, (ast.ExceptHandler, ast.match_case, *FUNCTIONS))
        entered = (Anchor.START, "body") if is_entered else ()
        first, last = span(node)[0], last_line(node)
        canary = Canary(path, first, last, source.line(first), mark(path, node, *entered))
        if block_names(node) and source.line(last + 1).startswith((")", "]", "}")):
            last += 1
        for line in range(first_line(node), last + 1):
            # Owners come before what they hold. Of `a; b`, the first stands for the line.
            if owners.get(line) is not owner:
                found[line], owners[line] = canary, owner
    return found


def _keyword_line(source: ParsedFile, owner: ast.AST, block: str) -> int | None:
    """Where `else:` or `finally:` is written. An `elif` has no such line."""
    blocks = block_names(owner)
    above = [node for name in blocks[: blocks.index(block)] for node in getattr(owner, name)]
    lines = range(extent(above[-1])[2] + 1, first_line(getattr(owner, block)[0]) + 1)
    return next((line for line in lines if _KEYWORD.match(source.line(line))), None)
