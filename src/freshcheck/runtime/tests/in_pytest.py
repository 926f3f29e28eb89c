"""A pytest plugin that needs no entry point, since the app may not have freshcheck installed."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from .recorder import TestRecorder

_Hook = TypeVar("_Hook", bound=Callable[..., None])


def patch(recorder: TestRecorder, module: Any) -> None:
    original = module.get_config

    @functools.wraps(original)
    def get_config(*args: Any, **kwargs: Any) -> Any:
        config = original(*args, **kwargs)
        if not recorder.is_in_a_test:  # a test of a plugin may run pytest itself
            config.pluginmanager.register(_Plugin(recorder, config), "freshcheck-tests")
            if recorder.has_a_choice and hasattr(config, "stash"):  # pytest 6 has another hook
                config.pluginmanager.register(_Sieve(recorder), "freshcheck-choice")
        return config

    module.get_config = get_config


def _first(hook: _Hook) -> _Hook:
    """As `pytest.hookimpl(tryfirst=True)`, which cannot be imported here."""
    vars(hook)["pytest_impl"] = {"tryfirst": True}
    return hook


class _Sieve:
    def __init__(self, recorder: TestRecorder) -> None:
        self._recorder = recorder

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        is_a_module = collection_path.suffix == ".py" and collection_path.name != "__init__.py"
        return (is_a_module and self._recorder.may_skip(collection_path)) or None


class _Plugin:
    def __init__(self, recorder: TestRecorder, config: Any) -> None:
        self._recorder, self._config = recorder, config
        self._reports: list[Any] = []
        self._running = ""

    def _id_of(self, nodeid: str) -> str:
        file, separator, rest = nodeid.partition("::")
        return self._recorder.path_of(os.path.join(self._config.rootdir, file)) + separator + rest

    @property
    def _only_listens(self) -> bool:
        """The controller of xdist is told of its workers' tests, and runs none."""
        return bool(self._config.pluginmanager.hasplugin("dsession"))

    @_first
    def pytest_configure(self) -> None:
        if self._recorder.has_a_choice:  # a failure that the base has too must not hide a new one
            self._config.option.continue_on_collection_errors = True
            self._config.option.maxfail = 0

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed and not self._only_listens:
            self._recorder.end(self._id_of(report.nodeid), False, _error_in(report))

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        self._recorder.collected()
        items[:] = [item for item in items if self._recorder.wants(self._id_of(item.nodeid))]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._reports, self._running = [], nodeid
        if not self._only_listens:
            self._recorder.begin()

    @_first
    def pytest_runtest_setup(self, item: Any) -> None:
        if not self._recorder.has_time_for(self._id_of(item.nodeid)):
            sys.modules["_pytest.outcomes"].skip("freshcheck's time for further tests is up")

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.append(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if self._only_listens:
            return
        test, reports = self._id_of(nodeid), self._reports
        if failed := [report for report in reports if report.failed]:
            self._recorder.end(test, False, _error_in(failed[0]))
            return
        has_passed = any(each.when == "call" for each in reports) and all(r.passed for r in reports)
        self._recorder.end(test, has_passed or None)

    @_first
    def pytest_keyboard_interrupt(self) -> None:
        if self._recorder.is_in_a_test:
            self._recorder.end(self._id_of(self._running), None)
        self._recorder.interrupted()


def _error_in(report: Any) -> str:
    if crash := getattr(report.longrepr, "reprcrash", None):
        return str(crash.message)
    lines = str(report.longrepr).splitlines()
    marked = [line[1:].strip() for line in lines if line.startswith("E ")]
    return marked[-1] if marked else "".join(lines[-1:])
