"""Gives each test of a command its own canaries and outcome, on pytest and on unittest.

Django's runner is unittest's. A test's id is its file, its classes and its name, joined by `::`.
"""

from __future__ import annotations

from functools import partial

from ..import_hooks import when_imported
from ..work import Work
from ..zones import Zones
from . import in_pytest, in_unittest
from .recorder import TestRecorder


def install(work: Work, zones: Zones) -> None:
    recorder = TestRecorder(work, zones)
    when_imported("_pytest.config", partial(in_pytest.patch, recorder))
    when_imported("unittest.case", partial(in_unittest.patch_cases, recorder))
    when_imported("unittest.suite", partial(in_unittest.patch_suites, recorder))
    when_imported("unittest.loader", partial(in_unittest.patch_loader, recorder))
