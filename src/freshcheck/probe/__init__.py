"""`freshcheck probe` as a function: restart the server, send a request, and judge the answer."""

from ..evidence.verdict import Verdict
from ..verify.result import ProbeResult
from .api import probe

__all__ = ["ProbeResult", "Verdict", "probe"]
