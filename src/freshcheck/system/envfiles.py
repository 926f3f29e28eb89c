"""What the .env files hold."""

from __future__ import annotations

import os
import re
import time
from typing import NamedTuple

from . import disk, names

_ASSIGNMENT = (
    r"""(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.]*)[ \t]*=[ \t]*"""
    r"""("((?:[^"\\]|\\.)*)".*|'([^']*)'.*|(.*?)(?:(?<=[ \t])#.*)?$)"""
)


def files_in(root: str) -> list[str]:
    paths = (os.path.join(root, name) for name in disk.names_in(root) if names.is_dotenv(name))
    return sorted(filter(os.path.isfile, paths))


class Assignment(NamedTuple):
    """A line as loaders may read it. `Order #1` is `Order` to python-dotenv, but not to all."""

    text: str  # all that follows the equals sign
    value: str  # without quotes or a comment

    def gives(self, loaded: str) -> bool:
        return loaded in self


def assignments_in(path: str) -> dict[str, Assignment]:
    return {
        key: Assignment(text.strip(), double + single + bare.strip())
        for key, text, double, single, bare in re.findall(_ASSIGNMENT, disk.read_text(path))
    }


def values_in(path: str) -> dict[str, str]:
    return {key: line.value for key, line in assignments_in(path).items()}


def could_give(value: str, loaded: str) -> bool:
    """Whether a file's value can be read as that one. Loaders differ in what they expand."""
    literal = re.split(r"\$\{[^}]*\}|\$\w*|\\.", value)
    return bool(re.fullmatch(".*".join(map(re.escape, literal)), loaded, re.S))


def pairs_in(root: str) -> list[tuple[str, str]]:
    """Each name and value in the root's .env files."""
    return [pair for path in files_in(root) for pair in values_in(path).items()]


def keys_in(root: str) -> set[str]:
    return {key for key, _ in pairs_in(root)}


def at_launch(root: str) -> str:
    """A note for the server's environment, so that later children can tell which keys moved."""
    salt = os.urandom(8).hex()
    notes = (
        f"{key}={seal(salt, path, line.text)}"
        for path in files_in(root)
        for key, line in assignments_in(path).items()
    )
    return " ".join((salt, str(time.time()), *notes))


def seal(salt: str, path: str, value: str) -> str:
    name = disk.digest(os.fsencode(os.path.basename(path)))[:4]
    return name + disk.digest((salt + value).encode(errors="replace"))[:12]
