"""Follows unittest's test cases, whichever runner has loaded them."""

from __future__ import annotations

import functools
import re
import sys
from typing import Any

from ...system import names
from .recorder import TestRecorder


def patch_cases(recorder: TestRecorder, module: Any) -> None:
    original = module.TestCase.run

    @functools.wraps(original)
    def run(test: Any, result: Any = None) -> Any:
        if result is None or recorder.is_in_a_test:  # pytest has begun it
            return original(test, result)
        if not recorder.has_time_for(_id_of(recorder, test)):
            return result
        _go_on_after_failures(recorder, result)
        listener = _Listener(result)
        recorder.begin()
        try:
            original(test, listener)
        finally:
            recorder.end(_id_of(recorder, test), listener.passed, listener.error)
            if sys.exc_info()[0] is KeyboardInterrupt:
                recorder.interrupted()
        return result

    module.TestCase.run = run


def patch_suites(recorder: TestRecorder, module: Any) -> None:
    add_test = module.BaseTestSuite.addTest
    add_error = module.TestSuite._addClassOrModuleLevelException

    def add_if_wanted(suite: Any, test: Any) -> None:
        recorder.collected()
        is_a_case = hasattr(test, "_testMethodName") and not _is_unimportable(test)
        if recorder.is_in_a_test or not is_a_case or recorder.wants(_id_of(recorder, test)):
            add_test(suite, test)

    def note_error(suite: Any, result: Any, error: Exception, name: str, *more: Any) -> None:
        """`name` is like `setUpClass (shop.tests.CartTest)`."""
        if type(error).__name__ != "SkipTest" and not recorder.is_in_a_test:
            dotted = name.partition("(")[2].rstrip(")")
            owner, _, kind = (dotted, "", "") if dotted in sys.modules else dotted.rpartition(".")
            test = "::".join(filter(None, (_file_of(recorder, owner), kind)))
            recorder.end(test, False, _text(error))
            _go_on_after_failures(recorder, result)
        add_error(suite, result, error, name, *more)

    module.BaseTestSuite.addTest = add_if_wanted
    module.TestSuite._addClassOrModuleLevelException = note_error


def patch_loader(recorder: TestRecorder, module: Any) -> None:
    matches, discover = module.TestLoader._match_path, module.TestLoader.discover

    def match_if_wanted(loader: Any, name: str, file: str, pattern: str) -> bool:
        return bool(matches(loader, name, file, pattern)) and not recorder.may_skip(file)

    @functools.wraps(discover)
    def note_discovery(*args: Any, **kwargs: Any) -> Any:
        recorder.collected()
        return discover(*args, **kwargs)

    module.TestLoader._match_path = match_if_wanted
    module.TestLoader.discover = note_discovery


def _go_on_after_failures(recorder: TestRecorder, result: Any) -> None:
    """A failure that the base has too must not hide a new one."""
    if recorder.has_a_choice:
        result.failfast = False


class _Listener:
    """Stands in for the runner's result, and hears how one test ends."""

    def __init__(self, result: Any) -> None:
        self._result = result
        self.passed: bool | None = None
        self.error = ""

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._result, name)
        if name not in ("addSuccess", "addError", "addFailure", "addSubTest"):
            return found

        def hear(test: Any, *details: Any) -> Any:
            if name == "addSuccess":
                self.passed = True
            elif details[-1] is not None:  # a subtest that passes has no exception
                self.passed, self.error = False, self.error or _text(details[-1][1])
            return found(test, *details)

        return hear


def _is_unimportable(test: Any) -> bool:
    """The loader puts such a test in the place of a module that raised."""
    return type(test).__name__ == "_FailedTest"


def _id_of(recorder: TestRecorder, test: Any) -> str:
    if _is_unimportable(test):
        files = map(recorder.path_of, re.findall(r'File "([^"]+)"', str(test._exception)))
        own = (path for path in files if names.is_test(path) and not path.startswith(("/", "..")))
        return next(own, str(test._testMethodName))
    kind = type(test)
    if kind.__module__ in ("doctest", "unittest.case"):
        return str(test.id())
    classes = kind.__qualname__.replace(".", "::")
    return f"{_file_of(recorder, kind.__module__)}::{classes}::{test._testMethodName}"


def _file_of(recorder: TestRecorder, module: str) -> str:
    file = getattr(sys.modules.get(module), "__file__", None)
    return recorder.path_of(file) if file else module


def _text(error: BaseException) -> str:
    try:
        message = str(error).strip()
    except Exception:
        message = ""
    if message.startswith("Failed to import test module"):
        return message.rpartition("\n")[2]
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
