"""A sandbox's MySQL or MariaDB is a private server, and the real one is only read."""

import os

import psutil
import pytest

from tests.data import shops
from tests.data.statements import attempt, django_tests, results_of
from tests.programs import require
from tests.scratch import VERIFIED, is_alive, wait_for
from tests.servers import mysql_server

STORE = """
    import sqlalchemy

    engine = sqlalchemy.create_engine({url!r})

    def run(query):
        with engine.begin() as connection:
            result = connection.execute(sqlalchemy.text(query))
            return result.scalar() if result.returns_rows else None
"""
SCHEMA = """
    create table orders (item varchar(20) collate utf8mb4_bin, photo blob);
    create table log (item text);
    insert into orders values ('mjölk 🥛', x'00ff27');
    create view items as select item from orders;
    create trigger logged after insert on orders for each row insert into log values (new.item)
"""
ROUTINE = "create function twice(n int) returns int deterministic return n * 2"


@pytest.fixture(params=["pymysql", "MySQLdb"])
def module(request):
    if request.param == "MySQLdb" and os.environ.get("CI") != "true":
        pytest.importorskip("MySQLdb", reason="mysqlclient is in the group `compiled`")
    return request.param


def new_shop(server):
    name = server.new_database()
    server.run(shops.SEED, name)
    return name


def serve(project, server, name, **settings):
    url = f"mysql+pymysql://app:secret@127.0.0.1:{server.port}/{name}"
    project.write({"store.py": STORE.format(url=url)})
    shops.flask(project, shops.ORDERS, **settings).commit()


def private_servers(project):
    records = (project.root / ".freshcheck" / "sandboxes").glob("*.json")
    labels = [record.stem for record in records]
    found = psutil.process_iter(["cmdline", "name"])
    servers = [each for each in found if each.info["name"] == "mariadbd"]
    return [s for s in servers if any(label in str(s.info["cmdline"]) for label in labels)]


@pytest.mark.long
def test_no_statement_reaches_the_real_server(project, mariadb, module, tmp_path):
    name, other = new_shop(mariadb), new_shop(mariadb)
    statements = (
        f"delete from {other}.orders",
        f"select count(*) from {other}.orders",
        f"use {name}",
        f"drop database {name}",
        f"select 1 into outfile '{tmp_path}/out'",
        f"set global general_log_file = '{tmp_path}/out'",
    )
    results = results_of(attempt(project, module, mariadb.login(name), *statements))
    assert results[:4] == [None, [[0]], None, None]
    assert all("denied" in error for error in results[4:]) and not (tmp_path / "out").exists()
    for each in (name, other):
        assert mariadb.run("select item from orders", each) == [("milk",)]


def check_the_copy_is_faithful(project, server):
    name = server.new_database()
    server.run(SCHEMA, name)
    with server.connect(name) as connection:
        connection.query(f"create definer = app@'127.0.0.1' {ROUTINE.removeprefix('create ')}")
    reads = (
        "select item, hex(photo), collation(item) from orders",
        "select item, twice(2) from items",
        "select @@global.sql_mode, @@character_set_server, @@character_set_database",
    )
    writes = ("insert into orders (item) values ('tea')", "select item from log")
    with server.connect(name) as client:
        client.query("begin; insert into orders (item) values ('not committed')")
        results = results_of(attempt(project, "pymysql", server.login(name), *reads, *writes))
    assert results[:3] == [[list(row) for row in server.run(read, name)] for read in reads]
    assert results[3:] == [None, [["tea"]]]


@pytest.mark.long
def test_the_copy_has_the_rows_views_triggers_routines_and_settings(project, mariadb):
    check_the_copy_is_faithful(project, mariadb)


@pytest.mark.long
def test_mysql_itself_is_copied_as_mariadb_is(project):
    program = os.path.realpath(require("mysqld-9"))
    project.env["PATH"] += os.pathsep + os.path.dirname(program)
    server = [program, "--mysqlx=0", "--skip-log-bin"]
    with mysql_server([program, "--initialize-insecure"], server) as started:
        check_the_copy_is_faithful(project, started)


@pytest.mark.long
def test_each_side_starts_from_the_same_data(project, mariadb):
    name = new_shop(mariadb)
    serve(project, mariadb, name)
    project.edit("logic.py")
    flags = ("-X", "POST", "--changed", "$.value", "--unchanged", "$.count", "-e", "$.count == 2")
    run = project.probe("/value", *flags, "--sandbox")
    assert run.verdict == VERIFIED, run
    assert mariadb.run("select item from orders", name) == [("milk",)]


@pytest.mark.long
def test_djangos_test_runner_needs_no_new_privilege(project, mariadb, tmp_path):
    if os.environ.get("CI") != "true":
        pytest.importorskip("MySQLdb", reason="mysqlclient is in the group `compiled`")
    login = mariadb.login(new_shop(mariadb))
    options = "".join(f"{key} = {value}\n" for key, value in login.items())
    (tmp_path / "my.cnf").write_text(f"[client]\n{options}")
    before, file = mariadb.run("show databases"), {"read_default_file": str(tmp_path / "my.cnf")}
    run = django_tests(project, "mysql", {"database": login["database"]}, OPTIONS=file)
    assert "Ran 1 test" in run.out + run.err and "\nOK" in run.out + run.err, run
    assert mariadb.run("show databases") == before


@pytest.mark.long
def test_a_large_database_is_refused_unless_the_copy_is_empty(project, mariadb):
    name = mariadb.new_database()
    rows = "select repeat('x', 1000) as item from seq_1_to_3000"
    mariadb.run(f"create table orders engine = Aria {rows}", name)
    project.configure(sandbox_max_mb=1)
    run = attempt(project, "pymysql", mariadb.login(name), "select 1")
    assert run.code == 2 and "sandbox-max-mb" in run.out + run.err, run
    run = attempt(project, "pymysql", mariadb.login(name), "show tables", flags=["--empty"])
    assert results_of(run) == [[]]
    mariadb.run(f"drop database {name}")


@pytest.mark.parametrize(
    ("change", "said"),
    [({"password": "wrong"}, "Access denied"), ({"host": "db.invalid"}, "another machine")],
)
def test_a_server_that_cannot_be_read_is_named(project, mariadb, change, said):
    run = attempt(project, "pymysql", mariadb.login(new_shop(mariadb)) | change, "select 1")
    assert run.code == 2 and said in run.out + run.err, run


@pytest.mark.long
def test_a_killed_run_leaves_nothing_after_the_next(project, mariadb):
    serve(project, mariadb, new_shop(mariadb))
    probe = project.spawn("freshcheck probe /value -e '$.count == 9' --wait 60 --sandbox")

    def serving():
        return [
            s
            for s in private_servers(project)
            if "--skip-grant-tables" not in s.info["cmdline"]
            and "--skip-networking" in s.info["cmdline"]
        ]

    (server,) = wait_for(serving, "the private server")
    folder = server.cwd()
    probe.stop()
    assert project.probe("/value", "-e", "$.count == 1", "--sandbox").verdict == VERIFIED
    assert not is_alive(server.pid) and not os.path.exists(folder)
