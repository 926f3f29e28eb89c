"""Keeps a subprocess in the sandbox, also where the app gives it variables of its own."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from typing import Any

from ...protocol import ENV_SANDBOX
from ..import_hooks import Patches
from .line import ADDRESS

_BOOTSTRAP = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "bootstrap")


def _held(env: Mapping[Any, Any]) -> dict[str, str]:
    given = {os.fsdecode(name): os.fsdecode(value) for name, value in env.items()}
    path = filter(None, [_BOOTSTRAP, *given.get("PYTHONPATH", "").split(os.pathsep)])
    return {**given, ENV_SANDBOX: ADDRESS, "PYTHONPATH": os.pathsep.join(dict.fromkeys(path))}


def _patch(module: Any) -> None:
    original = module.Popen.__init__

    @functools.wraps(original)
    def init(self: Any, *args: Any, env: Mapping[Any, Any] | None = None, **kwargs: Any) -> None:
        if len(args) <= 10:  # `env` is the eleventh
            kwargs["env"] = _held(os.environ if env is None else env)
        original(self, *args, **kwargs)

    module.Popen.__init__ = init


PATCHES: Patches = {"subprocess": _patch}
