"""Runs someone else's program as if the shell had, and leaves nothing of it behind."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import psutil

from ..errors import UsageError
from ..protocol import ENV_LAUNCH
from ..services.host import interrupts, processes, spawning
from ..services.host.processes import ask
from ..services.watch.supervisor import has_the_keyboard

#: Every process of one run carries it, so even one that has left its parent is found.
_MARKER = "FRESHCHECK_EXEC"
_PASSED_ON = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_TICK = 0.1


def run(
    argv: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    *,
    output: IO[bytes] | None = None,
) -> int:
    """The exit code, as a shell gives it. With `output`, the program has no terminal input."""
    tool = _ToolProcesses(env.get(ENV_LAUNCH))
    streams: dict[str, Any] = {}
    if output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
    with tool.passing_signals_on():
        try:
            tool.start(argv, cwd=folder, env={**env, _MARKER: tool.mark}, **streams)
            while (code := tool.wait()) is None:
                pass
        finally:
            tool.stop()
    return code if code >= 0 else 128 - code


class _ToolProcesses:
    """It stays in our process group, so that it keeps the terminal, Ctrl-Z included."""

    def __init__(self, own_launch: str | None) -> None:
        self._own_launch = own_launch  # set if freshcheck itself runs inside a launch
        self.mark = os.urandom(8).hex()
        self._child: subprocess.Popen[bytes] | None = None
        self._seen: set[psutil.Process] = set()
        self._signals: list[int] = []
        self._terminations = 0

    def start(self, argv: Sequence[str], **options: Any) -> None:
        try:
            with interrupts.deferred():
                self._child = spawning.start(argv, **options)
                self._seen.add(psutil.Process(self._child.pid))
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise UsageError(f"Cannot run `{argv[0]}`: {reason}.", next="Correct it.") from None

    def wait(self) -> int | None:
        assert self._child
        # A descendant that clears its environment can be known only while its parent lives.
        self._seen = processes.with_descendants(filter(processes.is_alive, self._seen))
        while self._signals:
            number = self._signals.pop(0)
            self._terminations += number == signal.SIGTERM
            # All of them get it, as from a terminal: a shell would not pass it on.
            for process in self._members():
                sent = signal.SIGKILL if self._terminations > 1 else number
                ask(partial(process.send_signal, sent))
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._child.wait(_TICK)
        return None

    def stop(self) -> None:
        if self._child:
            processes.stop(self._members)
            self._child.poll()

    def _members(self) -> list[psutil.Process]:
        """The tool's processes, except a server that it had freshcheck start."""
        found = []
        for process in processes.everyone():
            env = ask(process.environ) or {}
            served = env.get(ENV_LAUNCH) not in (None, self._own_launch)
            if not served and (process in self._seen or env.get(_MARKER) == self.mark):
                found.append(process)
        return found

    @contextlib.contextmanager
    def passing_signals_on(self) -> Iterator[None]:
        with contextlib.ExitStack() as restore:
            for name in _PASSED_ON if threading.current_thread() is threading.main_thread() else ():
                number = getattr(signal, name)
                # An ignored signal stays ignored, as under nohup.
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    restore.callback(signal.signal, number, signal.signal(number, self._on_signal))
            yield

    def _on_signal(self, number: int, frame: object) -> None:
        # The terminal has sent Ctrl-C to the tool already, and a second one means "abort".
        if not (number in (signal.SIGINT, signal.SIGQUIT) and has_the_keyboard()):
            self._signals.append(number)
