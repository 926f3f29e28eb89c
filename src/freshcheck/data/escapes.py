"""Refuses, before it starts, a command whose Python would run without the sandbox's hook."""

from __future__ import annotations

import re
from pathlib import Path

from ..errors import NoSandboxError
from ..services import cmdline

_PYTHON = re.compile(r"python[\d.]*")
# With these, Python does not run the `sitecustomize` that attaches freshcheck.
_DETACHING_FLAG = re.compile(r"-[A-Za-z]*[IES][A-Za-z]*")
_CLEARING_FLAGS = ("-i", "--ignore-environment")


def refuse(name: str, command: cmdline.Command | None) -> None:
    """`name` says where the command comes from, such as a setting."""
    for program in cmdline.parse(command):
        if _is_detached(program):
            raise NoSandboxError(
                f"{name} runs {' '.join(program.words)}, which a sandbox cannot give its copies "
                "of the data: freshcheck is not attached to a program that is started in that way.",
                next="Leave out -I, -E, -S or `env -i`.",
            )


def _is_detached(program: cmdline.SimpleCommand) -> bool:
    # The program's words begin after `env`, so that its flags come first.
    if program.words[0] in _CLEARING_FLAGS:
        return True
    is_after_python = False
    for word in program.launcher:
        if is_after_python and _DETACHING_FLAG.fullmatch(word) and word[1] not in "WX":
            return True
        is_after_python |= bool(_PYTHON.fullmatch(Path(word).name))
    return False
