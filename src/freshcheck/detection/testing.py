"""The command that runs the project's tests."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

from ..change.listing import project_files
from ..config import Config
from ..system import disk, names
from . import runners
from .choice import Choice, in_home

# Each file in which pytest looks for its settings, with what shows that it has some.
_PYTEST_SETTINGS = {
    "pytest.ini": "",
    "pytest.toml": "",
    "conftest.py": "",
    "pyproject.toml": "[tool.pytest",
    "setup.cfg": "[tool:pytest]",
    "tox.ini": "[pytest]",
}
_TEST_SETTINGS = re.compile(r"(\w+/)*(settings[/_]test(s|ing)?|test_settings)\.py")
_DEFINES_A_TEST = re.compile(r"(?m)^\s*(async )?def test")
# unittest finds no function that stands outside a class.
_NEEDS_PYTEST = re.compile(r"(?m)^((async )?def test|(import|from) pytest\b)")


def command_for(config: Config, chosen: Choice | None) -> str:
    """Empty if the project has no test in Python. `chosen` is its app, if it has one."""
    home = config.root / chosen.app.home if chosen else config.root
    sources = _test_sources(home)
    if not sources:
        return ""
    runner = chosen.runner if chosen else runners.find(config.root, home)
    is_django = chosen is not None and chosen.app.framework == "Django"
    wants_pytest = _has_pytest_settings(home) or any(map(_NEEDS_PYTEST.search, sources.values()))
    if wants_pytest or (runner.provides("pytest") and not is_django):
        # Unlike the `pytest` program, this puts the project on the import path.
        command = f"{runner.python()} -m pytest"
    elif is_django:
        command = f"{runner.python()} manage.py test{_test_settings(home)}"
    else:
        command = f"{runner.python()} -m unittest{_start_folder(home, next(iter(sources)))}"
    return in_home(chosen.app, command) if chosen else command


def _test_sources(home: Path) -> dict[str, str]:
    paths = (path for path in project_files(home) if names.is_python(path) and names.is_test(path))
    sources = ((path, disk.read_text(str(home / path))) for path in paths)
    return {path: text for path, text in sources if _DEFINES_A_TEST.search(text)}


def _has_pytest_settings(home: Path) -> bool:
    for name, sign in _PYTEST_SETTINGS.items():
        if (home / name).is_file() and sign in disk.read_text(str(home / name)):
            return True
    return False


def _test_settings(home: Path) -> str:
    """The flag for Django's settings module for tests, if the project has exactly one."""
    found = [path for path in project_files(home) if _TEST_SETTINGS.fullmatch(path)]
    found = [path for path in found if not _DEFINES_A_TEST.search(disk.read_text(str(home / path)))]
    return f" --settings={found[0][:-3].replace('/', '.')}" if len(found) == 1 else ""


def _start_folder(home: Path, test: str) -> str:
    """unittest looks into a folder by itself only if that is a package."""
    folder, slash, _ = test.partition("/")
    if not slash or (home / folder / "__init__.py").exists():
        return ""
    return f" discover -s {shlex.quote(folder)}"
