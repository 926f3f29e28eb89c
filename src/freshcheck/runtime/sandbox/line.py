"""Asks the command that holds the sandbox: one line of JSON each way."""

from __future__ import annotations

import _socket
import errno
import json
import os
from typing import Any

from ...protocol import ENV_SANDBOX

# Read once, since an app may clear its environment.
ADDRESS = os.environ.get(ENV_SANDBOX, "")


class SandboxError(PermissionError):
    """The sandbox refuses something, or cannot stand in for it."""


def ask(kind: str, **details: object) -> Any:
    """It uses the bare socket type, which neither gevent nor eventlet replaces."""
    line = _socket.socket(_socket.AF_UNIX)
    try:
        line.settimeout(None)
        line.connect(ADDRESS)
        line.sendall(json.dumps([kind, details]).encode() + b"\n")
        reply = json.loads(b"".join(iter(lambda: line.recv(65536), b"")))
    except (OSError, ValueError):
        raise SandboxError("freshcheck: the sandbox of this process has ended.") from None
    finally:
        line.close()
    if "error" not in reply:
        return reply["answer"]
    if reply["number"] != errno.EACCES:  # as the system itself would have answered
        raise OSError(reply["number"], reply["error"])
    raise SandboxError(errno.EACCES, f"freshcheck: {reply['error']}")
