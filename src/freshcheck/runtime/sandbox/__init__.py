"""The part of a sandbox that runs in each of its Python processes.

It points database drivers at the sandbox's copies, catches mail, and asks before the process writes
or connects anywhere else. The command answers over a Unix socket. With no answer there is no
connection, so a process that outlives its command never falls back to the real data.
"""

from __future__ import annotations

import os
import sys
from functools import partial
from typing import Any

from ..import_hooks import Patch, when_imported
from . import (
    files,
    later_files,
    mail,
    mysql,
    network,
    other_databases,
    packages,
    postgres,
    redis,
    sqlite,
    subprocesses,
)
from .line import ask


def install() -> None:
    rules = ask("rules")
    _import_from_the_copy(rules["real_top"], rules["top"], rules["root"])
    for driver in (sqlite, postgres, mysql, redis, mail, subprocesses):
        _patch_all(driver.PATCHES)
    if not rules["refuses"]:
        return
    packages.keep_bytecode_in(rules["bytecode"])
    files.guard_writes(rules["own_folders"])
    if rules["old_as_of"]:
        later_files.guard_reads(
            rules["old_as_of"], [*rules["own_folders"], *rules["state_folders"]]
        )
    sqlite.guard_other_ways(is_held_by_the_kernel=rules["holds_files"])
    network.guard()
    _patch_all({"uvloop": network.patch_uvloop})
    if not rules["holds_connections"]:
        _patch_all(other_databases.PATCHES)


def _import_from_the_copy(real_top: str, top: str, root: str) -> None:
    """Point an editable install at the copy of the tree, not at the working tree."""
    for index, entry in enumerate(sys.path):
        is_inside = (entry + os.sep).startswith(real_top + os.sep)
        is_installed = "site-packages" in entry or entry.startswith(sys.base_prefix + os.sep)
        if is_inside and not is_installed:
            sys.path[index] = top + entry[len(real_top) :]
    # Other editable installs go through a finder, which is asked only after the path.
    sys.path += [folder for folder in (os.path.join(root, "src"), root) if os.path.isdir(folder)]


def _patch_all(patches: dict[str, Patch]) -> None:
    for name, patch in patches.items():
        when_imported(name, partial(_apply, patch))


def _apply(patch: Patch, module: Any) -> None:
    """A release that moved the spot must not go on to connect to the real data."""
    try:
        patch(module)
    except AttributeError:
        ask("unsupported", what=f"what this release of {module.__name__} connects to")
