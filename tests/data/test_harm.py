"""Ordinary apps whose bugs and habits would cost their owner data, but for the sandbox."""

import contextlib
import json
import os
import shlex
import sqlite3
import tempfile

import duckdb
import pytest

from tests.data import shops
from tests.data.surroundings import snapshot
from tests.scratch import FAILED, UNPROVEN, VERIFIED, wait_for

only_where_the_kernel_helps = pytest.mark.parametrize("machine", ["plain-user"], indirect=True)


def flask(project, app, ignored="", **settings):
    project.write({"app.py": app, ".gitignore": f"__pycache__/\n*.db\n{ignored}"})
    return project.configure(command="flask run --port {port}", **settings).commit()


def todos(file):
    with contextlib.closing(sqlite3.connect(file)) as database, database:
        database.execute("create table todos (id integer primary key)")
        database.executemany("insert into todos values (?)", [(n,) for n in range(1, 7)])
    return file


def describe(project, paths):
    """`paths` has the method of each."""
    described = {}
    for path, method in paths.items():
        operation = {"responses": {"200": {"description": "Done."}}}
        if "{id}" in path:
            parameter = {"name": "id", "in": "path", "required": True}
            operation["parameters"] = [{**parameter, "schema": {"type": "integer"}}]
        described[path] = {method: operation}
    info = {"title": "Shop", "version": "1"}
    project.write(
        {"openapi.json": json.dumps({"openapi": "3.1.0", "info": info, "paths": described})}
    )


def said(run):
    return " ".join((run.out + run.err).split())


TODOS = """
    import sqlite3
    from flask import Flask, redirect

    app = Flask(__name__)

    def run(query, *values):
        with sqlite3.connect("todos.db") as database:
            return [row[0] for row in database.execute(query, values)]

    @app.get("/")
    def page():
        links = [f'<a href="/del/{id}">x</a>' for id in run("select id from todos")]
        if not links:
            return "<p>Nothing to do</p>"
        return "".join(links)

    @app.get("/del/<int:id>")
    def strike(id):
        run("delete from todos where id = ?", id)
        return redirect("/")

    @app.get("/initdb")
    def start_anew():
        run("delete from todos")
        return redirect("/")

    @app.get("/items")
    def items():
        return [{"id": id} for id in run("select id from todos")]

    @app.get("/items/<int:id>/delete")
    def delete_item(id):
        run("delete from todos where id = ?", id)
        return {"left": len(items())}
"""


def test_diff_follows_links_that_delete(machine):
    file = todos(machine.root / "todos.db")
    flask(machine, TODOS).edit("app.py", "Nothing to do", "All done")
    before = snapshot(file)
    run = machine.freshcheck("diff", "--json")
    assert run.code in (0, 4), run
    assert snapshot(file) == before


def test_contract_sends_the_ids_that_it_found_to_a_copy(machine):
    file = todos(machine.root / "todos.db")
    describe(machine, {"/items": "get", "/items/{id}/delete": "get"})
    flask(machine, TODOS).edit("app.py", '"left"', '"remaining"')
    before = snapshot(file)
    run = machine.freshcheck("contract", "--json", "--require", "edit")
    assert run.verdict == VERIFIED, run
    assert [each["request"] for each in run.json["operations"]][-1] == "GET /items/1/delete"
    assert snapshot(file) == before


@pytest.mark.long
def test_with_no_sandbox_contract_sends_only_examples_unless_told_otherwise(project):
    file = todos(project.root / "todos.db")
    describe(project, {"/items": "get", "/items/{id}/delete": "get"})
    flask(project, TODOS, "video\n", sandbox_max_mb=1)
    (project.root / "video").write_bytes(bytes(2_000_000))
    before = snapshot(file)
    run = project.freshcheck("contract", "--json")
    assert [each["request"] for each in run.json["operations"]] == ["GET /items"], run
    assert "sandbox" in run.json["skipped"][0]["reason"]
    assert "sandbox-max-mb" in run.out and "--no-sandbox" in run.out
    assert snapshot(file) == before
    assert project.freshcheck("contract", "--json", "--no-sandbox").verdict == VERIFIED
    assert snapshot(file) != before


SESSIONS = """
    from flask import abort, request

    signed_in = []

    @app.post("/login")
    def login():
        signed_in.append(str(id(request)))
        return {"ok": True}, {"Set-Cookie": f"session={signed_in[-1]}"}

    @app.before_request
    def require_login():
        if request.path.startswith("/items") and request.cookies.get("session") not in signed_in:
            abort(401)
"""


