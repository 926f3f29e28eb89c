"""Parses with the app's own Python what the one that runs freshcheck cannot.

The server names its interpreter. That is remembered, so that a command with no server, such as a
hook, sees the same change. Until then, the project's `.venv` stands in.
"""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from .. import state
from ..errors import UsageError

T = TypeVar("T")

_NAME = "interpreter.json"
_IN_A_PROJECT = (".venv/bin/python", ".venv/Scripts/python.exe")
_TIMEOUT = 60
_SCRIPT = """
import pickle, sys
sys.path.append(sys.argv[1])
function, arguments = pickle.load(sys.stdin.buffer)
pickle.dump(function(*arguments), sys.stdout.buffer, 4)
"""


def remember(root: Path, python: str) -> bool:
    """Note the server's interpreter. True if that is news."""
    if not os.path.isfile(python) or os.path.realpath(python) == _find(root):
        return False
    with contextlib.suppress(OSError):
        state.save(state.folder(root) / _NAME, {"python": python})
    return True


def call(root: Path, otherwise: T, function: Callable[..., T], *arguments: object) -> T:
    """Call a function of this package in the app's Python, if that is another one and works."""
    python = _find(root)
    if python == os.path.realpath(sys.executable):
        return otherwise
    answer = _run(python, pickle.dumps((function, arguments), 4))
    if answer is None:
        return otherwise
    result: T = pickle.loads(answer)
    return result


def _find(root: Path) -> str:
    """The real path of the app's Python, or else of ours."""
    candidates = [str(root / name) for name in _IN_A_PROJECT]
    with contextlib.suppress(UsageError, KeyError):
        candidates.insert(0, str(state.load(state.location(root) / _NAME)["python"]))
    return os.path.realpath(next(filter(os.path.isfile, candidates), sys.executable))


@functools.lru_cache(maxsize=64)
def _run(python: str, request: bytes) -> bytes | None:
    # Isolated and without site-packages, so that none of the app's code runs.
    argv = [python, "-I", "-S", "-c", _SCRIPT, str(Path(__file__).parents[2])]
    try:
        done = subprocess.run(
            argv, input=request, capture_output=True, timeout=_TIMEOUT, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout
