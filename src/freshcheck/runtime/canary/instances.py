"""Hears which attributes are read from the instances of a class, whoever reads them.

So a canary sees Django read `self.template_name`, though no expression of the project does.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

#: Told the instance, the attribute's name, and the frame that reads it.
Listener = Callable[[object, str, FrameType], None]


def listen(undo: contextlib.ExitStack, kind: type[Any], listener: Listener) -> None:
    """Until `undo` closes. A metaclass is not told, and none of the class's own values moves."""
    own = vars(kind).get("__getattribute__")

    def get(instance: Any, name: str) -> Any:
        listener(instance, name, sys._getframe(1))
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


def declares(kind: type, name: str) -> bool:
    """Whether the class itself has that attribute, be it from its body or from its metaclass."""
    if name == "__dict__":  # from which pydantic serialises all the fields of a model
        return "model_config" in vars(kind)
    return name in vars(kind) and not name.startswith("__")
