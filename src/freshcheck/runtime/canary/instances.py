"""Hears when one of a class's own attributes is read from an instance, whoever reads it.

So a canary sees Django read `self.template_name`, though no expression of the project does.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any


def listen(
    undo: contextlib.ExitStack, kind: type[Any], listener: Callable[[FrameType], None]
) -> None:
    """`listener` gets each reader's frame, until `undo` closes. The metaclass is not told."""
    own = vars(kind).get("__getattribute__")

    def get(instance: Any, name: str) -> Any:
        if _declares(kind, name):
            listener(sys._getframe(1))
        return own(instance, name) if own else super(kind, instance).__getattribute__(name)

    def restore() -> None:
        if vars(kind).get("__getattribute__") is not get:
            return
        if own:
            type.__setattr__(kind, "__getattribute__", own)
        else:
            type.__delattr__(kind, "__getattribute__")

    with contextlib.suppress(TypeError):  # it is written in C, or its metaclass is
        type.__setattr__(kind, "__getattribute__", get)
        undo.callback(restore)


def _declares(kind: type, name: str) -> bool:
    """Whether the class itself has that attribute, be it from its body or from its metaclass."""
    if name == "__dict__":  # from which pydantic serialises all the fields of a model
        return "model_config" in vars(kind)
    return name in vars(kind) and not name.startswith("__")
