"""Every server is stamped with no line added to the app, and nothing else is disturbed."""

import os
import re
import sys

import pytest

from tests import apps
from tests.scratch import FAILED, UNREACHABLE, VERIFIED


@pytest.mark.parametrize("server", apps.SERVERS)
def test_each_server_is_stamped(project, server):
    running = project.app(server).start(attached=True)
    assert running.get().state == "fresh"
    assert running.get("/missing").state == "fresh"
    project.edit("logic.py")
    assert running.get().state == "stale"


@pytest.mark.parametrize(
    ("server", "command"),
    [
        ("uvicorn", "uvicorn app:app --port {port} --workers 2"),
        ("uvicorn", "python -c 'import app, uvicorn; uvicorn.run(app.app, port={port})'"),
        ("flask", "python -c 'import app; app.app.run(port={port})'"),
        ("wsgiref", "sh start.sh {port}"),
        ("wsgiref", "PYTHONPATH=src python app.py {port}"),
        ("wsgiref", ["env", "PYTHONPATH=src", "python", "app.py", "{port}"]),
        ("wsgiref", "uv run --no-project python app.py {port}"),
    ],
)
def test_each_way_of_starting_one(project, server, command):
    project.write({"start.sh": 'python app.py "$1"'}).app(server, command=command)
    assert (
        project.probe("/value", "--expect", "$.value exists").json["after"]["stamp"]["state"]
        == "fresh"
    )
    assert project.processes() == []


def test_the_apps_environment_and_subprocesses_are_left_as_they_were(project):
    assert project.run(sys.executable, "-m", "venv", "--without-pip", ".venv").code == 0
    site = project.beside("site").write(
        {"sitecustomize.py": "import builtins; builtins.CUSTOM = 1"}
    )
    project.env["PYTHONPATH"] = str(site.root)
    logic = """
        import importlib.util, subprocess, sys

        def value(query):
            code = "import os, sys; print('freshcheck' in sys.modules, os.environ['PYTHONPATH'])"
            return {
                "custom": CUSTOM,
                "leaks": [n for n in ("httpx", "click", "psutil") if importlib.util.find_spec(n)],
                "child": subprocess.check_output([sys.executable, "-c", code], text=True).split(),
            }
    """
    reply = project.app(logic=logic).start(".venv/bin/python app.py {port}", attached=True).get()
    assert reply.json == {"custom": 1, "leaks": [], "child": ["False", str(site.root)]}
    assert reply.state == "fresh"


@pytest.mark.long
@pytest.mark.parametrize("server", apps.RELOADERS)
def test_beside_each_reloader(project, server):
    logic = """
        def value(query):
            return {"value": "old"}

        def late(query):
            import lazy
            return {"_status": 401}
    """
    project.write({"lazy.py": ""}).app(server, logic, added=True, reload=True).commit()
    running = project.start()
    first = running.get()
    assert re.fullmatch(
        r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", first.headers["Freshcheck-Loaded"]
    )
    lazily = running.get("/late")
    assert (lazily.state, lazily.build) == ("fresh", first.build)

    def honest(reply):
        assert reply.value == "newer" or reply.state == "stale"

    reloaded = project.reload(
        running, "logic.py", "old", "newer", lambda body: body["value"] == "newer", honest
    )
    assert (reloaded.state, reloaded.build != first.build) == ("fresh", True)
    os.utime(project.root / "lazy.py")
    assert all(reply.state == "fresh" for reply in filter(None, [running.try_get()]))

    # The probe replaces the hand-started reloader with an attached one, on the same port.
    project.configure(command=project.command, url=running.url)
    assert project.probe("/value", "--expect", '$.value == "newer"').verdict == VERIFIED
    assert running.process.poll() is not None
    assert project.probe("/late", "--expect", "$.password absent").verdict == FAILED

    project.freshcheck("down")
    project.edit("logic.py", "def value(query):", "def value(query)")
    broken = project.probe("/value", "--expect", '$.value == "newer"')
    assert broken.verdict == UNREACHABLE
    assert "SyntaxError" in broken.json["log"]
    assert "was not ready" not in broken.json["summary"]
    assert project.processes() == []


def test_a_failed_lifespan_under_a_reloader_is_reported_at_once(project):
    project.app("uvicorn", reload=True)
    project.edit("app.py", "FastAPI()", "FastAPI(lifespan=lambda app: 1 / 0)")
    run = project.probe("/value", "--expect", "$.value exists")
    assert run.code == 5
    assert "could not load the app" in run.out
    assert "ZeroDivisionError" in run.out


def test_a_stopped_uvicorn_finishes_its_requests_and_its_shutdown(project):
    app = """
        import asyncio, os, pathlib

        async def app(scope, receive, send):
            if scope["type"] == "lifespan":
                for step in ("startup", "shutdown"):
                    await receive()
                    await asyncio.sleep(0.05)
                    pathlib.Path("..", step).touch()
                    await send({"type": f"lifespan.{step}.complete"})
                return
            os.kill(os.getpid(), 15)
            await asyncio.sleep(0.3)
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": b"whole"})
    """
    server = project.write({"app.py": app}).start("uvicorn app:app --port {port}", attached=True)
    reply = server.get()
    assert (reply.body, reply.state) == (b"whole", "fresh")
    assert server.process.wait() == 128 + 15
    assert (project.root.parent / "shutdown").exists()


def test_the_collector_is_left_on(project):
    logic = "import gc\n\nON = gc.isenabled()\n\ndef value(query):\n    return {'value': ON}"
    assert project.app(logic=logic).start(attached=True).get().value is True


def test_a_python_path_that_the_launcher_takes_from_an_env_file(project):
    project.app().run("sh", "-c", "mkdir src && mv logic.py src")
    project.write({".env": "PYTHONPATH=${PWD}/src"})
    server = project.up("--command", f"uv run --no-project --env-file .env {project.command}")
    assert server.get().state == "fresh"


def test_a_servers_hook_still_reaches_the_app(project):
    hook = "def post_worker_init(worker):\n    worker.wsgi.app_context()\n"
    project.app("flask").write({"gunicorn.conf.py": hook})
    assert project.up("--command", "gunicorn app:app -b 127.0.0.1:{port}").get().value == "old"


def test_a_servers_own_env_file_does_not_change_what_the_app_imports(project):
    project.app("uvicorn").write({".env": "PYTHONPATH=stubs", "stubs/fastapi.py": "1 / 0"})
    assert project.up("--command", f"{project.command} --env-file .env").get().value == "old"
