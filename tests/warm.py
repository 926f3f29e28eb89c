"""Runs the `freshcheck` command in a fork of a process that has already imported it.

Imports are about half of what a short command costs, and the tests run thousands of commands.
`pytest --cold` starts the installed script for each one instead.
"""

import contextlib
import importlib
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time

SCRIPT = os.path.join(os.path.dirname(sys.executable), "freshcheck")
# What runs in the app's process, or takes long to import for the few tests that need it.
_LEFT_OUT = {"__main__", "asgi", "attach", "django", "pytest_plugin", "runtime", "wsgi"}
_LEFT_OUT |= {"contract", "mcp"}


class Warm:
    def __init__(self, folder, env):
        self._address = str(folder / "socket")
        self._python_settings = _python_settings(env)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(self._address)
            listener.listen()
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, __file__, str(listener.fileno())],
                cwd=folder,
                env=env,
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
            )

    def can_run(self, env):
        """The interpreter reads its own variables only when it starts."""
        return _python_settings(env) == self._python_settings

    def run(self, args, cwd, env, input):
        """The exit code, the output and the error output."""
        with contextlib.ExitStack() as stack:
            streams = [stack.enter_context(tempfile.TemporaryFile("a+")) for _ in range(3)]
            streams[0].write(input)
            streams[0].seek(0)
            channel = stack.enter_context(socket.socket(socket.AF_UNIX))
            channel.connect(self._address)
            socket.send_fds(channel, [b"."], [each.fileno() for each in streams])
            order = [[os.fsdecode(each) for each in args], str(cwd), env]
            channel.sendall(json.dumps(order).encode() + b"\n")
            code = int(channel.recv(16))
            for each in streams:
                each.seek(0)
            return code, streams[1].read(), streams[2].read()

    def close(self):
        self._process.communicate()


_START = "import runpy, sys; del sys.path[0]; runpy.run_path(sys.argv[1], run_name='__main__')"


def _python_settings(env):
    return {name: env[name] for name in env if name.startswith(("PYTHON", "LC_", "LANG"))}


def _import_below(name):
    module = importlib.import_module(name)
    for found in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if found.name not in _LEFT_OUT:
            _import_below(f"{name}.{found.name}")


def _serve(listener):
    """Returns only in a fork, which is then to run one command."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as channel:
            if os.fork() == 0:
                listener.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return _become_the_command(channel)
    sys.exit()


def _become_the_command(channel):
    streams = socket.recv_fds(channel, 1, 3)[1]
    with channel.makefile() as lines:
        args, cwd, env = json.loads(lines.readline())
    if pid := os.fork():
        with contextlib.suppress(OSError):
            channel.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.argv = [SCRIPT, *args]


if __name__ == "__main__":
    sys.modules["httpx._main"] = None
    _import_below("freshcheck")
    _serve(socket.socket(fileno=int(sys.argv[2])))
    sys.modules["freshcheck.cli"].main()
