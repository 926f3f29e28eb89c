"""`freshcheck run`, with and without `--watch`."""

import contextlib
import fcntl
import http.client
import json
import os
import pty
import select
import signal
import termios
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.scratch import UNREACHABLE, VERIFIED, free_port, wait_for

NEWER = ("/value", "--expect", '$.value == "newer"')
SEVEN_INPUTS = """
    import functools, pathlib
    import module, same_size, shared

    read = lambda name: pathlib.Path(name).read_text()
    BOOT = {name: read(name) for name in ("config.json", ".env")}
    PLUGINS = len(list(pathlib.Path("plugins").glob("*.py")))
    cached = functools.cache(read)

    def value(query):
        modules = {m.__name__: m.V for m in (module, same_size, shared)}
        return {**modules, **BOOT, "plugins": PLUGINS, "memo.txt": cached("memo.txt")}
"""


def test_the_exit_code_is_passed_on(project):
    done = project.freshcheck(
        "run", "--", "sh", "-c", "read word; echo $word; exit 7", input="hi\n"
    )
    assert (done.code, done.out) == (7, "hi\n")
    assert project.freshcheck("run", "--", "sh", "-c", "kill -9 $$").code == 137
    result = project.freshcheck("run", "--json", "--", "echo", "hi").json
    assert result == {"schema": 1, "root": str(project.root), "exit": 0}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals_are_passed_on(project, number):
    logic = f"import os, signal\nsignal.signal({number:d}, lambda *_: os._exit(42))"
    server = project.app(logic=logic).spawn("freshcheck run --url http://127.0.0.1:{port}").wait()
    server.process.send_signal(number)
    assert server.process.wait() == 42
    assert project.processes() == []


def test_a_probe_restarts_it_in_its_terminal_where_breakpoint_works(project):
    master, slave = pty.openpty()
    screen = bytearray()

    def shows(text):
        with contextlib.suppress(OSError):
            screen.extend(os.read(master, 9999) if select.select([master], [], [], 0)[0] else b"")
        return text in screen

    project.app(
        logic="value = lambda _: {'value': 'old'}\n"
        "def stop(query):\n    breakpoint()\n    return {}"
    )
    server = project.spawn(
        "freshcheck run --url http://127.0.0.1:{port}",
        stdin=slave,
        stdout=slave,
        stderr=slave,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ).wait()
    project.edit("logic.py", "value =", "import nothing_like_it\nvalue =")
    broken = project.probe(*NEWER)
    assert broken.verdict == UNREACHABLE and "nothing_like_it" in broken.json["log"]
    project.edit("logic.py", "import nothing_like_it", "")
    project.edit("logic.py")
    assert project.probe(*NEWER).verdict == VERIFIED

    with ThreadPoolExecutor(1) as pool:
        stopped = pool.submit(server.get, "/stop")
        wait_for(lambda: shows(b"(Pdb)"))
        os.write(master, b"p 6 * 707\nc\n")
        wait_for(lambda: shows(b"4242"))
        assert stopped.result().state == "fresh"
    os.write(master, b"\x03")
    wait_for(lambda: shows(b"\0") or server.process.poll() is not None)
    assert project.processes() == []
    os.close(master), os.close(slave)


@pytest.mark.long
def test_watch_picks_up_every_kind_of_edit_and_no_request_gets_old_code(project):
    library = project.beside("library").write({"shared.py": "V = 'old'"})
    project.env["PYTHONPATH"] = str(library.root)
    project.write(dict.fromkeys(["module.py", "same_size.py", "plugins/a.py"], "V = 'old'"))
    project.write(
        dict.fromkeys(["config.json", ".env", "memo.txt", "README.md", "unused.py"], "#old")
    )
    server = (
        project.app("waitress", SEVEN_INPUTS)
        .spawn("freshcheck run --watch --url http://127.0.0.1:{port}")
        .wait()
    )
    kept_alive = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)

    def get():
        kept_alive.request("GET", "/value")
        response = kept_alive.getresponse()
        assert response.headers["Freshcheck-State"] == "fresh"
        return json.load(response) | {"boot": response.headers["Freshcheck-Boot"]}

    boot = get()["boot"]
    for name in ("README.md", "unused.py"):
        project.edit(name)
    os.utime(project.root / "module.py")
    assert get()["boot"] == boot

    for name in ("module.py", "config.json", ".env", "memo.txt"):
        project.edit(name)
        assert "newer" in get()[name.removesuffix(".py")]
    library.edit("shared.py")
    assert get()["shared"] == "newer"
    project.write({"plugins/b.py": ""})
    assert get()["plugins"] == 2
    times = (project.root / "same_size.py").stat()
    project.edit("same_size.py", "old", "new")
    os.utime(project.root / "same_size.py", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert get()["same_size"] == "new"

    project.write({"module.py": "V = = 1"})
    assert server.get().status == 503
    assert project.status().verdict == UNREACHABLE
    assert "hand-started" not in project.freshcheck("ps").out
    restarts = server.output().count("restarting")
    for number in range(30):
        project.write({"module.py": f"V = {number}"})
    assert server.get().json["module"] == 29
    assert server.output().count("restarting") - restarts <= 3

    assert project.probe("/value", "--expect", "$.module == 29").verdict == VERIFIED
    assert project.freshcheck("down").code == 0
    wait_for(lambda: server.process.poll() is not None)
    assert project.processes() == []


def test_up_runs_a_typed_command_where_it_was_typed(project):
    project.app().commit().run("sh", "-c", "mkdir web && mv app.py logic.py web")
    run = project.run("sh", "-c", "cd web && freshcheck up --json -- python app.py {port}")
    assert run.json["verdict"] == "fresh"


@pytest.mark.parametrize("flags", ["", "--watch"])
def test_a_restart_command_may_stop_and_start_freshcheck_run(project, flags):
    script = f"freshcheck down\nenv -i PATH=$PATH freshcheck run {flags} &"
    url = f"http://127.0.0.1:{free_port()}"
    project.app(url=url, restart_command="sh ../restart.sh").write({"../restart.sh": script})
    project.commit()
    try:
        assert project.probe("/value", "--expect", '$.value == "old"').verdict == VERIFIED
        project.edit("logic.py")
        assert project.probe(*NEWER).verdict == VERIFIED
    finally:
        project.freshcheck("down")
