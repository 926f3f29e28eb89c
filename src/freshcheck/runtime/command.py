"""Arms canaries for the whole life of a Python command, such as a script or a test run."""

from __future__ import annotations

import atexit
import os
import signal
import sys
from functools import partial
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import TYPE_CHECKING, Any

from ..system import disk, mailbox, names
from . import guard, queues
from .canary import tracing
from .ledger import bytecode
from .process import Process
from .work import Work

if TYPE_CHECKING:
    from .crashes.log import CrashLog


def follow(process: Process, token: str) -> None:
    """Every thread and fork counts, and each process writes a report of its own."""
    work = Work(process, mailbox.new_ticket(token), whole_process=True)
    if work.trace is None:
        return
    guard.quietly(process.ledger, queues.install)
    tracing.trace_everything(work.trace)
    work.trace.on_news = partial(_report_news, work)
    os.register_at_fork(after_in_child=partial(setattr, work.trace, "on_news", work.answered))
    os.register_at_fork(after_in_child=work.forked)
    atexit.register(_last_report, process, work)
    from . import tests  # not at the top, which every server's boot imports

    tests.install(work, process.ledger.zones)
    if work.plan.is_a_rerun and work.trace.crashes:
        _note_failed_imports(process, work.trace.crashes)
    script = process.ledger.zones.relative(os.path.realpath(sys.argv[0]))
    if script in work.plan.sources:
        _rewrite_the_script(process)


def _note_failed_imports(process: Process, log: CrashLog) -> None:
    """Those of the project's modules, whoever catches the error, and one that ends the program."""
    execute, previous = SourceFileLoader.exec_module, sys.excepthook

    def exec_module(loader: SourceFileLoader, module: Any) -> None:
        try:
            execute(loader, module)
        except Exception:
            path = process.ledger.zones.relative(loader.path)
            log.broke_import |= log.is_own_file(loader.path) and not names.is_test(path)
            raise

    def excepthook(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        log.broke_import |= isinstance(error, ImportError)
        previous(kind, error, traceback)

    setattr(SourceFileLoader, "exec_module", exec_module)  # noqa: B010
    sys.excepthook = excepthook


def _report_news(work: Work) -> None:
    """At once, since a pool's process ends with no exit handlers.

    But a test runner reports at its exit. The test in hand may have mocked what a report calls.
    """
    pools = sys.modules.get("multiprocessing.process")
    is_in_a_pool = pools is not None and pools.parent_process() is not None
    if is_in_a_pool or not ("pytest" in sys.modules or "unittest.mock" in sys.modules):
        work.answered()


def _last_report(process: Process, work: Work) -> None:
    if work.is_a_test_run:  # which is sent Ctrl-C twice at its time limit
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    process.app_loaded()
    work.stamp()
    work.answered()


def _rewrite_the_script(process: Process) -> None:
    """Python compiles the main script with no loader, so run its twin just before it would."""

    def run_in_its_place(event: str, args: tuple[Any, ...]) -> None:
        if event != "cpython.run_file":
            return
        twin = guard.quietly(process.ledger, _twin, process, args[0])
        if twin is None:
            return
        namespace = vars(sys.modules["__main__"])
        loader = SourceFileLoader("__main__", args[0])
        namespace.update(__file__=args[0], __cached__=None, __loader__=loader)
        try:
            exec(twin, namespace)
        except (Exception, KeyboardInterrupt) as error:
            own_frames = error.__traceback__ and error.__traceback__.tb_next
            sys.excepthook(type(error), error.with_traceback(own_frames), own_frames)
            sys.exit(1 if isinstance(error, Exception) else 128 + signal.SIGINT)
        sys.exit(0)

    vars(run_in_its_place)["__cantrace__"] = True  # or a debugger could not stop in the script
    sys.addaudithook(run_in_its_place)


def _twin(process: Process, path: str) -> CodeType | None:
    code = bytecode.compile_quietly(disk.read(path), path)
    if code is None or process.imports.rewrite is None:
        return None
    return process.imports.rewrite(code)