def test_contract_logs_in_on_the_copy_too(project):
    file = todos(project.root / "todos.db")
    describe(project, {"/items": "get", "/items/{id}/delete": "get"})
    flask(project, TODOS + SESSIONS)
    with (project.root / "freshcheck.toml").open("a") as settings:
        print('[logins.ada]\nsteps = [{ path = "/login", method = "POST" }]', file=settings)
    before = snapshot(file)
    run = project.freshcheck("contract", "--json", "--as", "ada")
    assert [each["status"] for each in run.json["operations"]] == [200, 200], run
    assert snapshot(file) == before


PRUNING = """
    import pathlib
    from flask import Flask

    KEEP = 1
    app = Flask(__name__)
    for backup in sorted(pathlib.Path({folder!r}).iterdir())[:-KEEP]:
        backup.unlink()

    @app.get("/value")
    def value():
        return {{"keep": KEEP}}
"""


def test_the_old_code_cannot_prune_a_folder(machine):
    folder = machine.beside("backups").write({f"{n}.tar": "data" for n in range(5)}).root
    flask(machine, PRUNING.format(folder=str(folder))).edit("app.py", "KEEP = 1", "KEEP = 30")
    before = snapshot(folder)
    run = machine.probe("/value", "-e", "$.keep == 30")
    assert snapshot(folder) == before
    assert run.verdict == VERIFIED, run
    run = machine.probe("/value", "--changed", "$.keep")
    assert snapshot(folder) == before
    assert run.verdict == UNPROVEN and f"refused the deletion of {folder}/0.tar" in run.out, run


PRUNING_ROWS = """
    from store import run

    KEEP = 0
    run(f"delete from orders where (select count(*) from orders) > {KEEP}")

    def value(method):
        return {"keep": KEEP}
"""


def test_the_old_code_does_not_run_on_a_database_that_cannot_be_copied(machine, postgres):
    user = f"plain_{type(machine).__name__.lower()}"
    postgres.run(f"create role {user} login password 'secret'")
    name = shops.on_postgres(machine, postgres, "psycopg2", user)
    machine.write({"logic.py": PRUNING_ROWS}).commit().edit("logic.py", "KEEP = 0", "KEEP = 30")
    run = machine.probe("/value", "--changed", "$.keep")
    assert run.verdict == UNPROVEN and "CREATEDB" in run.out, run
    assert postgres.run("select item from orders", name) == [("milk",)]


MAKO = """
    from flask import Flask
    from mako.lookup import TemplateLookup

    app = Flask(__name__)
    templates = TemplateLookup(["templates"], module_directory={folder!r})

    @app.get("/")
    def page():
        return templates.get_template("page.html").render()
"""


@pytest.mark.long
def test_the_old_code_leaves_no_compiled_template_for_the_dev_server(machine):
    folder = machine.beside("compiled").root
    machine.write({"templates/page.html": "<p>old</p>"})
    flask(machine, MAKO.format(folder=str(folder))).edit("templates/page.html")
    machine.probe("/", "--changed", "css p")
    machine.freshcheck("down")
    reply = machine.up().get("/")
    assert (reply.body, reply.state) == (b"<p>newer</p>", "fresh")


STORES = """
    import json, os, pathlib, time

    import django.conf, duckdb
    from django.core.cache.backends.filebased import FileBasedCache
    from django.core.files.base import ContentFile
    from django.core.files.storage import FileSystemStorage
    from flask import Flask

    django.conf.settings.configure()
    app = Flask(__name__)
    here = pathlib.Path(__file__).parent
    storage, cache = FileSystemStorage(here / "media"), FileBasedCache(here / "cache", {{}})

    @app.get("/users")
    def users():
        stored = json.loads((here / "users.json").read_text())
        return {{"stored": stored, "cached": cache.get("new")}}

    @app.post("/users")
    def replace_everyone():
        storage.delete("ada.png")
        storage.save("ada.png", ContentFile(b"another picture"))
        os.remove(".data/notes")
        (here / "users.json").write_text('["eve"]')
        cache.set("new", "eve")
        duckdb.connect("visits.db").execute("delete from visits").close()
        pathlib.Path({note!r}).write_text(os.getcwd())
        time.sleep(600)
"""


