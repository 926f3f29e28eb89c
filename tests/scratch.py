"""A scratch project with a real git repository, real servers and the real command."""

import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from freshcheck.system import mailbox
from tests import apps
from tests.warm import SCRIPT

REPOSITORY = Path(__file__).parent.parent


def wait_for(condition, what="the condition", timeout=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return value


def free_port():
    with socket.socket() as trial:
        trial.bind(("127.0.0.1", 0))
        return trial.getsockname()[1]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def user_environment():
    """As a user's shell has it: bytecode is written, and output is buffered."""
    unwanted = ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "PYTEST_", "GIT_", "FRESHCHECK")
    env = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    env["PATH"] = os.path.dirname(sys.executable) + os.pathsep + env["PATH"]
    identity = {"NAME": "Test", "EMAIL": "test@example.com"}
    env |= {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in identity.items()}
    return env


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def value(self):
        return self.json["value"]

    @property
    def state(self):
        return self.headers["Freshcheck-State"]

    @property
    def build(self):
        return self.headers["Freshcheck-Build"]

    @property
    def files(self):
        return self.headers["Freshcheck-Files"]


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self
        return json.loads(self.out)

    @property
    def verdict(self):
        """With the exit code, which must go with it."""
        return self.code, self.json["verdict"]


VERIFIED, FAILED, STALE = (0, "verified"), (1, "failed"), (3, "stale")
UNPROVEN, UNREACHABLE, FRESH, BAD_USAGE = (
    (4, "unproven"),
    (5, "unreachable"),
    (0, "fresh"),
    (2, None),
)


