"""The subject `effects` counts what a request did, through each real driver and client."""

import json
import sqlite3
import textwrap
import threading

import pytest

from tests.scratch import FAILED, UNPROVEN, VERIFIED, free_port, wait_for

SEED = "create table item (id integer, name text); insert into item values (1,'a'),(2,'b'),(3,'c')"


def rows(inserted=0, updated=0, deleted=0):
    return {"item": {"inserted": inserted, "updated": updated, "deleted": deleted}}


def check(project, cases, *flags):
    """`cases` has, for each function of the app, the parts of `effects` that it should have."""
    words = []
    for name, parts in cases.items():
        words += ["--then", f"/{name}"]
        for key, value in parts.items():
            words += ["--expect", f"effects $.{key} == {json.dumps(value)}"]
    run = project.probe(*words[1:], "--require", "none", *flags)
    assert run.verdict == VERIFIED, [
        each for each in run.json["expectations"] if not each["passed"]
    ]


def app(project, *sources):
    project.app(logic="\n".join(map(textwrap.dedent, sources)))
    return project.write({".gitignore": "__pycache__/\ndb*\nmedia/\n"}).commit()


#: It needs `connect` and `P`, the driver's placeholder. The first connection is there from boot.
DB_API = """
    pooled = connect()

    def run(connection, *statements):
        for statement in statements:
            connection.cursor().execute(statement)

    def loop(query):
        cursor = pooled.cursor()
        for number in range(4):
            cursor.execute(f"select name from item where id = {P}", (number,))
            cursor.fetchall()
        pooled.rollback()
        return {}

    def committed(query):
        run(pooled, "update item set name = 'z' where id < 3", "delete from item where id = 9")
        pooled.cursor().executemany(f"insert into item values ({P}, {P})", [(7, "x"), (8, "y")])
        pooled.commit()
        return {}

    def rolled_back(query):
        run(pooled, "delete from item")
        pooled.rollback()
        run(pooled, "delete from item where id = 8")
        pooled.commit()
        return {}

    def never_committed(query):
        connection = connect()
        run(connection, "delete from item")
        connection.close()
        del connection
        connect().commit()
        return {}

    def savepoint(query):
        run(pooled, "delete from item where id = 7", "savepoint a", "delete from item")
        run(pooled, "rollback to savepoint a", "savepoint b", "insert into item values (9, 'n')")
        run(pooled, "release savepoint b")
        pooled.commit()
        return {}
"""
DB_API_CASES = {
    "loop": {"queries": 4, "writes": {}},
    "committed": {"queries": 3, "writes": rows(inserted=2, updated=2)},
    "rolled_back": {"queries": 2, "writes": rows(deleted=1)},
    "never_committed": {"queries": 1, "writes": {}},
    "savepoint": {"writes": rows(inserted=1, deleted=1)},
}

SQLITE = """
    import sqlite3
    P = "?"
    def connect():
        return sqlite3.connect("db", check_same_thread=False)

    def returning(query):
        with pooled:
            pooled.execute("update item set name = 'r' where id < 3 returning id").fetchall()
            pooled.execute("with c as (select 3) delete from item where id in (select * from c)")
        return {}

    def failed_block(query):
        try:
            with pooled:
                pooled.execute("delete from item")
                pooled.execute("select * from nowhere")
        except sqlite3.Error:
            return {}

    def many(query):
        with pooled:
            for number in range(100_000):
                pooled.execute(f"insert into item values ({number + 100}, 'bulk')")
            pooled.execute("delete from item where name = 'bulk'")
        return {}

    def million(query):
        numbers = "with n(i) as (select 100 union all select i + 1 from n limit 1000000)"
        with pooled:
            pooled.execute(f"{numbers} insert into item select i, 'bulk' from n")
            pooled.execute("delete from item where name = 'bulk'")
        return {}

    def patched(query):
        return {"value": type(sqlite3.Cursor.execute).__name__}
"""


def seed_sqlite(project):
    database = sqlite3.connect(project.root / "db")
    database.executescript(SEED)
    database.close()


@pytest.mark.long
@pytest.mark.pythons
def test_sqlite_and_that_no_patch_outlasts_the_probe(project):
    seed_sqlite(project)
    server = app(project, SQLITE, DB_API).up()
    more = {
        "returning": {"writes": rows(updated=2, deleted=1)},
        "failed_block": {"queries": 2, "writes": {}},
        "many": {"queries": 100_001, "writes": rows(inserted=100_000, deleted=100_000)},
        "million": {"queries": 2, "writes": rows(inserted=1_000_000, deleted=1_000_000)},
    }
    check(project, DB_API_CASES | more, "--restart", "never")
    wait_for(lambda: server.get("/patched").value == "method_descriptor")


POSTGRES = """
    import {module}
    P = "%s"
    def connect():
        return {module}.connect({url!r})

    def aborted(query):
        run(pooled, "delete from item")
        try:
            run(pooled, "select * from nowhere")
        except {module}.Error:
            pooled.commit()
        return {{}}
"""


@pytest.mark.parametrize("module", ["psycopg", "psycopg2"])
def test_postgres(project, postgres, module):
    name = postgres.new_database()
    postgres.run(SEED, name, "app")
    app(project, POSTGRES.format(module=module, url=postgres.url(name)), DB_API)
    check(project, DB_API_CASES | {"aborted": {"writes": {}}})


