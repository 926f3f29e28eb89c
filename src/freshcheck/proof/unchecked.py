"""Finds the changed files that no Python process of the project reads, serves or is built from."""

from __future__ import annotations

import posixpath
from collections.abc import Collection

from ..change.listing import project_files
from ..change.place import Place, PlaceKind
from ..config import Config
from ..system import disk, names

# A browser cannot run these as they are, and Python does not run them at all.
_FOR_OTHER_TOOLS = [
    ".vue",
    ".svelte",
    ".astro",
    ".ts",
    ".mts",
    ".tsx",
    ".jsx",
    ".scss",
    ".sass",
    ".less",
    ".rb",
    ".php",
    ".java",
    ".kt",
    ".cs",
    ".ex",
    ".exs",
    ".swift",
    ".dart",
    ".sh",
    ".bash",
    ".ps1",
    ".tf",
    ".tfvars",
    ".nix",
]


def unchecked_among(config: Config, places: Collection[Place], taken: Collection[str]) -> set[str]:
    """Their paths. `taken` are the files that a server has been seen to take or be built from."""
    whole = [place for place in places if place.kind is PlaceKind.FILE and not place.products]
    paths = [place.path for place in whole if place.path not in taken]
    commands = f"{config.command} {config.build}"
    suspects = [path for path in paths if _is_for_another_tool(config, path, commands)]
    if not suspects:
        return set()
    python = [path for path in project_files(config.root) if names.is_python(path)]
    if not python:  # so the server itself is in another language
        return set()
    sources = [disk.read(str(config.root / path)) or b"" for path in python]
    found = set()
    for path in suspects:
        name = names.base(path).encode(errors="replace")
        is_named = any(name in source for source in sources)
        package = _package_of(config, path)
        is_apart = package and not any(each.startswith(package + "/") for each in python)
        if is_apart or not (is_named or names.is_in_served_folder(path)):
            found.add(path)
    return found


def _is_for_another_tool(config: Config, path: str, commands: str) -> bool:
    if names.is_python(path) or names.base(path) in commands or names.is_in_template_folder(path):
        return False
    package = _package_of(config, path)
    if package and not names.is_in_served_folder(path):
        return names.base(package) not in commands
    return names.suffix(path) in _FOR_OTHER_TOOLS and not config.build


def _package_of(config: Config, path: str) -> str:
    """The nearest folder below the root that has a `package.json` and is no Python package."""
    folder = posixpath.dirname(path)
    while folder and not (config.root / folder / "__init__.py").exists():
        if (config.root / folder / "package.json").is_file():
            return folder
        folder = posixpath.dirname(folder)
    return ""