class Server:
    def __init__(self, port, process=None, log=None, host="127.0.0.1"):
        self.host, self.port, self.process, self.log = host, port, process, log
        self.url = f"http://{host}:{port}"

    def get(self, path="/value", method="GET", headers=None, timeout=60):
        connection = http.client.HTTPConnection(self.host, self.port, timeout=timeout)
        with contextlib.closing(connection):
            connection.request(method, path, headers=headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def try_get(self, path="/value", timeout=5):
        try:
            reply = self.get(path, timeout=timeout)
        except (OSError, http.client.HTTPException):
            return None
        # A server that exits in mid-answer leaves what looks like a whole one with no body.
        return reply if reply.body or "Content-Length" in reply.headers else None

    def is_listening(self):
        with contextlib.suppress(OSError), socket.create_connection((self.host, self.port), 5):
            return True
        return False

    def wait(self):
        """Until it listens. No request is sent, so its boot has not ended."""
        wait_for(lambda: self.process.poll() is not None or self.is_listening(), "the server")
        assert self.is_listening(), self.output()
        return self

    def output(self):
        return self.log.read_text(errors="replace")

    def stop(self):
        _kill(self.process)
        wait_for(lambda: not self.is_listening(), "the port to close")


class Project:
    warm = None  # set for the whole test run, unless that is `--cold`

    def __init__(self, root):
        self.root = root
        self.env = user_environment()
        self.command = None
        self._started = []
        self._others = []
        self._notes = None
        root.mkdir(parents=True, exist_ok=True)

    def write(self, files):
        """Write `{path: text}`, with the common indent removed."""
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text).lstrip("\n"))
        return self

    def edit(self, name, old="old", new="newer"):
        path = self.root / name
        text = path.read_text()
        assert old in text
        path.write_text(text.replace(old, new))

    def reload(self, server, name, old, new, shows, each=lambda reply: None):
        """Edit a file, and wait until the server's own reloader has picked the edit up."""
        self.edit(name, old, new)
        touch_at = time.monotonic() + 2

        def reloaded():
            nonlocal touch_at
            if reply := server.try_get():
                each(reply)
            # A reloader misses a write that comes before its first look at the file.
            if reply and not shows(reply.json) and time.monotonic() > touch_at:
                touch_at = time.monotonic() + 4
                os.utime(self.root / name)
            return reply if reply and shows(reply.json) else None

        return wait_for(reloaded, "the reloader")

    def configure(self, **settings):
        lines = [
            f"{key.replace('_', '-')} = {json.dumps(value)}\n" for key, value in settings.items()
        ]
        return self.write({"freshcheck.toml": "".join(lines)})

    def app(self, server="wsgiref", logic=apps.LOGIC, *, added=False, reload=False, **settings):
        """Write an app for one of `apps.SERVERS`. With `added`, it has the middleware."""
        files, self.command, flag = apps.SERVERS[server]
        if reload:
            self.command = f"{self.command.removesuffix(' --noreload')} {flag}".strip()
        self.write(
            {name: text.replace("#+ ", "" if added else "# ") for name, text in files.items()}
        )
        return self.write({"logic.py": logic}).configure(**{"command": self.command, **settings})

    def git(self, *args):
        done = subprocess.run(
            ["git", *args], cwd=self.root, env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def hold_git_until(self, name):
        """From now on git waits for a file, so that a boot gets ahead of reading the tree."""
        shim = self.beside("shim").root / "git"
        wait = f"until [ -e '{self.root / name}' ]; do sleep 0.01; done"
        shim.write_text(f'#!/bin/sh\n{wait}\nexec {shutil.which("git")} "$@"\n')
        shim.chmod(0o755)
        self.env["PATH"] = f"{shim.parent}{os.pathsep}{self.env['PATH']}"

    def commit(self):
        if not (self.root / ".git").exists():
            self.git("init", "-q", "-b", "main")
        if not (self.root / ".gitignore").exists():
            self.write({".gitignore": "__pycache__/\n"})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Work")
        return self

    def beside(self, name):
        """Another project, at a path relative to this one's parent, which ends with it."""
        self._others.append(Project(self.root.parent / name))
        return self._others[-1]

    def note_path(self, name):
        """A path outside the project that a sandboxed process may write to, for a test to read."""
        self._notes = self._notes or Path(tempfile.mkdtemp(dir=mailbox.user_box()))
        return self._notes / name

    def worktree(self, name):
        self.git("worktree", "add", "-q", "--detach", str(self.root.parent / name))
        return self.beside(name)

    def spawn(self, command, port=None, **options):
        """Start a shell command in the background, with `{port}` filled in."""
        port = port or free_port()
        log = self.root.parent / f"{self.root.name}-{len(self._started)}.log"
        with log.open("wb") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(
                "exec " + command.replace("{port}", str(port)),
                **{
                    "cwd": self.root,
                    "env": self.env,
                    "start_new_session": True,
                    **streams,
                    **options,
                },
                shell=True,
            )
        self._started.append(process)
        return Server(port, process, log)

    def start(self, command=None, *, attached=False, port=None):
        """The app's server, started by hand or under `freshcheck run`."""
        command = command or self.command
        return self.spawn(f"freshcheck run -- {command}" if attached else command, port).wait()

    def up(self, *args):
        run = self.freshcheck("up", "--json", *args)
        assert run.verdict == FRESH, run
        return Server(int(run.json["url"].rpartition(":")[2]))

    def run(self, *argv, input=""):
        done = subprocess.run(
            argv, cwd=self.root, env=self.env, input=input, capture_output=True, text=True
        )
        return Run(done.returncode, done.stdout, done.stderr)

    def freshcheck(self, *args, input=""):
        if self.warm and self.warm.can_run(self.env):
            run = Run(*self.warm.run(args, self.root, self.env, input))
        else:
            run = self.run(SCRIPT, *args, input=input)
        assert "freshcheck itself failed" not in run.out + run.err, run
        return run

    def probe(self, *args):
        return self.freshcheck("probe", "--json", *args)

    def status(self, *args):
        return self.freshcheck("status", "--json", *args)

    def processes(self):
        """Every live process that freshcheck launched for this project."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                env = process.environ()
                if str(self.root) in (env.get("FRESHCHECK_ROOT"), env.get("FRESHCHECK_ORIGINAL")):
                    found.append(process)
        return found

    def watchers(self):
        """The process that `up --watch` left running, in a list."""
        found = psutil.process_iter(["cwd", "cmdline"])
        here = (p for p in found if p.info["cwd"] == str(self.root / ".freshcheck"))
        return [p for p in here if "freshcheck.services.watch.daemon" in p.info["cmdline"]]

    def close(self):
        for other in self._others:
            other.close()
        for process in self._started:
            _kill(process)
        # A watcher may launch a server between the listing and its own end, so list again.
        wait_for(lambda: not self._kill_launched(), "the project's processes to end")
        if self._notes:
            shutil.rmtree(self._notes)

    def _kill_launched(self):
        launched = [*self.watchers(), *self.processes()]
        for process in launched:
            with contextlib.suppress(psutil.Error):
                process.kill()
        return launched


def _kill(process):
    with contextlib.suppress(OSError):
        os.killpg(process.pid, 9)
    process.kill()
    process.wait()