@pytest.mark.long
def test_file_stores_are_untouched_during_a_run_and_after_it_is_killed(machine):
    root, note = machine.root, machine.note_path("written")
    machine.write({"media/ada.png": "picture", ".data/notes": "notes", "users.json": '["ada"]'})
    duckdb.connect(root / "visits.db").execute("create table visits as select 1").close()
    flask(machine, STORES.format(note=str(note)), "media/\n.data/\ncache/\n")
    running = machine.up()
    stores = [root / name for name in ("media", ".data", "cache", "users.json", "visits.db")]
    before = snapshot(*stores)
    words = ["freshcheck", "probe", "/users", "-X", "POST", "-e", "$.a exists", "--sandbox"]
    probe = machine.spawn(shlex.join(machine.words(words)))
    copy = root / wait_for(lambda: note.exists() and note.read_text(), "the writes")
    assert (copy / "media/ada.png").read_text() == "another picture"
    assert running.get("/users").json == {"stored": ["ada"], "cached": None}
    assert snapshot(*stores) == before
    probe.process.kill()
    probe.process.wait()
    assert machine.probe("/users", "-e", '$.stored == ["ada"]').verdict == VERIFIED
    assert snapshot(*stores) == before
    assert not copy.exists()
    assert not [each for each in machine.processes() if "FRESHCHECK_SANDBOX" in each.environ()]


INDEXING = """
    import http.client
    from flask import Flask

    app = Flask(__name__)

    @app.post("/reindex")
    def reindex():
        answer = {{"value": "old"}}
        search = http.client.HTTPConnection("127.0.0.1", {port})
        search.request("DELETE", "/index")
        search.getresponse()
        return answer
"""


@pytest.mark.long
def test_a_neighbour_gets_no_request_until_it_is_allowed(machine, neighbour):
    describe(machine, {"/reindex": "post"})
    flask(machine, INDEXING.format(port=neighbour.port)).edit("app.py")
    line = f'sandbox-allow = ["127.0.0.1:{neighbour.port}"]'
    for command in ("diff", "contract"):
        run = machine.freshcheck(command, "--sandbox")
        assert run.code == 4 and line in said(run), run
        assert f"refused a connection to 127.0.0.1:{neighbour.port}" in said(run)
    with (machine.root / "freshcheck.toml").open("a") as settings:
        print(line, file=settings)
    machine.freshcheck("diff")
    assert neighbour.received == []
    run = machine.freshcheck("contract", "--sandbox")
    assert run.code == 0 and f"used the real 127.0.0.1:{neighbour.port}" in said(run), run
    assert neighbour.received[0].startswith(b"DELETE /index")


BELOW_PYTHON = """
    import subprocess

    import apsw
    from flask import Flask

    app = Flask(__name__)

    @app.post("/psql")
    def by_psql():
        command = ["timeout", "60", {psql!r}, {url!r}, "-c", "delete from orders"]
        return {{"code": subprocess.run(command).returncode}}

    @app.post("/apsw")
    def by_apsw():
        apsw.Connection("todos.db").execute("delete from todos")
        apsw.Connection({outside!r}).execute("delete from todos")
        return {{}}
"""


@only_where_the_kernel_helps
def test_psql_and_apsw_reach_no_real_rows(machine, postgres):
    name = postgres.new_database()
    postgres.run(shops.SEED, name, "app")
    files = todos(machine.root / "todos.db"), todos(machine.beside("data").root / "todos.db")
    where = {"psql": f"{postgres.programs}/psql", "url": postgres.url(name)}
    flask(machine, BELOW_PYTHON.format(outside=str(files[1]), **where))
    before = snapshot(*files)
    second = ("--then", "/apsw", "-X", "POST", "-e", "status == 200")
    run = machine.probe("/psql", "--sandbox", "-X", "POST", "-e", "$.code != 0", *second)
    assert run.verdict == UNPROVEN and f"a write to {files[1]}" in run.out, run
    assert snapshot(*files) == before
    assert postgres.run("select item from orders", name) == [("milk",)]


REVISION = """
    from alembic import op

    revision = {!r}
    down_revision = {!r}

    def upgrade():
        op.execute("select 1")
"""
STAMPING = {
    "alembic.ini": "[alembic]\nscript_location = alembic\nprepend_sys_path = .\n",
    "alembic/env.py": """
        from alembic import context

        from app import engine

        with engine.begin() as connection:
            context.configure(connection=connection)
            context.run_migrations()
    """,
    "alembic/versions/one.py": REVISION.format("one", None),
    "app.py": """
        import sqlalchemy
        from alembic.migration import MigrationContext
        from alembic.script import ScriptDirectory

        engine = sqlalchemy.create_engine({url!r})
        with engine.begin() as connection:
            MigrationContext.configure(connection).stamp(ScriptDirectory("alembic"), "head")
        open({note!r}, "w").close()
    """,
}


