"""The files that Python source leads to by its `import` statements, with nothing being run."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from . import disk


class ImportGraph:
    """`search` has the folders in which a module is looked for, as `sys.path` does."""

    def __init__(self, search: Iterable[Path]) -> None:
        self.search = list(search)

    def reached_from(self, entries: Iterable[Path]) -> dict[Path, str]:
        """These modules and all that they import at any depth, each with its source."""
        reached = dict.fromkeys(entries, "")
        waiting = list(reached)
        while waiting:
            module = waiting.pop()
            reached[module] = disk.read_text(str(module))
            for found in self.imported_by(reached[module], module.parent):
                if found not in reached:
                    reached[found] = ""
                    waiting.append(found)
        return reached

    def imported_by(self, source: str, folder: Path) -> Iterator[Path]:
        try:
            nodes = list(ast.walk(ast.parse(source)))
        except (SyntaxError, ValueError):
            return
        for node in nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from self.files_of(alias.name)
            elif isinstance(node, ast.ImportFrom):
                # A relative import starts in the file's own folder, or in one above it.
                upwards = [folder, *folder.parents]
                search = upwards[node.level - 1 : node.level] if node.level else []
                for alias in node.names:
                    module = f"{node.module or ''}.{alias.name}".strip(".")
                    yield from self.files_of(module, search)

    def files_of(self, module: str, search: Sequence[Path] = ()) -> Iterator[Path]:
        """The files that importing it runs: its packages' and its own."""
        parts = module.split(".")
        for depth in range(1, len(parts) + 1):
            if found := self.module(".".join(parts[:depth]), search):
                yield found

    def module(self, name: str, search: Sequence[Path] = ()) -> Path | None:
        for folder in search or self.search:
            stem = folder.joinpath(*name.split("."))
            for path in (stem / "__init__.py", Path(f"{stem}.py")):
                if disk.status_of(str(path)):
                    return path
        return None
