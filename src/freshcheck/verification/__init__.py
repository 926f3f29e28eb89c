"""Proves a whole change: its tests, the saved checks, the earlier probes, and then a search."""

from .api import verify
from .result import VerifyResult

__all__ = ["VerifyResult", "verify"]