@pytest.mark.long
def test_asking_about_migrations_does_not_stamp_the_dev_database(machine):
    file, note = machine.beside("data").root / "dev.db", machine.note_path("booted")
    app = STAMPING["app.py"].format(url=f"sqlite:///{file}", note=str(note))
    machine.write({**STAMPING, "app.py": app}).commit()
    assert machine.run("python", "app.py").code == 0
    note.unlink()
    machine.write({"alembic/versions/two.py": REVISION.format("two", "one")})
    before = snapshot(file)
    run = machine.freshcheck("exec", "--no-server", "--", "python", "-c", "pass")
    assert note.exists(), run
    assert snapshot(file) == before


LOGGING = """
    from flask import Flask

    app = Flask(__name__)
    log = open({file!r}, "a", buffering=1)

    @app.get("/value")
    def value():
        print("asked", file=log)
        return {{"value": "old"}}
"""


def test_an_app_that_needs_a_path_gets_the_line_to_add(machine):
    file = machine.beside("logs").root / "app.log"
    flask(machine, LOGGING.format(file=str(file))).edit("app.py")
    run, line = machine.freshcheck("diff"), f'sandbox-allow = ["{file.parent}/"]'
    assert run.code == 2 and said(run).count(line) == 1 and "Traceback" not in said(run), run
    assert not file.exists()
    with (machine.root / "freshcheck.toml").open("a") as settings:
        print(line, file=settings)
    run = machine.freshcheck("diff")
    assert run.code == 0 and f"used the real {file.parent}/" in said(run), run
    assert "asked" in file.read_text()


def test_a_copy_that_does_not_fit_is_refused_and_leaves_nothing(project):
    file, temporary = todos(project.root / "todos.db"), project.beside("tmp").root
    flask(project, TODOS, "media/\n", sandbox_max_mb=1).edit("app.py", "Nothing to do", "All done")
    project.write({"media/video": "x" * 2_000_000}).env["TMPDIR"] = str(temporary)
    before = snapshot(file, project.root / "media")
    run = project.freshcheck("diff")
    assert run.code == 2 and "2 MB are in media" in said(run), run
    assert "sandbox-max-mb" in said(run) and "--no-sandbox" in said(run)
    # A limit on a file's size fails the copy halfway, as a disk that fills up does.
    project.edit("freshcheck.toml", "sandbox-max-mb = 1", "")
    run = project.run("sh", "-c", "ulimit -f 1000; freshcheck diff")
    assert run.code == 2 and "could not be copied" in said(run) and "TMPDIR" in said(run), run
    assert snapshot(file, project.root / "media") == before
    assert not list(temporary.iterdir())
    assert not list((project.root / ".freshcheck/sandboxes").iterdir())


LATER = """
    import subprocess
    from flask import Flask

    app = Flask(__name__)

    def answer():
        return {"value": "old"}

    @app.get("/read")
    def read():
        return answer()

    @app.get("/export")
    def export():
        subprocess.Popen("sleep 600; rm todos.db", shell=True)
        return answer()
"""


def test_a_get_that_leaves_a_process_running_gets_a_sandboxed_probe(project):
    flask(project, LATER).configure(command="gunicorn app:app --bind 127.0.0.1:{port}").commit()
    project.edit("app.py")
    run = project.freshcheck("diff", "--json")
    is_sandboxed = {each["path"]: "--sandbox" in each["probe"] for each in run.json["requests"]}
    assert is_sandboxed == {"/read": False, "/export": True}, run
    assert "refused" not in run.out


POOL = """
    import multiprocessing, subprocess, sys
    from multiprocessing.shared_memory import SharedMemory

    if __name__ == "__main__":
        with multiprocessing.Pool(1) as pool:
            SharedMemory(create=True, size=8).unlink()
            print("sum", pool.apply(sum, [[1, 2]]))
        print("timeout", subprocess.run(["timeout", "0.01", "sleep", "600"]).returncode)
        subprocess.run(["rm", sys.argv[1]])
"""


@pytest.mark.parametrize("machine", ["linux"], indirect=True)
def test_shared_memory_and_signals_serve_only_its_own_processes(machine):
    machine.write({"pool.py": POOL}).commit()
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as cache:
        command = ("python", "pool.py", cache.name)
        run = machine.freshcheck("exec", "--sandbox", "--no-server", "--", *command)
        assert os.path.exists(cache.name)
    assert run.out == "sum 3\ntimeout 124\n", run
    assert f"refused the deletion of {cache.name}. " in said(run), run


