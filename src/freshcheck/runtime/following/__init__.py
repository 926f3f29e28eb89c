"""Follows a probe's request into threads, tasks and greenlets, and notes the crashes there."""

from __future__ import annotations

import contextlib

from ..canary.patching import PatchSet
from . import exceptions, threads

_patches = PatchSet({**exceptions.HOOKS, **threads.HOOKS})


def following() -> contextlib.AbstractContextManager[None]:
    """Apply the patches for as long as a probe lasts."""
    threads.watch_forks()
    return _patches.applied()
