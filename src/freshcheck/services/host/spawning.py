"""The one way to start a program of the project's, so that none gets past its sandbox.

The variables say where a process belongs: if they name a sandbox, that sandbox starts it.
"""

from __future__ import annotations

import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...protocol import ENV_SANDBOX

#: Each open sandbox's own `start`, by its address.
starters: dict[str, Callable[..., subprocess.Popen[bytes]]] = {}


def start(
    argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], **options: Any
) -> subprocess.Popen[bytes]:
    """As `subprocess.Popen`. A sandbox that is not this command's holds this command already."""
    starter = starters.get(env.get(ENV_SANDBOX, ""), subprocess.Popen)
    return starter(argv, cwd=cwd, env=env, **options)
