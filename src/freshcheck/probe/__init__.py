"""Restart, request, compare, judge."""

from typing import TYPE_CHECKING

from .api import probe
from .verdict import Verdict

if TYPE_CHECKING:
    from .result import ProbeResult

__all__ = ["ProbeResult", "Verdict", "probe"]


def __getattr__(name: str) -> object:
    # The command imports this package before it launches the server, and has no result yet.
    if name != "ProbeResult":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .result import ProbeResult

    return ProbeResult
