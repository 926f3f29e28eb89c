"""What a request, a job or a command did besides answering, and how two of them differ. No I/O."""

from .differences import EffectDifference, differences
from .record import Effects

__all__ = ["EffectDifference", "Effects", "differences"]
