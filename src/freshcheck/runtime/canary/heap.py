"""Finds live objects by their class, such as the functions and templates that get canaries."""

from __future__ import annotations

import functools
import gc
import itertools
from typing import Any

# Python freezes a few hundred objects by itself. More than that is the app's doing.
_FROZEN_BY_THE_APP = 2000


def instances(kind: type) -> list[Any]:
    """Every live object of this class or a subclass, also those that the app has frozen."""
    frozen = gc.get_freeze_count() > _FROZEN_BY_THE_APP
    if frozen:
        gc.unfreeze()
    found = _sifted(kind)
    if frozen:
        gc.freeze()
    return found


def _sifted(kind: type) -> list[Any]:
    """Lists the heap, sifts it and lets it go in one call into C, so no other thread runs between.

    The list includes tuples that other threads are still building. If such a thread goes on while
    the list holds its tuple, its `tuple(...)` raises `SystemError`.
    """
    everything: list[object] = []
    # Not `isinstance`, which would wake lazy objects by asking for their `__class__`.
    is_wanted = functools.partial(type.__subclasscheck__, kind)
    fill = map(everything.extend, itertools.starmap(gc.get_objects, [()]))
    sift = itertools.compress(everything, map(is_wanted, map(type, everything)))
    let_go = map(list.clear, [everything])
    return list(itertools.chain(fill, sift, let_go))[1:-1]  # `fill` and `let_go` each give a None
