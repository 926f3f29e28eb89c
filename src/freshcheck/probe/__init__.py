"""`freshcheck probe` as a function: restart the server, send a request, and judge the answer."""

import sys

from ..evidence.verdict import Verdict
from ..verify.result import ProbeResult
from . import _aliases
from .api import probe

__all__ = ["ProbeResult", "Verdict", "probe"]

_aliases.install(sys.modules[__name__])
