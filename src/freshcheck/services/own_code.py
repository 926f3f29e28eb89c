"""Which of the project's code a Python process runs, told from its command line.

It runs the project's code if its script, its `-m` module or an object that it names, such as
`tasks:broker`, lies in the project. A file that is only an argument, as to a linter, is not run.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..system import disk, names
from ..system.import_graph import ImportGraph
from . import cmdline
from .cmdline import SimpleCommand

# These find the project's app by themselves, and take a command of any package.
_FRAMEWORK_TOOLS = ("manage.py", "django-admin", "django", "flask", "quart")
_ATTENDED = r"(db)?shell\w*|test\w*|console|repl"
# With one of these, the imports do not say what gets loaded.
_LOADS_BY_NAME = r"\b(django|flask|import_module|__import__|pkgutil|runpy|pickle)\b"


class OwnCode:
    """The project's files that one program runs. `folder` is where it runs."""

    def __init__(self, program: SimpleCommand, folder: Path, root: Path) -> None:
        self._program, self._folder, self._root = program, folder, root
        self._imports = ImportGraph([folder, root, root / "src"])
        self.is_a_framework_tool = "".join(program.main[:1]) in _FRAMEWORK_TOOLS
        self._entries = [path for path in self._named_files() if self._is_own(path)]

    def is_run(self) -> bool:
        """Whether it runs the project's code. A shell or a test run does not count."""
        if "-i" in self._program.launcher:
            return False
        if any(re.fullmatch(_ATTENDED, word) for word in self._program.main[1:4]):
            return False
        return self.is_a_framework_tool or bool(self._entries)

    def may_have_loaded(self, paths: Sequence[str]) -> set[str]:
        """Those of the files that its imports lead to, or that the imported source names."""
        reached = self._imports.reached_from(self._entries)
        text = "\n".join(reached.values())
        if self.is_a_framework_tool or re.search(_LOADS_BY_NAME, text):
            return set(paths)
        loaded = set()
        for path in paths:
            if names.is_python(path):
                is_loaded = self._root / path in reached
            else:
                is_loaded = names.base(path) in text or (names.is_dotenv(path) and "env" in text)
            if is_loaded:
                loaded.add(path)
        return loaded

    def _named_files(self) -> Iterator[Path]:
        """The files that its command line names as code to run."""
        launcher = self._program.launcher
        target, *arguments = self._program.words[len(launcher) :] or ("",)
        if "-c" in launcher:
            yield from self._imports.imported_by(target, self._folder)
        elif "-m" in launcher:
            yield from self._imports.files_of(f"{target}.__main__")
        elif target:
            script = (self._folder / target).resolve()
            if self._is_own(script):
                self._imports.search.insert(0, script.parent)
                yield script / "__main__.py" if script.is_dir() else script
            else:  # an installed script, which may be the project's own
                yield from self._imports.imported_by(disk.read_text(str(script)), script.parent)
        for app in cmdline.option(arguments, "-A", "--app"):
            yield from self._imports.files_of(app.partition(":")[0])
        for word in (each.rpartition("=")[2] for each in arguments):
            spec = re.fullmatch(r"([\w.]+)[.:]\w+", word)
            is_a_file_or_module = (self._folder / word).exists() if spec else True
            if spec and not is_a_file_or_module and not self._imports.module(word):
                yield from self._imports.files_of(spec[1])

    def _is_own(self, path: Path) -> bool:
        if not path.is_relative_to(self._root) or not disk.status_of(str(path)):
            return False
        is_installed = any((path.parent.parent / n).exists() for n in names.ENVIRONMENT_SIGNS)
        return not (is_installed or names.is_aside(path.relative_to(self._root).as_posix()))
