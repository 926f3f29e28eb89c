"""A sandbox's PostgreSQL is a faithful copy, and no SQL gets out of it."""

import os

import psycopg
import pytest

from freshcheck.data import postgres_dump
from freshcheck.data.postgres import Account, Cluster
from freshcheck.data.postgres_sql import LeavesTheCopyError, confined
from tests.data import shops
from tests.data.statements import attempt, django_tests, in_a_sandbox, results_of
from tests.programs import require

COPIES = {"dev": "copy_1"}
COPY = "freshcheck_0123456789abcdef_7"


def rewritten(sql):
    return confined(sql, lambda name: f"copy of {name}", COPIES)


@pytest.mark.parametrize(
    ("sql", "sent"),
    [
        ("DROP DATABASE Dev WITH (FORCE)", 'DROP DATABASE "copy of dev" WITH (FORCE)'),
        (
            'drop/* /* ; */ */database if exists"A b"',
            'drop/* /* ; */ */database if exists"copy of A b"',
        ),
        (
            "create database a template = dev",
            'create database "copy of a" template = "copy of dev"',
        ),
        ("create database a template template0", 'create database "copy of a" template template0'),
        ("alter database a rename to b", 'alter database "copy of a" rename to "copy of b"'),
        ("select 1; alter database a reset all", 'select 1; alter database "copy of a" reset all'),
        (
            "revoke all on database a, b from x",
            'revoke all on database "copy of a", "copy of b" from x',
        ),
        ("comment on database a is 'x'", "comment on database \"copy of a\" is 'x'"),
        (
            "select from pg_database where datname='dev'",
            "select from pg_database where datname='copy_1'",
        ),
    ],
)
def test_a_database_is_named_by_its_copy(sql, sent):
    assert rewritten(sql) == sent


@pytest.mark.parametrize(
    "sql",
    [
        "alter role app password 'x'",
        "select 1; -- ' \n CREATE USER x",
        "grant staff to app",
        "drop owned by app",
        "alter system set port = 1",
        "create tablespace t location '/srv'",
        "copy (select 1) to '/srv/out'",
        "copy t from program 'ls'",
        "select * from public.dblink('dbname=dev', 'delete from t') as t(a int)",
        "create user mapping for app server s",
        "select lo_export(1, '/srv/out')",
        "delete from pg_catalog.pg_database",
        'drop database U&"d\\0065v"',
        "do $$ begin if true then create role x; end if; end $$",
        "do 'begin alter database dev set a.b = 1; end'",
        "do $a$ begin execute 'alter ' || 'role ' || user || ' nologin'; end $a$",
        "do $$ begin execute format('copy t to %L', path); end $$",
        "create function f() returns void as $$ select pg_terminate_backend(1) $$ language sql",
        "do language plpython3u $$ pass $$",
    ],
)
def test_sql_that_acts_beyond_the_database_is_refused(sql):
    with pytest.raises(LeavesTheCopyError):
        rewritten(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "insert into notes values ('drop database dev; alter role x', E'\\'; drop role x')",
        "select $x$; drop role x $x$ -- ; drop role x",
        "alter table staff drop role",
        'create table "user" (role text, server text, database text)',
        "grant select on orders to app",
        "copy orders to stdout with (delimiter ',')",
        "copy (select 1 where a similar to 'x') to stdout",
        "copy orders from stdin",
        "create extension if not exists citext",
        "do $$ begin execute 'select 1'; raise notice 'create user failed'; end $$",
        "select 'dev' from orders where name = 'dev'",
    ],
)
def test_other_sql_is_sent_as_it_is(sql):
    assert rewritten(sql) == sql


def login_for(postgres, name, user="app"):
    where = {"host": "127.0.0.1", "port": postgres.port, "database": name}
    return {"user": user, "password": "secret", **where}


def new_shop(postgres):
    name = postgres.new_database()
    postgres.run(shops.SEED, name, "app")
    return name


@pytest.mark.long
@pytest.mark.parametrize("module", ["psycopg2", "pg8000.dbapi"])
def test_dropping_a_database_drops_only_its_copy(project, postgres, module):
    name, other = new_shop(postgres), new_shop(postgres)
    statements = (
        "delete from orders",
        f"alter database {other} rename to renamed",
        "drop database renamed with (force)",
        f"drop database {other}",
        "create database made",
        "select count(*) from pg_database where datname = 'made'",
    )
    with psycopg.connect(postgres.url(other)) as client:
        results = results_of(attempt(project, module, login_for(postgres, name), *statements))
        assert client.execute("select item from orders").fetchall() == [("milk",)]
    assert results[:3] == [None] * 3 and results[4:] == [None, [[1]]]
    assert other in results[3] and "does not exist" in results[3]
    assert postgres.run("select item from orders", name) == [("milk",)]
    assert not postgres.run("select from pg_database where datname in ('made', 'renamed')")
    assert postgres.copies() == []


PSQL = """
    import subprocess, sys, psycopg

    for url in sys.argv[1:]:
        with psycopg.connect(url) as connection:
            connection.execute("insert into orders values ('tea')")
            again = connection.info.dsn
        with psycopg.connect(again, password="secret") as connection:
            print("count", connection.execute("select count(*) from orders").fetchone()[0])
        subprocess.run(["timeout", "60", "{programs}/psql", url, "-c", "delete from orders"])
"""


