"""What the ASGI, WSGI and Django middleware all promise."""

import ast
import re
import subprocess
import sys
from datetime import datetime, timezone
from urllib.parse import unquote

import pytest

from freshcheck.protocol import Mark, Plan
from freshcheck.system import disk
from tests.scratch import REPOSITORY, wait_for
from tests.wire import STAMP, ours, sent, theirs

every_adapter = pytest.mark.parametrize("kind", ["uvicorn", "wsgiref", "runserver"])

LOGIC = """
    import builtins
    import pathlib


    def value(query):
        return {"value": "old"}


    def armed(query):
        return {"value": hasattr(builtins, "__freshcheck_fire__")}


    def read(query):
        return {"value": len([path.read_text() for path in pathlib.Path("data").iterdir()])}


    def sabotage(query):
        from freshcheck.runtime.ledger.tracking import FaultTracker

        FaultTracker.faults = lambda *args, **kwargs: 1 / 0
        return {"value": "done"}
"""


@every_adapter
def test_the_stamp_from_fresh_to_stale_and_what_a_client_can_learn(project, kind):
    began = datetime.now(timezone.utc).replace(microsecond=0)
    server = project.app(kind, LOGIC, added=True).start()

    fresh = server.get()
    assert (ours(fresh), fresh.state) == (STAMP, "fresh")
    for name in ("Build", "Boot", "Project"):
        assert re.fullmatch("[0-9a-f]{8,}", fresh.headers[f"Freshcheck-{name}"])
    loaded = fresh.headers["Freshcheck-Loaded"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", loaded)
    assert began <= datetime.fromisoformat(loaded[:-1] + "+00:00") <= datetime.now(timezone.utc)

    # While a real plan waits, no other token gets at it.
    source = (project.root / "logic.py").read_bytes()
    node = ast.parse(source).body[2].body[0]
    span = (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)
    plan = Plan(
        marks=(Mark("logic.py", "Return", span),), sources={"logic.py": disk.digest(source)}
    )
    with sent(project, plan) as posted:
        for wrong in ("0" * 32, posted.token[:-1], f"../mail/{posted.token}", "é", ""):
            reply = server.get("/armed", headers={"Freshcheck-Probe": wrong})
            assert (reply.value, reply.state) == (False, "fresh")
            assert reply.headers["Freshcheck-Probe"] in (None, wrong)
            assert [name for name in ours(reply) if name != "freshcheck-probe"] == STAMP
        assert posted.report(wait=0) is None
        assert server.get("/.freshcheck").status == 404
        assert theirs(server.get(headers=dict([posted.header]))) == theirs(fresh)
        assert posted.report(wait=30, finish=30).fired == (0,)
    assert server.get("/armed").value is True  # the hook stays, for generators that still run

    project.edit("logic.py")
    stale = [server.get() for _ in range(3)][-1]
    assert (stale.value, stale.state, stale.files) == ("old", "stale", "logic.py")
    assert stale.build == fresh.build
    for forwarded in (
        {"X-Forwarded-For": "203.0.113.7"},
        {"X-Forwarded-For": "127.0.0.1, 203.0.113.7"},
        {"X-Real-IP": "203.0.113.7"},
        {"Forwarded": 'for=127.0.0.1, For="[2001:db8::1]:4711";proto=https'},
    ):
        assert ours(server.get(headers=forwarded)) == STAMP, forwarded
    assert server.get(headers={"Forwarded": 'for="[::1]:4711"'}).files == "logic.py"
    [logged] = [line for line in server.output().splitlines() if "this process is stale" in line]
    assert "logic.py" in logged

    project.edit("logic.py", "newer", "old")
    assert ours(server.get()) == STAMP
    replies = [server.get("/sabotage"), server.get(), server.get()]
    assert [(r.status, r.state) for r in replies] == [(200, "unknown")] * 3
    assert server.output().count("ZeroDivisionError") == 1


def test_the_files_header_is_encoded_and_bounded(project):
    names = [f"data/{n:02} caf\u00e9,100%\r\n.json" for n in range(60)]
    server = project.app(logic=LOGIC, added=True).write(dict.fromkeys(names, "1")).start()
    assert server.get("/read").value == 60

    project.write(dict.fromkeys(names, "22"))

    files = server.get().files
    assert 900 < len(files) <= 1024
    assert re.fullmatch(r"[\w%/.,-]+", files, re.ASCII)
    assert {unquote(name) for name in files.split(",")} < set(names)


def test_only_a_loopback_address_is_told_the_files(project):
    script = """
        import asyncio
        import sys

        import logic
        from freshcheck import asgi, wsgi


        async def app(scope, receive, send):
            await send({"type": "http.response.start", "status": 200})


        async def send(message):
            print(b"freshcheck-files" in dict(message["headers"]))


        def start(status, headers):
            print("Freshcheck-Files" in dict(headers), end=" ")


        over_asgi = asgi.FreshcheckMiddleware(app)
        over_wsgi = wsgi.FreshcheckMiddleware(lambda environ, start: start("200 OK", []))
        print("edit now", flush=True)
        input()
        for address in sys.argv[1:]:
            over_wsgi({"REMOTE_ADDR": address}, start)
            scope = {"type": "http", "headers": [], "client": (address, 1) if address else None}
            asyncio.run(over_asgi(scope, None, send))
    """
    local, remote = "127.0.0.1 ::1 ::ffff:127.0.0.1", "203.0.113.7 ::11 127.0.0.1.example ''"
    project.app().write({"server.py": script})
    server = project.spawn(f"python server.py {local} {remote}", stdin=subprocess.PIPE)
    wait_for(lambda: "edit now" in server.output(), "the boot")

    project.edit("logic.py")
    server.process.communicate(b"\n")

    told = [line for line in server.output().splitlines() if line.startswith(("True", "False"))]
    assert told == ["True True"] * 3 + ["False False"] * 4


def with_options(project, kind, **options):
    project.app(kind, added=True)
    if kind == "runserver":
        project.edit("settings.py", "DEBUG =", f"FRESHCHECK = {options}\nDEBUG =")
    else:
        call = "(FreshcheckMiddleware" if kind == "uvicorn" else "FreshcheckMiddleware(app"
        project.edit("app.py", call, f"{call}, **{options}")
    return project.start()


@every_adapter
def test_refuse_answers_503_only_while_stale(project, kind):
    server = with_options(project, kind, refuse=True)
    assert server.get().value == "old"

    project.edit("logic.py")

    local, remote = server.get(), server.get(headers={"X-Forwarded-For": "203.0.113.7"})
    assert (local.status, local.state, remote.status) == (503, "stale", 503)
    assert b"logic.py" in local.body
    assert b"logic.py" not in remote.body
    assert server.get(method="HEAD").status == 503
    project.edit("logic.py", "newer", "old")
    assert server.get().value == "old"


@every_adapter
def test_switched_off_it_does_nothing(project, kind):
    server = with_options(project, kind, enabled=False, refuse=True)
    server.get()
    project.edit("logic.py")

    with sent(project, Plan(hello=True)) as posted:
        reply = server.get(headers=dict([posted.header]))

        assert (reply.value, ours(reply), posted.report(wait=0)) == ("old", [], None)


@every_adapter
def test_attached_and_added_give_one_stamp(project, kind):
    server = project.app(kind, added=True).start(attached=True)
    assert ours(wait_for(server.try_get)) == STAMP

    project.edit("logic.py")

    with sent(project) as posted:
        reply = server.get(headers=dict([posted.header]))
    assert ours(reply) == sorted([*STAMP, "freshcheck-files", "freshcheck-probe"])


PACKAGE = REPOSITORY / "src" / "freshcheck"
PACKAGES = ["attach", "redaction", "runtime", "system"]
MODULES = ["__init__", "asgi", "codec", "django", "protocol", "stamp", "wsgi"]
GUESTS = PACKAGES + MODULES


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = path.relative_to(PACKAGE.parent).parts[: -node.level] if node.level else ()
            for alias in node.names:
                yield ".".join(filter(None, (*package, node.module, alias.name)))


def test_what_runs_in_the_server_imports_only_the_standard_library():
    paths = [p for p in PACKAGE.rglob("*.py") if p.relative_to(PACKAGE).parts[0] in PACKAGES]
    paths += [PACKAGE / f"{name}.py" for name in MODULES]
    # `tomllib` is standard from 3.11 on.
    standard = {*sys.stdlib_module_names, "tomllib"}
    foreign = {
        (path.name, name.partition(".")[0])
        for path in paths
        for name in imported_by(path)
        if name.partition(".")[0] not in standard
        and name.split(".")[:2] not in (["freshcheck", guest] for guest in GUESTS)
    }

    # `installs.py` does without `tomli` if the app's Python 3.10 lacks it.
    assert foreign == {("django.py", "django"), ("django.py", "asgiref"), ("installs.py", "tomli")}
