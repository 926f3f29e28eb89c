"""CPython for Windows, under Wine. CONTRIBUTING.md says how to run these."""

import os
import shlex
import time

import pytest

from tests.scratch import BAD_USAGE, FRESH, STALE, UNREACHABLE, free_port, wait_for

PYTHON = os.environ.get("WINDOWS_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="WINDOWS_PYTHON is not set")
# Wine crashes on the WMI query that `platform` makes, and without the module it makes none.
COMMAND = "import sys; sys.modules['_wmi'] = None; from freshcheck.cli import main; main()"

# Wine cannot load the Rust extensions that FastAPI and `contract` need.
STARLETTE = """
    from starlette.responses import JSONResponse

    import logic
    from freshcheck.asgi import FreshcheckMiddleware

    @FreshcheckMiddleware
    async def app(scope, receive, send):
        if scope["type"] == "http":
            await JSONResponse(getattr(logic, scope["path"][1:])({}))(scope, receive, send)
"""


def on_windows(project, *args):
    run = project.run("wine", PYTHON, "-c", COMMAND, *args)
    assert "freshcheck itself failed" not in run.out + run.err, run
    assert "Traceback" not in run.out + run.err, run
    return run


def spawn(project, arguments, port=None, python=PYTHON):
    # Under Wine, Python refuses standard streams that are not pipes.
    line = f"true | wine {shlex.quote(python)} {arguments} 2>&1 | cat"
    return project.spawn(f"sh -c {shlex.quote(line)}", port)


@pytest.mark.parametrize("server", ["wsgiref", "flask", "uvicorn"])
def test_the_middleware_follows_each_kind_of_input(project, server):
    logic = """
        import glob, os, pathlib

        def value(query):
            return {"value": "old"}

        def load(query):
            return {"value": open("data/a b.json").read()}

        # Names that the source does not spell, so that no guess covers them.
        for n, look in enumerate((os.path.exists, os.path.isfile, os.path.isdir)):
            look(f"flag{n}")
        pathlib.Path(f"flag{n + 1}").exists()
        PLUGINS = glob.glob("plugins/*.cfg")
    """
    project.write({"data/a b.json": "old", "plugins/a.cfg": "", ".env": "A=1\n"})
    project.app(server, "import freshcheck.wsgi\n" + logic.replace("\n        ", "\n"), added=True)
    if server == "uvicorn":
        project.write({"app.py": STARLETTE})
    served = spawn(project, project.command.replace("python ", "").replace(server, f"-m {server}"))
    assert served.wait().get("/load").state == "fresh", served.output()
    edited = ["logic.py", ".env", "data/a b.json"]
    for name in (*edited, "flag0", "flag1", "flag2", "flag3", "plugins/b.cfg"):
        path = project.root / name
        old = path.read_text() if name in edited else None
        path.write_text((old or "") + "# more\n")
        assert served.get().files == name.replace(" ", "%20")
        path.write_text(old) if old else path.unlink()
        assert served.get().state == "fresh"


def test_an_edit_while_the_boot_waits_is_not_fresh(project):
    logic = """
        import os, time
        from shared import VALUE

        open("../loading", "w").close()
        while not os.path.exists("../go"):
            time.sleep(0.05)
        value = lambda _: {"value": VALUE}
    """
    project.write({"shared.py": "VALUE = 'old'"}).app(logic=logic, added=True)
    server = spawn(project, "app.py {port}")
    wait_for((project.root.parent / "loading").exists)
    project.edit("shared.py")
    time.sleep(3)  # the boot must idle for longer than it computes
    (project.root.parent / "go").touch()
    reply = server.wait().get()
    assert (reply.value, reply.state) == ("old", "stale")


@pytest.mark.parametrize(("dotenv", "state"), [("VALUE=new\n", "stale"), ("", "unknown")])
@pytest.mark.parametrize("venv", [False, True])
def test_a_reloader_that_exported_the_old_dotenv(project, dotenv, state, venv):
    python = PYTHON
    if venv:
        project.run("wine", PYTHON, "-m", "venv", "--without-pip", "--system-site-packages", "v")
        python = "v/Scripts/python.exe"
    logic = "import os\nvalue = lambda _: {'value': os.environ['VALUE'], 'round': 1}"
    project.write({".env": "VALUE=old\n"}).app("flask", logic, added=True)
    server = spawn(project, "-m flask run --reload --port {port}", python=python).wait()
    assert server.get().state == "fresh", server.output()
    project.write({".env": dotenv})
    project.reload(server, "logic.py", ": 1", ": 22", lambda body: body["round"] == 22)
    reply = server.get()
    assert (reply.value, reply.state, reply.files) == ("old", state, ".env")


def test_status_works_and_what_needs_a_launch_is_refused(project):
    port = free_port()
    # Wine does not say which process listens where, so the server is known by its stamp.
    project.app(added=True, url=f"http://127.0.0.1:{port}", restart_command="echo")
    with (project.root / "freshcheck.toml").open("a") as settings:
        settings.write('[[checks]]\nname = "task"\nrun = "echo hello"\n')
    project.commit()
    assert on_windows(project, "status", "--json").verdict == UNREACHABLE
    server = spawn(project, "app.py {port}", port).wait()
    assert on_windows(project, "status", "--json").verdict == FRESH
    project.edit("logic.py")
    assert on_windows(project, "status", "--json").verdict == STALE
    probe = ("probe", "/value", "-e", "$.value exists")
    for name, *rest in (probe, ("run",), ("up",), ("down",), ("check",), ("exec", "cmd")):
        run = on_windows(project, name, "--json", *rest)
        assert run.verdict == BAD_USAGE and "on Windows" in run.json["error"], run
    codes = {"logs": 5, "doctor": 1, "receipt show": 2}  # no log, no `echo`, no receipt
    for command in (
        *codes,
        "ps",
        "env",
        "canary",
        "init",
        "hook start",
        "hook stop",
        "hook commit",
    ):
        assert on_windows(project, *command.split()).code == codes.get(command, 0), command
    assert server.get().value == "old"
