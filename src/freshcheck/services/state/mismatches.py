"""Compares the installed packages with the versions that one lock file asks for."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ...system import disk
from .pins import Pins

#: Each package's version and its folder of metadata.
Installed = dict[str, tuple[str | None, Path]]


@dataclass(frozen=True)
class Mismatch:
    name: str
    file: Path
    ranges: tuple[SpecifierSet, ...]
    installed: str | None
    metadata: Path | None  # the installed package's .dist-info folder

    @property
    def locked(self) -> str:
        return " or ".join(str(each).removeprefix("==") or "any version" for each in self.ranges)

    @property
    def text(self) -> str:
        return f"{self.name} {self.locked}, and {self.installed or 'none'} is installed"

    def is_tried_out(self) -> bool:
        """Whether somebody put in a newer version after the file was written."""
        put_in = disk.changed_at(str(self.metadata)) or 0
        if not self.installed or put_in < (disk.changed_at(str(self.file)) or 0):
            return False
        named = (spec.version.removesuffix(".*") for each in self.ranges for spec in each)
        return all(Version(self.installed) >= Version(version) for version in named)

    def modules(self) -> set[str]:
        record = disk.read_text(f"{self.metadata}/RECORD")
        return {*re.findall(r"(?m)^(\w+)[/.]", record), self.name.replace("-", "_")}


def find(lock: Path, import_path: Sequence[str], python_version: str) -> list[Mismatch]:
    if lock.suffix == ".txt":
        pins = Pins(lock, _markers(python_version))
    else:
        pins = _read_lock(lock, lock.stat().st_ctime_ns, python_version)
    installed, found = _installed(import_path), []
    needed: dict[str, SpecifierSet] | None = None
    for name, (file, ranges) in sorted(pins.wanted.items()):
        version, metadata = installed.get(name, (None, None))
        is_missing = version is None and name in pins.required
        if is_missing or (version and not _satisfies(version, ranges)):
            needed = _needed_by_freshcheck(installed) if needed is None else needed
            if not (version and name in needed and _rules_out(needed[name], ranges)):
                found.append(Mismatch(name, file, tuple(ranges), version, metadata))
    return found


def _needed_by_freshcheck(installed: Installed) -> dict[str, SpecifierSet]:
    """If freshcheck is in the app's environment, the versions that it needs there, at any depth."""
    needed: dict[str, SpecifierSet] = {}
    waiting = ["freshcheck"]
    for name in waiting:
        text = disk.read_text(f"{installed[name][1]}/METADATA") if name in installed else ""
        for line in re.findall(r"(?m)^Requires-Dist: (.*)", text):
            if name != "freshcheck" and "extra ==" in line:
                continue
            try:
                requirement = Requirement(line)
            except ValueError:
                continue
            other = canonicalize_name(requirement.name)
            needed[other] = needed.get(other, SpecifierSet()) & requirement.specifier
            if other not in waiting:
                waiting.append(other)
    return needed


def _rules_out(needed: SpecifierSet, ranges: Sequence[SpecifierSet]) -> bool:
    """Whether syncing to the project's range would break freshcheck, so that nobody can do it."""
    named = [spec.version.removesuffix(".*") for each in ranges for spec in each]
    return not any(_satisfies(version, [needed]) for version in named)


@functools.lru_cache(maxsize=4)
def _read_lock(lock: Path, changed: int, python_version: str) -> Pins:
    return Pins(lock, _markers(python_version))


def _markers(python_version: str) -> dict[str, str]:
    short = ".".join(python_version.split(".")[:2])
    return {"python_full_version": python_version, "python_version": short}


def _satisfies(version: str, ranges: Sequence[SpecifierSet]) -> bool:
    try:
        return any(each.contains(Version(version), prereleases=True) for each in ranges)
    except InvalidVersion:
        return True


def _installed(import_path: Sequence[str]) -> Installed:
    """The installed versions. As with an import, the first folder that has a package wins."""
    found: Installed = {}
    for folder in import_path:
        for entry in disk.names_in(folder):
            if match := re.fullmatch(r"(.+?)(?:-(\d[^-]*)(?:-py.*)?)?\.(?:dist|egg)-info", entry):
                found.setdefault(
                    canonicalize_name(match[1]), (match[2] or "?", Path(folder, entry))
                )
    return found
