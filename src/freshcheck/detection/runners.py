"""What puts a project's dependencies within reach: uv, Poetry, or a virtual environment."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from ..system import disk

# Each tool's lock file, and its traces in pyproject.toml.
_TOOLS = {
    "uv": ("uv.lock", rb"^\[tool\.uv[\].]|uv_build"),
    "poetry": ("poetry.lock", rb"^\[tool\.poetry[\].]|poetry\.core"),
    "pdm": ("pdm.lock", rb"^\[tool\.pdm[\].]"),
    "pipenv": ("Pipfile.lock", None),
}
_MANIFESTS = ("pyproject.toml", "Pipfile", "requirements.txt", "requirements-dev.txt")
_PIN = r"""(?:\[.*\])?(?: *[=~]= *|"\nversion = ")(\d+)\.(\d+)"""


@dataclass(frozen=True)
class Launcher:
    name: str  # for people
    prefix: str  # goes straight before a program's name
    folder: Path
    environment: Path | None = None

    def python(self) -> str:
        plain = self.prefix or self.environment or shutil.which("python")
        return self.prefix + ("python" if plain else "python3")

    def provides(self, package: str) -> bool:
        """Whether the project declares the package, or has its program installed."""
        names = (*_MANIFESTS, *(lock for lock, _ in _TOOLS.values()))
        declared = b"\n".join(disk.read(str(self.folder / name)) or b"" for name in names)
        if package == "fastapi-cli" and self.environment:
            return any(self.environment.glob("lib/*/site-packages/fastapi_cli"))
        if package in ("uvicorn", "fastapi-cli") and re.search(
            rb"(fastapi|litestar)\[(standard|all)", declared
        ):
            return True
        if re.search(rb"""(?im)(^|["'])%s(?![\w-])""" % package.encode(), declared):
            return True
        return bool(self.environment and (self.environment / "bin" / package).exists())

    def has_older(self, package: str, version: tuple[int, int]) -> bool:
        """By what is installed beside the package's program, or else by what the project pins."""
        program = shutil.which(package)
        environment = self.environment or (Path(program).parent.parent if program else None)
        folders = environment.glob("lib/*/site-packages/*.dist-info") if environment else ()
        installed = [re.match(rf"(?i){package}-(\d+)\.(\d+)", each.name) for each in folders]
        names = (*(lock for lock, _ in _TOOLS.values()), *_MANIFESTS)
        declared = "\n".join(disk.read_text(str(self.folder / name)) for name in names)
        pinned = re.search(rf"""(?im)(?:^|["']){package}{_PIN}""", declared)
        # Outside an environment of the project's own, the program on the path may be a stranger.
        order = [*installed, pinned] if self.environment else [pinned, *installed]
        found = next(filter(None, order), None)
        return found is not None and (int(found[1]), int(found[2])) < version


def find(root: Path, home: Path) -> Launcher:
    """For commands that run in `home`. A workspace keeps its lock further up."""
    folders = [folder for folder in (home, *home.parents) if folder.is_relative_to(root)]
    for folder in folders:
        environment = _environment(folder)
        if tool := _tool(folder):
            return Launcher(tool, f"{tool} run ", folder, environment)
        if environment:
            # freshcheck puts the root's usual ones on the path of every command that it runs.
            on_path = folder == root and environment.name in (".venv", "venv")
            programs = shlex.quote(os.path.relpath(environment / "bin", home))
            name = f"the virtual environment {environment.relative_to(root)}"
            return Launcher(name, "" if on_path else f"{programs}/", folder, environment)
    return Launcher("the programs on PATH", "", home)


def _tool(folder: Path) -> str | None:
    settings = disk.read(str(folder / "pyproject.toml")) or b""
    locked = [tool for tool, (lock, _) in _TOOLS.items() if (folder / lock).is_file()]
    traced = [
        tool for tool, (_, trace) in _TOOLS.items() if trace and re.search(trace, settings, re.M)
    ]
    return next(filter(shutil.which, locked or traced), None)


def _environment(folder: Path) -> Path | None:
    found = sorted(marker.parent for marker in folder.glob("*/pyvenv.cfg"))
    return min(found, key=lambda path: path.name not in (".venv", "venv"), default=None)