@pytest.mark.parametrize("module", ["pymysql", "MySQLdb"])
def test_mysql(project, mariadb, module):
    pytest.importorskip(module)
    name = mariadb.new_database()
    mariadb.run(SEED, name)
    head = f"import {module}\nP = '%s'\nconnect = lambda: {module}.connect(**{mariadb.login(name)})"
    check(app(project, head, DB_API), DB_API_CASES)


ASYNC = """
    import asyncio, asyncpg
    from sqlalchemy import Column, Integer, MetaData, String, Table, select
    from sqlalchemy.ext.asyncio import create_async_engine

    item = Table("item", MetaData(), Column("id", Integer), Column("name", String))

    async def work(url):
        engine = create_async_engine(url, pool_pre_ping=True)
        async with engine.begin() as connection:
            await connection.execute(item.insert(), [dict(id=7, name="x"), dict(id=8, name="y")])
            await connection.execute(item.delete().where(item.c.id > 6))
        async with engine.connect() as connection:
            await connection.execute(select(item))
            await connection.execute(item.delete())
        await engine.dispose()
        return {}

    async def plainly():
        connection = await asyncpg.connect(URL)
        await connection.execute("update item set name = $1 where id < 3", "z")
        async with connection.transaction():
            await connection.fetch("delete from item where id = $1 returning id", 3)
        await connection.execute("begin")
        await connection.execute("delete from item")
        await connection.close()
        return {}

    on_aiosqlite = lambda query: asyncio.run(work("sqlite+aiosqlite:///db"))
    on_asyncpg = lambda query: asyncio.run(work(URL.replace(":", "+asyncpg:", 1)))
    on_psycopg = lambda query: asyncio.run(work(URL.replace(":", "+psycopg:", 1)))
    plain = lambda query: asyncio.run(plainly())
"""


@pytest.mark.long
def test_async_sqlalchemy_and_asyncpg_in_a_sandbox_which_keeps_the_values(project, postgres):
    name = postgres.new_database()
    postgres.run(SEED, name, "app")
    seed_sqlite(project)
    expected = {
        "queries": 4,
        "writes": rows(inserted=2, deleted=2),
        "rows.item.inserted": [{"id": 7, "name": "x"}, {"id": 8, "name": "y"}],
    }
    cases = dict.fromkeys(("on_aiosqlite", "on_asyncpg", "on_psycopg"), expected)
    cases["plain"] = {
        "writes": rows(updated=2, deleted=1),
        "rows.item.updated": [{"name": "z", "WHERE": "id < 3"}],
    }
    check(app(project, f"URL = {postgres.url(name)!r}", ASYNC), cases, "--sandbox")


OTHERS = """
    import asyncio, contextlib, logging, os, pathlib, smtplib, tempfile, urllib.request
    import aiohttp, httpx, requests

    def mail(query):
        with smtplib.SMTP("localhost") as client:
            client.sendmail("shop@example.com", ["ada@example.com"], "Subject: Welcome\\n\\nHi")
        return {}

    async def awaited(url):
        async with aiohttp.ClientSession() as session:
            await session.delete(url)

    def calls(query):
        url = f"http://127.0.0.1:{PORT}/charges?key=hidden"
        for call in (urllib.request.urlopen, requests.post, httpx.put):
            with contextlib.suppress(Exception):
                call(url)
        with contextlib.suppress(Exception):
            asyncio.run(awaited(url))
        return {}

    def files(query):
        os.makedirs("media", exist_ok=True)
        with tempfile.NamedTemporaryFile(dir="media", delete=False) as file:
            os.replace(file.name, "media/a.png")
        pathlib.Path("old.txt").unlink()
        return {}

    def errors(query):
        logging.warning("Only a warning")
        logging.getLogger("shop").error("Could not price order %s", 7)
        return {}
"""


def test_mail_calls_files_and_logged_errors(project):
    port = free_port()
    app(project.write({"old.txt": "old"}), f"PORT = {port}", OTHERS)
    calls = [f"{method} 127.0.0.1:{port}/charges" for method in ("GET", "POST", "PUT", "DELETE")]
    cases = {
        "mail": {"mail": [{"to": ["ada@example.com"], "subject": "Welcome"}], "queries": 0},
        "calls": {"calls": calls, "mail": []},
        "files": {"files": ["media/a.png"], "deleted_files": ["old.txt"]},
        "errors": {"errors": ["Could not price order 7"], "files": []},
    }
    check(project, cases, "--sandbox")


SHARED = """
    import sqlite3, threading

    arrived, served = threading.Event(), threading.Event()

    def count():
        sqlite3.connect("db").execute("select count(*) from item").fetchall()

    def probed(query):
        count()
        arrived.set()
        served.wait(30)
        return {}

    def other(query):
        arrived.wait(30)
        count(), count()
        served.set()
        return {}

    def unwatched(query):
        import pg8000
        return {}
"""


def test_another_clients_queries_do_not_count_and_an_unwatched_driver_proves_nothing(project):
    seed_sqlite(project)
    server = project.app("flask", SHARED).commit().up()
    other = threading.Thread(target=server.get, args=("/other",))
    other.start()
    check(project, {"probed": {"queries": 1}}, "--restart", "never")
    other.join()
    assert (
        project.probe("/other", "-e", "effects $.queries <= 1", "--restart", "never").verdict
        == FAILED
    )
    run = project.probe("/unwatched", "-e", "effects $.queries <= 5", "--restart", "never")
    assert run.verdict in (FAILED, UNPROVEN)
    assert run.json["expectations"][0]["note"] == "proves nothing: pg8000 is not watched"