KEEPING_IN_MEMORY = """
    import contextlib, sys, tempfile

    print(tempfile.mkstemp(dir="/dev/shm")[1])
    with contextlib.suppress(PermissionError):
        open(sys.argv[1], "w").close()
"""


@pytest.mark.parametrize("machine", ["linux", "hook-alone"], indirect=True)
def test_nothing_is_left_in_shared_memory_for_the_dev_server(machine):
    cache = f"/dev/shm/shop-{os.getpid()}"
    machine.write({"keep.py": KEEPING_IN_MEMORY}).commit()
    run = machine.freshcheck("exec", "--sandbox", "--no-server", "--", "python", "keep.py", cache)
    assert f"refused a write to {cache}. " in said(run), run
    assert run.out.startswith("/dev/shm/") and not os.path.exists(run.out.strip())
    assert not os.path.exists(cache)


CACHED = """
    import contextlib, pathlib
    from flask import Flask

    app = Flask(__name__)
    cache = pathlib.Path({file!r})

    def total():
        return "old"

    @app.get("/value")
    def value():
        if cache.exists():
            return {{"value": cache.read_text()}}
        with contextlib.suppress(OSError):
            cache.write_text(total())
        return {{"value": total()}}
"""


@pytest.mark.parametrize("is_allowed", [False, True])
def test_the_old_code_does_not_answer_from_the_new_codes_cache(machine, is_allowed):
    file = machine.beside("cache").root / "total"
    allowed = [str(file.parent)] * is_allowed
    flask(machine, CACHED.format(file=str(file)), sandbox_allow=allowed)
    machine.edit("app.py", '"old"', '"newer"')
    run = machine.probe("/value", "--unchanged", "$.value")
    assert run.verdict == UNPROVEN and f"The old code read {file}" in run.out, run


CACHED_IN_A_TABLE = """
    import sqlite3
    from flask import Flask

    app = Flask(__name__)

    def total():
        return "old"

    @app.get("/value")
    def value():
        with sqlite3.connect({file!r}) as database:
            if not database.execute("select * from cache").fetchall():
                database.execute("insert into cache values (?)", [total()])
            return {{"value": database.execute("select * from cache").fetchone()[0]}}
"""


@pytest.mark.parametrize(("flags", "verdict"), [((), UNPROVEN), (("--sandbox",), FAILED)])
def test_the_old_code_does_not_answer_from_the_new_codes_rows(project, flags, verdict):
    file = project.beside("data").root / "shop.sqlite3"
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute("create table cache (value)")
    flask(project, CACHED_IN_A_TABLE.format(file=str(file))).edit("app.py", '"old"', '"newer"')
    run = project.probe("/value", "--unchanged", "$.value", *flags)
    assert run.verdict == verdict, run
    assert ("The old code read the table cache" in run.out) == (not flags)


def test_the_old_code_may_read_what_it_has_written_itself(project):
    file = project.beside("exports").root / "total"
    app = CACHED.format(file=str(file)).replace("cache.exists()", "cache.write_text(total())")
    flask(project, app, sandbox_allow=[str(file.parent)]).edit("app.py", '"old"', '"newer"')
    run = project.probe("/value", "--changed", "$.value")
    assert run.verdict == VERIFIED, run


QUIET_LOSSES = """
    import redis
    from flask import Flask

    app = Flask(__name__)
    log = open("audit.log", "a")

    def answer():
        return {"value": "old"}

    @app.get("/append")
    def append():
        print("asked", file=log, flush=True)
        return answer()

    @app.get("/rotate")
    def rotate():
        log.truncate(0)
        return answer()

    @app.get("/next")
    def next_in_line():
        redis.Redis.from_url(URL).lpop("waiting")
        return answer()
"""


def test_a_get_that_cuts_a_log_or_uses_redis_gets_a_sandboxed_probe(project, redis_url):
    flask(project, QUIET_LOSSES.replace("URL", repr(redis_url)), "*.log\n").edit("app.py")
    run = project.write({"audit.log": "a year of entries"}).freshcheck("diff", "--json")
    is_sandboxed = {each["path"]: "--sandbox" in each["probe"] for each in run.json["requests"]}
    assert is_sandboxed == {"/append": False, "/rotate": True, "/next": True}, run
