"""The metadata of the project's own install, which was made from its `pyproject.toml`.

An editable install follows edits to the code, but keeps the entry points and the version that it
was installed with.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from .. import disk
from .derivation import Derivation, Project

ENTRY_POINTS = "entry_points.txt"
_METADATA = ("METADATA", "PKG-INFO")
_COMMANDS = ("console_scripts", "gui_scripts")  # a server is not changed by these


def derivations(product: str, project: Project) -> Iterator[Derivation]:
    folder, name = os.path.split(product)
    if name not in (ENTRY_POINTS, *_METADATA) or not (source := manifest_of(folder, project.root)):
        return
    compare = _has_the_entry_points if name == ENTRY_POINTS else _has_the_version
    yield Derivation(product, source, partial(compare, product, source))


def manifest_of(metadata: str, root: str) -> str | None:
    """The `pyproject.toml` under `root` that this `.dist-info` or `.egg-info` was made from."""
    folders = []
    if metadata.endswith(".egg-info"):
        above = os.path.dirname(metadata)
        folders = [above, above.removesuffix(os.sep + "src")]
    elif origin := disk.read(os.path.join(metadata, "direct_url.json")):
        folders = [_local_folder(origin)]
    for folder in folders:
        manifest = os.path.join(folder, "pyproject.toml")
        if manifest.startswith(root + os.sep) and os.path.isfile(manifest):
            return manifest
    return None


def _local_folder(direct_url: bytes) -> str:
    from urllib.parse import unquote

    try:
        url = str(json.loads(direct_url)["url"])
    except (ValueError, LookupError, TypeError):
        return ""
    if not url.startswith("file://"):
        return ""
    return os.path.realpath(unquote(url.removeprefix("file:///" if os.name == "nt" else "file://")))


def _has_the_entry_points(product: str, source: str) -> bool:
    manifest = _read_toml(source)
    table = manifest.get("project", {})
    plugins = manifest.get("tool", {}).get("poetry", {}).get("plugins")
    if plugins is None and (not table or "entry-points" in table.get("dynamic", ())):
        return True  # they come from somewhere else
    declared = set()
    for group, entries in {**(plugins or {}), **table.get("entry-points", {})}.items():
        for name, target in entries.items():
            declared.add((group, _squeezed(f"{name}={target}")))
    installed, group = set(), ""
    for line in map(_squeezed, disk.read_text(product).splitlines()):
        if line.startswith("["):
            group = line.strip("[]")
        elif line:
            installed.add((group, line))
    return all(group in _COMMANDS for group, _ in declared ^ installed)


def _has_the_version(product: str, source: str) -> bool:
    declared = str(_read_toml(source).get("project", {}).get("version", ""))
    if not declared.replace(".", "").isdigit():
        return True  # it is dynamic, or has a suffix that installers respell
    return f"Version: {declared}" in disk.read_text(product).splitlines()


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _read_toml(path: str) -> dict[str, Any]:
    """Empty if it cannot be parsed. On Python 3.10 that takes `tomli` in the app's environment."""
    try:
        if sys.version_info >= (3, 11):
            import tomllib
        else:
            import tomli as tomllib
        return tomllib.loads(disk.read_text(path))
    except (ImportError, ValueError):
        return {}
