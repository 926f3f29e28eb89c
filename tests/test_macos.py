"""What macOS does differently, as far as Linux can imitate it."""

import contextlib
import errno
import os
import socket
import sys
from types import SimpleNamespace

import psutil
import pytest

from freshcheck.services import commands
from freshcheck.services.host.processes import Identity
from freshcheck.services.proxy import Proxy
from freshcheck.system import disk, names, root, start_time
from tests.scratch import FRESH, STALE, VERIFIED, free_port, is_alive, wait_for

# The command, with psutil as it is for a plain user: the shell's environment is hidden, the
# system-wide list is refused, and a process out of reach raises what is not a psutil.Error.
COMMAND = """
import os, psutil
from freshcheck.cli import main

def refusing(name, error):
    original = getattr(psutil.Process, name)

    def method(self, *args):
        if self.pid in (1, os.getppid()):
            raise error
        return {} if name == "environ" and self.name() == "sh" else original(self, *args)

    setattr(psutil.Process, name, method)

refusing("environ", SystemError("proc_environ returned a result with an exception set"))
refusing("cmdline", SystemError("proc_cmdline returned a result with an exception set"))
refusing("net_connections", RuntimeError("proc_pidinfo(PROC_PIDLISTFDS) 2/2 syscall failed"))
refusing("cwd", psutil.AccessDenied())
psutil.LINUX, psutil.MACOS, psutil.net_connections = False, True, None
main()
"""

# The server, with no inotify, and no more known of a process than its start and its parent.
IN_THE_SERVER = """
import os
from freshcheck.system import inotify
from freshcheck.system import start_time

of, inotify.open_queue = start_time.of, lambda: None
start_time.of = lambda pid: (b := of(pid)) and start_time.Start(b.pid, b.at, b.parent, b.forked)
value = lambda _: {"value": os.environ["VALUE"]}
"""

RELOADER = """
import os, subprocess, sys

open("../loading", "w").close()
open("../go").read()
env = {**os.environ, "VALUE": "old", "RUN_MAIN": "true"}
subprocess.run([sys.executable, "app.py", sys.argv[1]], env=env)
"""


def test_a_server_is_started_found_compared_and_stopped(project):
    def freshcheck(name, *args):
        return project.run(sys.executable, "-c", COMMAND, name, "--json", *args)

    (project.root.parent / "private").mkdir()
    (project.root.parent / "tmp").symlink_to("private")
    project.env["TMPDIR"] = str(project.root.parent / "tmp")
    port = free_port()
    project.app(url=f"http://127.0.0.1:{port}", command="python app.py {port}; true").commit()
    assert freshcheck("up").verdict == FRESH
    project.edit("logic.py")
    assert freshcheck("status").verdict == STALE
    assert freshcheck("probe", "/value", "--restart", "never", "-e", "$.a absent").verdict == STALE
    assert freshcheck("probe", "/value", "--isolated", "--changed", "$.value").verdict == VERIFIED
    # With no command, it is restarted as it was started, though its shell shows no environment.
    project.configure(url=f"http://127.0.0.1:{port}")
    assert freshcheck("up").verdict == FRESH
    launched = project.processes()
    assert all("PATH" in process.environ() for process in launched)
    assert freshcheck("down").json["stopped"]
    assert not any(is_alive(process.pid) for process in launched)


def test_a_variable_that_a_reloader_may_still_export_is_not_fresh(project):
    project.write({".env": "VALUE=old\n", "reloader.py": RELOADER})
    project.app(logic=IN_THE_SERVER, added=True)
    os.mkfifo(project.root.parent / "go")
    server = project.spawn("python reloader.py {port}")
    wait_for((project.root.parent / "loading").exists)
    born = start_time.of(server.process.pid).at
    wait_for(lambda: disk.changed_at(f"{project.write({'.env': ''}).root}/.env") > born)
    (project.root.parent / "go").write_text("")
    reply = server.wait().get()
    assert (reply.value, reply.state, reply.files) == ("old", "unknown", ".env")


def test_a_step_of_the_clock_does_not_disown_a_process(monkeypatch):
    monkeypatch.setattr(psutil, "MACOS", True)
    identity, created = Identity.of(psutil.Process()), psutil.Process().create_time()
    monkeypatch.setattr(psutil.Process, "create_time", lambda self: created + 5)
    assert identity.process() == psutil.Process()


def test_the_root_is_spelled_as_the_file_system_spells_it(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(disk, "path_of", lambda descriptor: str(tmp_path / "Shop"))
    assert root.find_root(str(tmp_path / "shop")) == str(tmp_path / "Shop")


def test_etc_is_the_systems_under_its_real_name():
    assert names.is_the_systems("../../../private/etc/apache2/mime.types")
    assert not names.is_the_systems("../../../private/tmp/settings.json")


@pytest.mark.parametrize("number", [errno.ECONNABORTED, errno.EMFILE])
def test_the_proxy_outlives_a_failed_accept(monkeypatch, number):
    accept, errors = socket.socket.accept, [OSError(number, os.strerror(number))]

    def failing_once(listener):
        if errors:
            raise errors.pop()
        return accept(listener)

    monkeypatch.setattr(socket.socket, "accept", failing_once)
    port = free_port()
    proxy = Proxy("127.0.0.1", port, contextlib.nullcontext)
    try:
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(b"GET / HTTP/1.1\r\nHost: shop\r\n\r\n")
            assert client.recv(100).startswith(b"HTTP/1.1 503")
    finally:
        proxy.close()


def test_the_linkers_variables_get_past_a_shell_that_drops_them(project):
    folder = "/opt/it's $HOME/lib"
    argv = commands.argv("true && printenv DYLD_LIBRARY_PATH", {"DYLD_LIBRARY_PATH": folder})
    assert project.run(*argv).out == f"{folder}\n"