def test_a_driver_gets_the_copy_and_psql_gets_nothing(project, postgres):
    name = new_shop(postgres)
    by_socket = f"host={postgres.sockets} port={postgres.port} dbname={name} user=app"
    project.write({"script.py": PSQL.format(programs=postgres.programs)})
    project.configure(sandbox_allow=["localhost"]).commit()
    urls = (f"{by_socket} password=secret", postgres.url(name))
    run = in_a_sandbox(project, "python", "script.py", *urls)
    said = " ".join((run.out + run.err).split())
    assert "count 2 count 3" in said, run
    assert f"the real PostgreSQL at {postgres.sockets}" in said, run
    assert f"the real PostgreSQL at 127.0.0.1:{postgres.port}" in said, run
    assert "sandbox-allow" not in said
    assert postgres.run("select item from orders", name) == [("milk",)]


def test_a_superuser_cannot_act_on_the_server(project, postgres):
    name, other = new_shop(postgres), new_shop(postgres)
    there = f"host=127.0.0.1 port={postgres.port} dbname={other} user=app password=secret"
    setup = f"""
        create extension dblink; create extension postgres_fdw;
        create server there foreign data wrapper postgres_fdw
            options (host '127.0.0.1', port '{postgres.port}', dbname '{other}');
        create user mapping for postgres server there options (user 'app', password 'secret');
        create foreign table theirs (item text) server there options (table_name 'orders');
        create view emptied as select dblink_exec('{there}', 'delete from orders');
        create function make_role() returns trigger language plpgsql
            as $$ begin create role made; return new; end $$;
        create trigger each before insert on orders for each row execute function make_role()
    """
    postgres.run(setup, name)
    with psycopg.connect(postgres.url(other)) as client:
        refused = (
            "create role made",
            "delete from theirs",
            "select * from emptied",
            "insert into orders values ('tea')",
            f"select pg_terminate_backend({client.info.backend_pid})",
            "select pg_terminate_backend(pid, 1) from pg_stat_activity where usename = 'app'",
        )
        allowed = ("select item from orders", "select pg_terminate_backend(pg_backend_pid())")
        run = attempt(
            project, "psycopg2", login_for(postgres, name, "postgres"), *refused, *allowed
        )
        assert client.execute("select item from orders").fetchall() == [("milk",)]
    *errors, rows, ended = results_of(run)
    assert all("The sandbox refused" in str(error) for error in errors), errors
    assert rows == [["milk"]] and "refused" not in ended
    assert "changes a PostgreSQL role" in run.out.replace(str(errors[0]).strip(), "", 1) + run.err
    assert not postgres.run("select from pg_roles where rolname = 'made'")


def test_a_refusal_ends_a_transaction_as_any_error_does(project, postgres):
    script = """
        import sys, psycopg, pytest

        with psycopg.connect(sys.argv[1], sslmode="require") as connection:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute("select lo_export(%s, %s)", (1, "out"))
            with pytest.raises(psycopg.errors.InFailedSqlTransaction):
                connection.execute("select 1")
            connection.rollback()
            print("length", len(connection.execute("select repeat('x', 3000000)").fetchone()[0]))
    """
    project.write({"script.py": script}).commit()
    run = in_a_sandbox(project, "python", "script.py", postgres.url(new_shop(postgres)))
    assert "length 3000000" in run.out, run


def test_djangos_test_runner_leaves_nothing_behind(project, postgres):
    login = login_for(postgres, new_shop(postgres))
    before = postgres.run("select datname from pg_database order by 1")
    run = django_tests(project, "postgresql", login)
    assert "Ran 1 test" in run.out + run.err and "\nOK" in run.out + run.err, run
    assert postgres.run("select datname from pg_database order by 1") == before


FACTS = """
    select (select string_agg(item, '' order by item) from orders),
        (select relacl::text from pg_class where relname = 'orders'),
        (select tableowner from pg_tables where tablename = 'notes'),
        (select array_agg(entry::text order by entry::text) from pg_database, unnest(datacl) entry
            where datname = current_database())
"""


@pytest.mark.parametrize("user", ["app", "postgres"])
@pytest.mark.parametrize("is_newer", [False, True])
def test_a_dumped_copy_keeps_grants_owners_and_sort_order(postgres, monkeypatch, user, is_newer):
    env, name = dict(os.environ), f"icu_{user}_{is_newer}".lower()
    if is_newer:
        env["PATH"] = os.path.dirname(os.path.realpath(require("pg_dump-18")))
        monkeypatch.setattr(postgres_dump, "DEBIAN_FOLDER", env["PATH"])
    else:
        env["PATH"] = postgres.programs
    icu = "template template0 locale_provider icu icu_locale 'sv'"
    postgres.run(f"create database {name} owner app {icu}")
    postgres.run(f"create role {name}; grant create on database {name} to {name}")
    postgres.run("create table notes (a int); grant select on notes to app", name)
    rows = "create table orders (item text); insert into orders values ('ä'), ('Z'), ('a')"
    postgres.run(f"{rows}; grant select on orders to {name}", name, "app")
    cluster = Cluster(Account("127.0.0.1", postgres.port, user, "secret"), "test")
    try:
        with psycopg.connect(postgres.url(name)):
            assert cluster.copy(name, COPY, limit=100, env=env)
        order, grants, owner, access = postgres.run(FACTS, name)[0]
        assert order == "aZä"
        # Only a superuser can give a table to a role that it is no member of.
        assert postgres.run(FACTS, COPY) == [(order, grants, user, access)] and owner == "postgres"
    finally:
        cluster.drop([COPY])
